// SPDX-License-Identifier: MIT
/* Each device's generator. The kernels are in kernels/builtin.kernel. */
#include "buffer.h"
#include "kernel.h"
#include "kernels/builtin.h"
#include "queue.h"

#include <stdlib.h>

#define BLOCK_ELEMENTS 4
#define ELEMENT_BYTES 4
/* One launch's share: few enough workgroups for any device. */
#define PART_ELEMENTS ((size_t)1 << 24)

accel_status accel_device_manual_seed(accel_device *device, uint64_t seed)
{
	accel_status status = device_check(device);

	if (status)
		return status;
	pthread_mutex_lock(&device->generator_lock);
	device->seed = seed;
	device->offset = 0;
	pthread_mutex_unlock(&device->generator_lock);
	return ACCEL_OK;
}

uint64_t accel_device_current_seed(accel_device *device)
{
	uint64_t seed;

	if (device_check(device))
		return 0;
	pthread_mutex_lock(&device->generator_lock);
	seed = device->seed;
	pthread_mutex_unlock(&device->generator_lock);
	return seed;
}

static void draw_part(const accel_kernel *kernel, uint64_t address, uint32_t count, uint64_t seed,
		      uint64_t first, struct command *out)
{
	const uint64_t args[] = {
		address,    count / BLOCK_ELEMENTS, count % BLOCK_ELEMENTS, seed, seed >> 32, first,
		first >> 32
	};
	uint32_t groups = howmany(count, BLOCK_ELEMENTS * kernel->workgroup_size[0]);

	kernel_command(kernel, (accel_dim3){ groups, 1, 1 }, out);
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		kernel_set_arg(kernel, out, i, args[i]);
}

static accel_status add_draw(accel_queue *queue, accel_kernel *kernel, accel_buffer *dst,
			     size_t offset, size_t count)
{
	size_t num_parts = howmany(count, PART_ELEMENTS);
	struct command one, *parts = num_parts > 1 ? malloc(num_parts * sizeof(*parts)) : &one;
	const struct work work = { parts, num_parts, &dst, 1, kernel, .no_graph = true };
	accel_device *device = kernel->device;
	accel_status status;

	if (!parts)
		return fail_no_host_memory();
	/* Held until the work is queued, so that a refused call draws nothing. */
	pthread_mutex_lock(&device->generator_lock);
	for (size_t i = 0, done = 0; i < num_parts; i++, done += PART_ELEMENTS)
		draw_part(kernel, dst->address + offset + done * ELEMENT_BYTES,
			  MIN(count - done, PART_ELEMENTS), device->seed,
			  device->offset + done / BLOCK_ELEMENTS, &parts[i]);
	status = queue_add_work(queue, &work);
	if (!status)
		device->offset += howmany(count, BLOCK_ELEMENTS);
	pthread_mutex_unlock(&device->generator_lock);
	if (parts != &one)
		free(parts);
	return status;
}

static accel_status check_range(accel_device *device, const accel_buffer *dst, size_t offset,
				size_t count)
{
	if (offset % ELEMENT_BYTES)
		return fail(ACCEL_ERR_INVALID, "the offset, %zu, is not a multiple of %d bytes",
			    offset, ELEMENT_BYTES);
	if (count > SIZE_MAX / ELEMENT_BYTES)
		return fail(ACCEL_ERR_INVALID, "no buffer holds that many");
	return buffer_check_writable(dst, device, offset, count * ELEMENT_BYTES);
}

static accel_status draw(accel_queue *queue, const accel_kernel_spec *spec, accel_buffer *dst,
			 size_t offset, size_t count)
{
	accel_status status = queue_check(queue);
	accel_kernel *kernel = NULL;
	accel_device *device;

	if (status)
		return status;
	device = queue_device(queue);
	status = check_range(device, dst, offset, count);
	if (!status)
		status = kernel_get_builtin(device, builtin_tuned(spec), &kernel);
	if (!status)
		status = add_draw(queue, kernel, dst, offset, count);
	accel_kernel_close(kernel);
	if (status)
		return fail_within(status, "%s: cannot draw %zu random numbers", device->label,
				   count);
	return queue_settle(queue, ACCEL_OK);
}

accel_status accel_queue_random_u32(accel_queue *queue, accel_buffer *dst, size_t offset,
				    size_t count)
{
	return draw(queue, &builtin_words_spec, dst, offset, count);
}

accel_status accel_queue_random_uniform_f32(accel_queue *queue, accel_buffer *dst, size_t offset,
					    size_t count)
{
	return draw(queue, &builtin_uniform_spec, dst, offset, count);
}

accel_status accel_queue_random_normal_f32(accel_queue *queue, accel_buffer *dst, size_t offset,
					   size_t count)
{
	return draw(queue, &builtin_normal_spec, dst, offset, count);
}
