// SPDX-License-Identifier: MIT
/* Choose a device by name: choose-device "RTX 4090". With no name, list what there is. */
#include "example.h"

#define MAX_DEVICES 64

static void print_device(accel_device_id id)
{
	accel_device_properties properties;
	char label[32], memory[32];

	check(accel_device_get_properties(id, &properties, sizeof(properties)));
	accel_device_id_format(id, label, sizeof(label));
	accel_size_format(properties.total_bytes, memory, sizeof(memory));
	printf("%s: %s, %s\n", label, properties.name, memory);
}

int main(int argc, char **argv)
{
	accel_device_id ids[MAX_DEVICES], best;
	accel_device *device;
	size_t count;

	if (argc < 2) {
		check(accel_device_list(ids, MAX_DEVICES, &count));
		for (size_t i = 0; i < count && i < MAX_DEVICES; i++)
			print_device(ids[i]);
		return 0;
	}

	/* Whole words win over a substring, so "A10" takes an A10 before an A100. */
	check(accel_device_find(argv[1], &best));
	check(accel_device_open(best, &device));
	print_device(accel_device_get_id(device));
	accel_device_close(device);
	return 0;
}
