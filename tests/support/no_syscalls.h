/* SPDX-License-Identifier: MIT */
#ifndef TESTS_NO_SYSCALLS_H
#define TESTS_NO_SYSCALLS_H

#include <stdbool.h>

/*
 * In a forked child, runs setup, which gives NULL if it fails; then body once, to warm up; then
 * body again, with every system call forbidden to its thread. Neither may use cmocka. Skips under a
 * sanitizer, whose runtime makes calls of its own.
 */
void assert_no_system_calls(void *(*setup)(void), bool (*body)(void *data));
/* The same, but gives the number of the first call, or -1 if there is none. */
int first_system_call(void *(*setup)(void), bool (*body)(void *data));

#endif
