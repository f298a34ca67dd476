/* SPDX-License-Identifier: MIT */
/* The ways in which people name a device, apart from its id. */
#ifndef DEVICE_NAMES_H
#define DEVICE_NAMES_H

#include <accel/accel.h>

enum name_match {
	MATCH_NONE,
	MATCH_SUBSTRING,
	MATCH_WORDS,
	MATCH_IGNORING_CASE,
	MATCH_EXACT,
};

enum name_match name_match(const char *name, const char *query);
bool uuid_parse(const char *text, uint8_t uuid[16]);
/* Writes the address as sysfs spells it. */
bool pci_address_parse(const char *text, char *buf, size_t size);

#endif
