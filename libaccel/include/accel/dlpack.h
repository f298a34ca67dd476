/* SPDX-License-Identifier: MIT */
/*
 * Tensors shared with other libraries through DLPack, without a copy. Include <dlpack/dlpack.h> to
 * look inside one. DLPack carries no order: finish the work on a tensor before handing it over.
 */
#ifndef ACCEL_DLPACK_H
#define ACCEL_DLPACK_H

#include <accel/accel.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#define ACCEL_MAX_TENSOR_RANK 64

/*
 * A dense, row-major tensor over the buffer from offset on. It keeps the buffer live until its
 * deleter is called. Vulkan memory goes as CPU memory, or gives ACCEL_ERR_UNSUPPORTED where the
 * host cannot reach it. ACCEL_ERR_PERMISSION: the buffer is read-only, which this form cannot say.
 */
accel_status accel_buffer_to_dlpack(accel_buffer *buffer, size_t offset, const int64_t *shape,
				    size_t rank, accel_dtype dtype, struct DLManagedTensor **out);
/* The same in DLPack 1, which marks a read-only buffer. */
accel_status accel_buffer_to_dlpack_versioned(accel_buffer *buffer, size_t offset,
					      const int64_t *shape, size_t rank, accel_dtype dtype,
					      struct DLManagedTensorVersioned **out);

/*
 * A buffer of a dense, row-major tensor that is on this device; it is not counted. On success the
 * tensor is the buffer's, and its deleter is called as accel_buffer_wrap() calls release.
 * ACCEL_ERR_UNSUPPORTED: other strides, or another device.
 */
accel_status accel_buffer_from_dlpack(accel_device *device, struct DLManagedTensor *tensor,
				      accel_buffer **out);
/* The same in DLPack 1. A read-only tensor gives a read-only buffer. */
accel_status accel_buffer_from_dlpack_versioned(accel_device *device,
						struct DLManagedTensorVersioned *tensor,
						accel_buffer **out);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
