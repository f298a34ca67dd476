// SPDX-License-Identifier: MIT
/* Strict C11 and strict C++17 both. Runs its own kernel on the device that it is given. */
#include <accel/accel.h>
#include <accel/node.h>
#include <stdio.h>

#include "triple.kernel.h"

#define COUNT 100

/* The library has a function of this name, which the program must neither meet nor replace. */
int set_error = 0;

static accel_status triple(accel_device *device, uint32_t *words)
{
	const accel_dim3 groups = { (COUNT + 63) / 64, 1, 1 };
	accel_buffer *buffer = NULL;
	accel_kernel *kernel = NULL;
	accel_queue *queue = NULL;
	accel_status status;
	accel_arg args[2];

	if ((status = accel_queue_create(device, ACCEL_QUEUE_BLOCKING, &queue)) ||
	    (status = accel_kernel_create(device, &triple_spec, NULL, 0, &kernel)) ||
	    (status = accel_buffer_alloc(device, COUNT * sizeof(*words), &buffer)) ||
	    (status = accel_queue_write(queue, buffer, 0, words, COUNT * sizeof(*words))))
		goto close_all;

	args[0] = accel_arg_buffer(buffer, 0);
	args[1] = accel_arg_u32(COUNT);
	status = accel_queue_launch(queue, kernel, groups, args, 2);
	if (!status)
		status = accel_queue_read(queue, words, buffer, 0, COUNT * sizeof(*words));

close_all:
	accel_buffer_free(buffer);
	accel_kernel_close(kernel);
	accel_queue_destroy(queue);
	return status;
}

int main(int argc, char **argv)
{
	uint32_t words[COUNT], sum = 0;
	accel_device *device;
	accel_device_id id;

	for (uint32_t i = 0; i < COUNT; i++)
		words[i] = i;
	if (accel_device_id_parse(argc > 1 ? argv[1] : "cpu", &id) ||
	    accel_device_open(id, &device) || triple(device, words)) {
		fprintf(stderr, "%s\n", accel_last_error());
		return 1;
	}
	accel_device_close(device);

	for (uint32_t i = 0; i < COUNT; i++)
		sum += words[i];
	printf("%u\n", sum);
	return 0;
}
