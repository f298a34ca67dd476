// SPDX-License-Identifier: MIT
#include "stages.h"
#include "pipeline.kernel.h"

/* Each plane is summed in bands first, so that more than three workgroups share the work. */
#define BANDS 14

void stages_open(struct stages *stages, accel_device *device, accel_region *region)
{
	accel_status status = accel_buffer_from_region(device, region, &stages->mirror);

	stages->frame = accel_region_data(region);
	stages->zero_copy = status == ACCEL_OK;
	if (status == ACCEL_ERR_UNSUPPORTED)
		status = accel_buffer_alloc(device, accel_region_size(region), &stages->mirror);
	check(status);
	check(accel_buffer_alloc(device, sizeof(float[CHANNELS][SIDE][SIDE]), &stages->planes));
	check(accel_buffer_alloc(device, sizeof(float[CHANNELS][BANDS]), &stages->band_sums));
	check(accel_kernel_create(device, &resize_spec, NULL, 0, &stages->resize));
	check(accel_kernel_create(device, &sum_rows_spec, NULL, 0, &stages->sum_rows));
	check(accel_queue_create(device, 0, &stages->queue));
}

void stages_resize(struct stages *stages)
{
	const struct frame *frame = stages->frame;
	const uint32_t *size = resize_spec.workgroup_size;
	const accel_dim3 groups = { (SIDE + size[0] - 1) / size[0], (SIDE + size[1] - 1) / size[1],
				    1 };
	const accel_arg args[] = {
		accel_arg_buffer(stages->planes, 0),
		accel_arg_buffer(stages->mirror, offsetof(struct frame, pixels)),
		accel_arg_i32(frame->width),
		accel_arg_i32(frame->height),
		accel_arg_f32((float)frame->width / SIDE),
		accel_arg_f32((float)frame->height / SIDE),
	};

	check(accel_queue_launch(stages->queue, stages->resize, groups, args, 6));
}

static void sum_rows(struct stages *stages, accel_arg sums, accel_buffer *rows, uint32_t count,
		     uint32_t width, float scale)
{
	const accel_arg args[] = { sums, accel_arg_buffer(rows, 0), accel_arg_u32(width),
				   accel_arg_f32(scale) };

	check(accel_queue_launch(stages->queue, stages->sum_rows, (accel_dim3){ 1, count, 1 }, args,
				 4));
}

void stages_run(struct stages *stages)
{
	const size_t means = offsetof(struct frame, means);
	struct frame *frame = stages->frame;

	if (!stages->zero_copy)
		check(accel_queue_write(stages->queue, stages->mirror, 0, frame,
					frame_bytes((size_t)frame->width * frame->height)));
	stages_resize(stages);
	sum_rows(stages, accel_arg_buffer(stages->band_sums, 0), stages->planes, CHANNELS * BANDS,
		 SIDE * SIDE / BANDS, 1);
	sum_rows(stages, accel_arg_buffer(stages->mirror, means), stages->band_sums, CHANNELS,
		 BANDS, 1.0f / (SIDE * SIDE));
	if (!stages->zero_copy)
		check(accel_queue_read(stages->queue, frame->means, stages->mirror, means,
				       sizeof(frame->means)));
	check(accel_queue_synchronize(stages->queue));
}

void stages_close(struct stages *stages)
{
	accel_queue_destroy(stages->queue);
	accel_kernel_close(stages->sum_rows);
	accel_kernel_close(stages->resize);
	accel_buffer_free(stages->band_sums);
	accel_buffer_free(stages->planes);
	accel_buffer_free(stages->mirror);
}
