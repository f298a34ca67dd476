/* SPDX-License-Identifier: MIT */
#ifndef DEVICE_FIND_H
#define DEVICE_FIND_H

enum name_match {
	MATCH_NONE,
	MATCH_SUBSTRING,
	MATCH_WORDS,
	MATCH_IGNORING_CASE,
	MATCH_EXACT,
};

enum name_match name_match(const char *name, const char *query);

#endif
