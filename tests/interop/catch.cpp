// SPDX-License-Identifier: MIT
#include <cstdio>
#include <exception>

extern "C" void *accel_torch_alloc(size_t size, int device, struct CUstream_st *stream);

/* What PyTorch would turn into a RuntimeError; empty if nothing was thrown. */
extern "C" const char *torch_alloc_error(size_t size, int device)
{
	static char what[1024];

	try {
		accel_torch_alloc(size, device, nullptr);
	} catch (const std::exception &error) {
		snprintf(what, sizeof(what), "%s", error.what());
		return what;
	}
	return "";
}
