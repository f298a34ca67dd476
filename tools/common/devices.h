/* SPDX-License-Identifier: MIT */
/* The library's devices, as a person names them. */
#ifndef TOOLS_DEVICES_H
#define TOOLS_DEVICES_H

#include <accel/accel.h>

/* An id, a UUID, a PCI address or a name to match. On failure, accel_last_error() says why. */
accel_status device_resolve(const char *text, accel_device_properties *out);
/* Every device that can be described; the others are reported. The caller frees the array. */
accel_device_properties *device_list(size_t *count);

bool device_has_uuid(const accel_device_properties *device);

#endif
