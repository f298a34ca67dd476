// SPDX-License-Identifier: MIT
#include "fuzz.h"

#include <accel/accel.h>
#include <ctype.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = input_text(data, size), printed[32];
	uint64_t bytes = 1, again = 1;
	accel_status status = accel_size_parse(text, &bytes);

	require(status == ACCEL_OK || (status == ACCEL_ERR_INVALID && bytes == 1));
	for (char *c = text; *c; c++)
		*c = toupper((unsigned char)*c);
	require(accel_size_parse(text, &again) == status && again == bytes);

	/* What is printed reads back to within its two decimals; "16.00 EiB" alone is too large. */
	require(accel_size_format(bytes, printed, sizeof(printed)) < (int)sizeof(printed));
	if (strcmp(printed, "16.00 EiB") != 0) {
		require(accel_size_parse(printed, &again) == ACCEL_OK);
		require((again > bytes ? again - bytes : bytes - again) <= bytes / 128);
	}
	free(text);
	return 0;
}
