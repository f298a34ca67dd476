// SPDX-License-Identifier: MIT
/* Fills with an 8-byte pattern, which no driver offers. */
#include "kernel.h"
#include "builtin.kernel.h"

/* Even, and few enough workgroups for any device; 65535 such rows hold 1 TiB. */
#define ROW_WORDS (1u << 22)

static void fill_rows(const accel_kernel *kernel, uint64_t address, uint32_t width, uint32_t rows,
		      uint32_t even, uint32_t odd, struct command *out)
{
	const uint64_t args[] = { address, width, even, odd };

	kernel_command(kernel, (accel_dim3){ howmany(width, kernel->workgroup_size[0]), rows, 1 },
		       out);
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		kernel_set_arg(kernel, out, i, args[i]);
}

accel_status builtin_fill_pairs(accel_device *device, uint64_t address, uint64_t words,
				uint32_t even, uint32_t odd, struct command *commands,
				size_t *count, accel_kernel **kernel)
{
	uint64_t rows = words / ROW_WORDS, rest = words % ROW_WORDS;
	accel_status status;

	if (rows > device->properties.max_workgroup_count[1])
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "the fill is over max_workgroup_count: do it in parts");
	status = kernel_get_builtin(device, &builtin_fill_spec, kernel);
	if (status)
		return status;
	*count = 0;
	if (rows)
		fill_rows(*kernel, address, ROW_WORDS, rows, even, odd, &commands[(*count)++]);
	if (rest)
		fill_rows(*kernel, address + (words - rest) * sizeof(even), rest, 1, even, odd,
			  &commands[(*count)++]);
	return ACCEL_OK;
}
