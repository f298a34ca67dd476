// SPDX-License-Identifier: MIT
/* UUIDs and PCI addresses; and what follows a '|' is looked for in the name before it. */
#include "fuzz.h"

#include "device/names.h"

static void check_uuid(const char *text)
{
	uint8_t uuid[16] = { 0 }, again[16];
	char printed[33];

	if (!uuid_parse(text, uuid))
		return;
	for (size_t i = 0; i < sizeof(uuid); i++)
		sprintf(printed + 2 * i, "%02X", uuid[i]);
	memset(again, 0xff, sizeof(again));
	require(uuid_parse(printed, again) && !memcmp(uuid, again, sizeof(uuid)));
}

static void check_pci_address(const char *text)
{
	char address[32], again[32];

	if (pci_address_parse(text, address, sizeof(address)))
		require(pci_address_parse(address, again, sizeof(again)) &&
			!strcmp(address, again));
}

static void check_match(const char *name, const char *query)
{
	enum name_match match = name_match(name, query);

	if (match != MATCH_NONE)
		require(name_match(query, query) == MATCH_EXACT);
	if (match >= MATCH_IGNORING_CASE)
		require(name_match(query, name) == match);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = input_text(data, size), *query = text;

	check_uuid(text);
	check_pci_address(text);
	strsep(&query, "|");
	if (query)
		check_match(text, query);
	free(text);
	return 0;
}
