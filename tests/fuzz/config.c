// SPDX-License-Identifier: MIT
#include "config.h"
#include "fuzz.h"

static bool read_bytes(const void *data, size_t size, struct config *out)
{
	FILE *file = must(fmemopen((void *)data, size, "r"));
	bool ok = config_read(file, out);

	fclose(file);
	require(ok == !out->error);
	return ok;
}

/* Saved again with CRLF, a file means the same, or has its mistake on the same line. */
static void check_crlf(const uint8_t *data, size_t size, const struct config *config)
{
	char *text = must(malloc(2 * size + 1)), *end = text;
	struct config again;

	for (size_t i = 0; i < size; i++) {
		if (data[i] == '\n' && (!i || data[i - 1] != '\r'))
			*end++ = '\r';
		*end++ = data[i];
	}
	require(read_bytes(text, end - text, &again) == !config->error);
	require(again.line == config->line && again.num_sections == config->num_sections);
	for (size_t i = 0; i < again.num_sections; i++) {
		const struct config_section *a = &again.sections[i], *b = &config->sections[i];

		require(!strcmp(a->name, b->name) &&
			!memcmp(a->limits, b->limits, sizeof(a->limits)));
	}
	config_free(&again);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config config;

	read_bytes(data, size, &config);
	for (size_t i = 0; i < config.num_sections; i++) {
		const struct config_section *section = &config.sections[i];

		require(*section->name && section->line <= config.line);
		if (section->is_slice)
			require(i && !section->wants_register && !strpbrk(section->name, "/. "));
	}
	check_crlf(data, size, &config);
	config_free(&config);
	return 0;
}
