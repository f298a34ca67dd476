// SPDX-License-Identifier: MIT
/* Swap one model for another, in a budget that cannot hold both: swap-model [DEVICE]. */
#include "example.h"

#define BUDGET (64 * MIB)
#define MAX_TENSORS 12

struct model {
	const char *name;
	int num_tensors;
	int64_t shape[2];
	accel_buffer *tensors[MAX_TENSORS];
};

/* A real loader would read the tensor from its file here. */
static accel_status read_weights(void *data, size_t bytes, void *user)
{
	memset(data, 0, bytes);
	return ACCEL_OK;
}

static void unload(struct model *model)
{
	for (int i = 0; i < model->num_tensors; i++) {
		accel_buffer_free(model->tensors[i]);
		model->tensors[i] = NULL;
	}
}

static accel_status load(accel_device *device, struct model *model)
{
	for (int i = 0; i < model->num_tensors; i++) {
		accel_status status = accel_buffer_alloc_filled(device, model->shape, 2,
								ACCEL_DTYPE_F16, read_weights, NULL,
								&model->tensors[i]);

		if (status) {
			printf("%s does not fit: %s\n", model->name, accel_last_error());
			unload(model);
			return status;
		}
	}
	printf("%s is loaded\n", model->name);
	return ACCEL_OK;
}

int main(int argc, char **argv)
{
	struct model old = { "the old model", 12, { 1024, 2048 } };
	struct model new = { "the new model", 5, { 2048, 2560 } };
	accel_device *device = open_device(argv[1]);
	accel_status status;

	check(accel_device_set_memory_limit(device, BUDGET));
	check(load(device, &old));

	/* Side by side there would be no gap in service, and a refusal harms nothing that is live.
	 */
	status = load(device, &new);
	/* Work that is still queued on the old tensors keeps their memory until it is done. */
	unload(&old);
	if (status == ACCEL_ERR_OVER_BUDGET)
		status = load(device, &new);
	check(status);
	print_size("peak reserved", memory_stats(device).peak_reserved_bytes);

	unload(&new);
	accel_device_close(device);
	return 0;
}
