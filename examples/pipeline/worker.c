// SPDX-License-Identifier: MIT
#include "pipeline.h"

#include <accel/node.h>

static void print_kernel_peak(const char *node_path)
{
	accel_client_info *clients;
	size_t count;

	check(accel_node_list_clients(strrchr(node_path, '/') + 1, &clients, sizeof(*clients),
				      &count));
	for (size_t i = 0; i < count; i++)
		if (clients[i].pid == getpid())
			print_size("kernel's peak",
				   clients[i].counters[ACCEL_COUNTER_DEVICE].peak_bytes);
	free(clients);
}

static void serve(struct stages *stages, accel_fence *ready, accel_fence *done)
{
	for (uint64_t number = 1;; number++) {
		accel_status status = accel_fence_wait(ready, number, ACCEL_FOREVER);

		if (status == ACCEL_ERR_CANCELLED)
			return;
		/* The front has said why, if it could. */
		if (status == ACCEL_ERR_OWNER_DEAD)
			_exit(EXIT_FAILURE);
		check(status);
		stages_run(stages);
		check(accel_fence_signal(done, number));
	}
}

void worker_run(int socket, const char *device_id, size_t max_pixels)
{
	accel_device *device = open_device(device_id);
	accel_region *region = send_new_region(socket, device, frame_bytes(max_pixels));
	accel_device_properties properties;
	accel_fence *ready, *done;
	struct stages stages;
	char id[32];

	stages_open(&stages, device, region);
	/* Drivers finish compiling at the first launch, which should not count as a frame's
	 * latency. */
	stages.frame->width = stages.frame->height = 1;
	stages_run(&stages);

	check(accel_device_get_properties(accel_device_get_id(device), &properties,
					  sizeof(properties)));
	accel_device_id_format(properties.id, id, sizeof(id));
	printf("device: %s (%s), %s link, %s\n", id, properties.name,
	       properties.link == ACCEL_LINK_MODULE ? "module" : "embedded",
	       stages.zero_copy ? "zero-copy" : "frames are uploaded");
	fflush(stdout);

	done = send_new_fence(socket, device);
	ready = receive_fence(socket);
	serve(&stages, ready, done);

	print_size("shared region", accel_region_size(region));
	print_size("peak reserved", memory_stats(device).peak_reserved_bytes);
	if (properties.link == ACCEL_LINK_MODULE)
		print_kernel_peak(properties.node);

	stages_close(&stages);
	accel_fence_close(ready);
	accel_fence_close(done);
	accel_region_close(region);
	accel_device_close(device);
}
