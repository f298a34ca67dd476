// SPDX-License-Identifier: MIT
/*
 * Drivers trust the SPIR-V that they are given, so the usual mistakes are caught here. libaccel has
 * checked that there is a header, with the magic number.
 */
#include "gpu.h"

/* From the SPIR-V specification. */
enum {
	HEADER_WORDS = 5,

	OP_ENTRY_POINT = 15,
	OP_EXECUTION_MODE = 16,
	OP_CAPABILITY = 17,
	OP_SPEC_CONSTANT_COMPOSITE = 51,
	OP_FUNCTION = 54,
	OP_FUNCTION_END = 56,
	OP_DECORATE = 71,

	MODEL_COMPUTE = 5,
	MODE_LOCAL_SIZE = 17,
	DECORATION_DESCRIPTOR_SET = 34,
};

struct scan {
	uint32_t main_id;
	bool main_defined;
	const uint32_t *local_size;
	bool specialised; /* a constant may override local_size */
	uint32_t last_op;
};

static accel_status check_capability(const struct features *has, uint32_t capability)
{
	const struct {
		uint32_t capability;
		VkBool32 present;
		const char *what;
	} optional[] = {
		{ 9, has->v12.shaderFloat16, "16-bit floats" },
		{ 10, has->v10.features.shaderFloat64, "64-bit floats" },
		{ 11, has->v10.features.shaderInt64, "64-bit integers" },
		{ 12, has->v12.shaderBufferInt64Atomics, "64-bit atomics" },
		{ 22, has->v10.features.shaderInt16, "16-bit integers" },
		{ 39, has->v12.shaderInt8, "8-bit integers" },
		{ 4433, has->v11.storageBuffer16BitAccess, "16-bit storage" },
		{ 4448, has->v12.storageBuffer8BitAccess, "8-bit storage" },
		{ 5345, has->v12.vulkanMemoryModel, "the Vulkan memory model" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(optional); i++)
		if (optional[i].capability == capability && !optional[i].present)
			return fail(ACCEL_ERR_UNSUPPORTED,
				    "the SPIR-V uses %s, which this device lacks",
				    optional[i].what);
	return ACCEL_OK;
}

static accel_status check_version(const struct physical *physical, uint32_t version)
{
	uint32_t newest = physical->properties.apiVersion >= VK_API_VERSION_1_3 ? 6 : 5;
	uint32_t major = version >> 16, minor = version >> 8 & 0xff;

	if (major != 1 || minor > newest)
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "the code is SPIR-V %u.%u and this device takes 1.0 to 1.%u: "
			    "compile it for Vulkan 1.2",
			    major, minor, newest);
	return ACCEL_OK;
}

static accel_status scan_instruction(const struct physical *physical, struct scan *scan,
				     const uint32_t *words, uint32_t count)
{
	uint32_t op = words[0] & 0xffff;

	scan->last_op = op;
	if (op == OP_CAPABILITY && count >= 2)
		return check_capability(&physical->features, words[1]);
	if (op == OP_DECORATE && count >= 3 && words[2] == DECORATION_DESCRIPTOR_SET)
		return fail(ACCEL_ERR_INVALID, "the SPIR-V uses a descriptor set: take buffers as "
					       "buffer references in the push constants");

	if (op == OP_ENTRY_POINT && count >= 5 && words[1] == MODEL_COMPUTE &&
	    !memcmp(&words[3], "main", sizeof("main")))
		scan->main_id = words[2];
	if (op == OP_EXECUTION_MODE && count >= 6 && words[1] == scan->main_id &&
	    words[2] == MODE_LOCAL_SIZE)
		scan->local_size = &words[3];
	scan->specialised |= op == OP_SPEC_CONSTANT_COMPOSITE;
	scan->main_defined |= op == OP_FUNCTION && count >= 3 && words[2] == scan->main_id;
	return ACCEL_OK;
}

accel_status vulkan_check_spirv(const struct physical *physical, const accel_kernel_spec *spec)
{
	accel_status status = check_version(physical, spec->spirv[1]);
	size_t end = spec->spirv_size / sizeof(*spec->spirv);
	const uint32_t *size = spec->workgroup_size;
	struct scan scan = { 0 };
	uint32_t count;

	for (size_t at = HEADER_WORDS; !status && at < end; at += count) {
		count = spec->spirv[at] >> 16;
		if (!count || count > end - at)
			return fail(
				ACCEL_ERR_INVALID,
				"the SPIR-V is damaged or cut short at byte %zu: check spirv_size",
				at * sizeof(*spec->spirv));
		status = scan_instruction(physical, &scan, &spec->spirv[at], count);
	}
	if (status)
		return status;

	if (scan.last_op != OP_FUNCTION_END)
		return fail(ACCEL_ERR_INVALID, "the SPIR-V is cut short: check spirv_size");
	if (!scan.main_defined)
		return fail(ACCEL_ERR_INVALID, "the SPIR-V has no compute entry point \"main\"");
	/* The device's limits were checked against the spec. */
	if (scan.local_size && !scan.specialised &&
	    memcmp(scan.local_size, size, sizeof(spec->workgroup_size)) != 0)
		return fail(ACCEL_ERR_INVALID,
			    "the SPIR-V's workgroup size is %ux%ux%u, but the spec says %ux%ux%u",
			    scan.local_size[0], scan.local_size[1], scan.local_size[2], size[0],
			    size[1], size[2]);
	return ACCEL_OK;
}
