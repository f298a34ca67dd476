// SPDX-License-Identifier: MIT
#include "fuzz.h"

#include <accel/accel.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = input_text(data, size), printed[32];
	accel_device_id id = { 0 }, again;
	accel_status status = accel_device_id_parse(text, &id);

	if (status) {
		require(status == ACCEL_ERR_INVALID && !id.api && !id.index);
	} else {
		require(!strpbrk(text, "+-"));
		require(id.index >= 0 || (accel_is_cpu(id) && id.index == ACCEL_WHOLE_MACHINE));
		require(accel_device_id_format(id, printed, sizeof(printed)) <
			(int)sizeof(printed));
		require(accel_device_id_parse(printed, &again) == ACCEL_OK);
		require(accel_device_id_equal(id, again));
	}
	free(text);
	return 0;
}
