// SPDX-License-Identifier: MIT
#include "device/find.h"
#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "device/catalog.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_SIZE sizeof(((accel_device_properties *)0)->name)

/* Leaves one blank between words and none around them; false if that does not fit. */
static bool squeeze(const char *text, char out[NAME_SIZE])
{
	size_t length = text_trim(&text), used = 0;

	for (size_t i = 0; i < length; i++) {
		bool blank = isspace((unsigned char)text[i]);

		if (blank && isspace((unsigned char)text[i + 1]))
			continue;
		if (used == NAME_SIZE - 1)
			return false;
		out[used++] = blank ? ' ' : text[i];
	}
	out[used] = '\0';
	return true;
}

static bool joins_word(const char *at)
{
	return isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[0]);
}

enum name_match name_match(const char *name, const char *query)
{
	char text[NAME_SIZE] = "", words[NAME_SIZE] = "";
	enum name_match best = MATCH_NONE;
	size_t length;

	if (!squeeze(name, text) || !squeeze(query, words) || !*words)
		return MATCH_NONE;
	if (!strcmp(text, words))
		return MATCH_EXACT;
	if (text_is(text, strlen(text), words))
		return MATCH_IGNORING_CASE;
	length = strlen(words);
	for (const char *at = text; strlen(at) >= length; at++) {
		if (!text_is(at, length, words))
			continue;
		if ((at == text || !joins_word(at)) && !joins_word(at + length))
			return MATCH_WORDS;
		best = MATCH_SUBSTRING;
	}
	return best;
}

struct search {
	const char *what;
	const char *text;
	/* Higher is better; 0 is no match. */
	int (*score)(struct search *search, const accel_device_properties *device);
	uint8_t uuid[16];
	char pci_address[32];
	int32_t to_skip;
};

static accel_status fail_no_match(const struct search *search,
				  const accel_device_properties *devices, size_t count)
{
	char list[ERROR_TEXT_SIZE] = "";

	for (size_t i = 0, used = 0; i < count && used < sizeof(list); i++)
		used += snprintf(list + used, sizeof(list) - used, "%s%s \"%s\"", i ? ", " : "",
				 ID_TEXT(devices[i].id), devices[i].name);
	return fail(ACCEL_ERR_NOT_FOUND, "no device has %s \"%.100s\"; there are %s", search->what,
		    search->text, list);
}

static accel_status find(struct search *search, accel_device_id *out)
{
	accel_device_properties *devices;
	accel_status status;
	size_t count;
	int best = 0;

	status = catalog_describe_all(&devices, &count);
	if (status)
		return status;
	for (size_t i = 0; i < count; i++) {
		int score;

		if (search->to_skip >= 0 && catalog_is_twin(devices, i))
			continue;
		score = search->score(search, &devices[i]);
		if (score > best) {
			best = score;
			*out = devices[i].id;
		}
	}
	if (!best)
		status = fail_no_match(search, devices, count);
	free(devices);
	return status;
}

static int score_name(struct search *search, const accel_device_properties *device)
{
	return name_match(device->name, search->text);
}

accel_status accel_device_find(const char *name, accel_device_id *out)
{
	struct search search = { "a name like", name, score_name, .to_skip = -1 };

	if (!name || !out)
		return fail_null();
	if (!text_trim(&name))
		return fail(ACCEL_ERR_INVALID, "the name to find is empty");
	return find(&search, out);
}

static int score_exact(struct search *search, const accel_device_properties *device)
{
	if (name_match(device->name, search->text) != MATCH_EXACT)
		return 0;
	if (!search->to_skip)
		return 1;
	search->to_skip--;
	return 0;
}

accel_status accel_device_find_exact(const char *name, int32_t nth, accel_device_id *out)
{
	char what[48];
	struct search search = { what, name, score_exact, .to_skip = nth };

	if (!name || !out)
		return fail_null();
	if (nth < 0)
		return fail(ACCEL_ERR_INVALID, "nth is %d, but counts from 0", nth);
	snprintf(what, sizeof(what), "place %d among those named", nth);
	return find(&search, out);
}

static int hex_digit(char c)
{
	c = ascii_lower(c);
	if (c >= '0' && c <= '9')
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool parse_uuid(const char *text, uint8_t uuid[16])
{
	size_t length = text_trim(&text), digits = 0;
	bool prefixed = length > 4 && (text_is(text, 4, "GPU-") || text_is(text, 4, "MIG-"));

	for (size_t i = prefixed ? 4 : 0; i < length; i++) {
		int digit = hex_digit(text[i]);

		if (text[i] == '-')
			continue;
		if (digit < 0 || digits == 32)
			return false;
		uuid[digits / 2] = uuid[digits / 2] << 4 | digit;
		digits++;
	}
	return digits == 32;
}

static int score_uuid(struct search *search, const accel_device_properties *device)
{
	return uuid_is_set(device->uuid) && !memcmp(device->uuid, search->uuid, 16);
}

accel_status accel_device_find_by_uuid(const char *uuid, accel_device_id *out)
{
	struct search search = { "the UUID", uuid, score_uuid, .to_skip = -1 };

	if (!uuid || !out)
		return fail_null();
	if (!parse_uuid(uuid, search.uuid))
		return fail(ACCEL_ERR_INVALID, "\"%.64s\" is not a UUID of 32 hexadecimal digits",
			    uuid);
	return find(&search, out);
}

/* Writes the address as sysfs spells it. */
static bool parse_pci_address(const char *text, char *buf, size_t size)
{
	size_t length = text_trim(&text), count = 0, digits = 0;
	uint32_t fields[5] = { 0 }, *last;
	char separators[4] = "";

	for (size_t i = 0; i < length; i++) {
		int digit = hex_digit(text[i]);

		if (digit >= 0 && digits++ < 8) {
			fields[count + 1] = fields[count + 1] << 4 | digit;
		} else if (digit < 0 && digits && count < 3) {
			separators[count++] = text[i];
			digits = 0;
		} else {
			return false;
		}
	}
	if (!digits || (strcmp(separators, "::.") != 0 && strcmp(separators, ":.") != 0))
		return false;
	last = &fields[count + 1];
	snprintf(buf, size, "%04x:%02x:%02x.%x", last[-3], last[-2], last[-1], last[0]);
	return last[-2] <= 0xff && last[-1] <= 0x1f && last[0] <= 7;
}

static int score_pci_address(struct search *search, const accel_device_properties *device)
{
	return !strcmp(device->pci_address, search->pci_address);
}

accel_status accel_device_find_by_pci(const char *address, accel_device_id *out)
{
	struct search search = { "the PCI address", address, score_pci_address, .to_skip = -1 };

	if (!address || !out)
		return fail_null();
	if (!parse_pci_address(address, search.pci_address, sizeof(search.pci_address)))
		return fail(ACCEL_ERR_INVALID,
			    "\"%.64s\" is not a PCI address such as 0000:01:00.0", address);
	return find(&search, out);
}
