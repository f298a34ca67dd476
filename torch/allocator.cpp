// SPDX-License-Identifier: MIT
/*
 * PyTorch's pluggable CUDA allocator. PyTorch takes NULL for an address like any other, so a
 * refusal has to be an exception; that is why this is C++, and a library of its own.
 */
#include <accel/accel.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <unordered_map>

struct CUstream_st;

namespace
{

struct state {
	std::mutex lock;
	std::map<int, accel_device *> devices;
	std::unordered_map<void *, accel_buffer *> buffers;
};

/* Never destroyed: tensors may be freed after static destructors have run. */
state &the_state()
{
	static state *const instance = new state;

	return *instance;
}

void check(accel_status status)
{
	if (status == ACCEL_OK)
		return;
	/* Code that retries with a smaller batch looks for PyTorch's own words. */
	bool full = status == ACCEL_ERR_NO_MEMORY || status == ACCEL_ERR_OVER_BUDGET;

	throw std::runtime_error(std::string(full ? "CUDA out of memory. " : "") +
				 "libaccel: " + accel_last_error());
}

accel_device *device_of(int index)
{
	std::lock_guard<std::mutex> guard(the_state().lock);
	accel_device *&device = the_state().devices[index];

	if (!device)
		check(accel_device_open(accel_cuda(index), &device));
	return device;
}

} // namespace

#pragma GCC visibility push(default)

extern "C" void *accel_torch_alloc(size_t size, int device, CUstream_st *stream)
{
	accel_buffer *buffer;

	if (!size)
		return nullptr;
	check(accel_buffer_alloc_on_stream(device_of(device), size, stream, &buffer));
	void *address = reinterpret_cast<void *>(accel_buffer_address(buffer));

	try {
		std::lock_guard<std::mutex> guard(the_state().lock);

		the_state().buffers.emplace(address, buffer);
	} catch (...) {
		accel_buffer_free(buffer);
		throw;
	}
	return address;
}

/* The buffer knows its size, device and stream. */
extern "C" void accel_torch_free(void *address, size_t, int, CUstream_st *) noexcept
{
	std::unique_lock<std::mutex> guard(the_state().lock);
	auto entry = the_state().buffers.extract(address);

	guard.unlock();
	if (entry)
		accel_buffer_free(entry.mapped());
}

#pragma GCC visibility pop
