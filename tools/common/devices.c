// SPDX-License-Identifier: MIT
#include "devices.h"
#include "util.h"

#define MAX_DEVICES 1024

accel_status device_resolve(const char *text, accel_device_properties *out)
{
	accel_status status = ACCEL_OK;
	accel_device_id id;

	/* Each reader calls the other forms invalid, so the last word is the one that applies. */
	if (accel_device_id_parse(text, &id))
		status = accel_device_find_by_uuid(text, &id);
	if (status == ACCEL_ERR_INVALID)
		status = accel_device_find_by_pci(text, &id);
	if (status == ACCEL_ERR_INVALID)
		status = accel_device_find(text, &id);
	return status ? status : accel_device_get_properties(id, out, sizeof(*out));
}

accel_device_properties *device_list(size_t *count)
{
	accel_device_properties *devices;
	accel_device_id ids[MAX_DEVICES];
	size_t listed = 0;

	if (accel_device_list(ids, ARRAY_SIZE(ids), &listed))
		report("%s", accel_last_error());
	listed = MIN(listed, ARRAY_SIZE(ids));
	devices = must(calloc(listed + 1, sizeof(*devices)));
	*count = 0;
	for (size_t i = 0; i < listed; i++) {
		if (accel_device_get_properties(ids[i], &devices[*count], sizeof(*devices)))
			report("%s", accel_last_error());
		else
			++*count;
	}
	return devices;
}

bool device_has_uuid(const accel_device_properties *device)
{
	static const uint8_t none[sizeof(device->uuid)];

	return memcmp(device->uuid, none, sizeof(none)) != 0;
}
