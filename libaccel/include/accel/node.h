/* SPDX-License-Identifier: MIT */
/*
 * Observing and administering the kaccel module's nodes. The rules at the top of accel.h apply.
 *
 * A node is named as in /dev/kaccel: "cpu", "pci-0000_01_00_0" or "uuid-..." for a device, and
 * "DEVICE.SLICE" for a slice. None of these calls makes the caller a client, and none heeds
 * ACCEL_LINK or ACCEL_SLICE.
 *
 * Any call may give ACCEL_ERR_NOT_FOUND (no module, node or slice) or ACCEL_ERR_PERMISSION. Calls
 * that change a node need root. A list is one block of entries, size bytes each, to free().
 */
#ifndef ACCEL_NODE_H
#define ACCEL_NODE_H

#include <accel/accel.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define ACCEL_NODE_DIR "/dev/kaccel"
#define ACCEL_NODE_NAME_SIZE 128

typedef struct accel_window accel_window;

/* What a client, slice or device counts. Arrays of counters and limits are indexed by it. */
typedef enum {
	ACCEL_COUNTER_DEVICE, /* device memory: what pools reserve, and what is charged */
	ACCEL_COUNTER_PINNED, /* pinned regions */
	ACCEL_COUNTER_TOTAL, /* their sum: the figure that matters on unified memory */
} accel_counter_kind;

#define ACCEL_NUM_COUNTERS 3

typedef struct {
	uint64_t used_bytes;
	uint64_t peak_bytes; /* the highest ever; nobody can reset it */
	uint64_t limit_bytes; /* or ACCEL_NO_LIMIT */
} accel_counter;

typedef struct {
	char name[ACCEL_NODE_NAME_SIZE];
	char device[64]; /* the name of the device's node */
	char slice[64]; /* empty for a device */
	uint64_t id; /* not reused while the module is loaded */
	int32_t numa_node; /* -1 if unknown */
	uint32_t num_clients; /* a device's figures include its slices' */
	uint64_t num_refusals; /* by this node's own limits */
	accel_counter counters[ACCEL_NUM_COUNTERS];
} accel_node_info;

/*
 * Lists the devices by name, each followed by its slices, oldest first. Leaves out what the caller
 * may not see, and fails if that is everything.
 */
accel_status accel_node_list(accel_node_info **nodes, size_t size, size_t *count);
accel_status accel_node_get_info(const char *node, accel_node_info *out, size_t size);
/* The name of a device's node, even where only slices of it are visible. */
accel_status accel_node_find(accel_device_id id, char name[ACCEL_NODE_NAME_SIZE]);

/* A device that a process has open. */
typedef struct {
	uint64_t id; /* not reused while the module is loaded */
	char slice[64]; /* empty if it is in none */
	char command[16]; /* any bytes but NUL, so escape it; empty if pid is 0 */
	int32_t pid; /* in the caller's PID namespace; 0 if it has no number there */
	uint32_t uid;
	uint64_t live_bytes; /* as the client says */
	accel_counter counters[ACCEL_NUM_COUNTERS];
} accel_client_info;

/* Lists a node's clients, oldest first; for a device, those of its slices too. */
accel_status accel_node_list_clients(const char *node, accel_client_info **clients, size_t size,
				     size_t *count);

/* Removes even what is in use: its clients get ACCEL_ERR_DEVICE_LOST. */
#define ACCEL_NODE_FORCE (1u << 0)

/* Gives a node to a device that is not on PCI, unless it has one. numa_node may be -1. */
accel_status accel_node_register(const uint8_t uuid[16], int32_t numa_node,
				 char name[ACCEL_NODE_NAME_SIZE]);
/*
 * Makes the node "DEVICE.SLICE". slice is 1 to 63 letters, digits, '_' and '-', and starts with a
 * letter or digit. ACCEL_ERR_INVALID if it exists.
 */
accel_status accel_node_create_slice(const char *device, const char *slice,
				     const uint64_t limits[ACCEL_NUM_COUNTERS]);
/* Destroys a slice, or unregisters a device. ACCEL_ERR_INVALID if it is in use, unless forced. */
accel_status accel_node_remove(const char *node, uint32_t flags);
/*
 * A limit below present use refuses only new growth. One on ACCEL_COUNTER_PINNED takes the place of
 * the clients' RLIMIT_MEMLOCK.
 */
accel_status accel_node_set_limit(const char *node, accel_counter_kind kind, uint64_t bytes);

/* Windows: an observer's own exact peaks, which no other observer's reset changes. */

#define ACCEL_WINDOW_RESET (1u << 0) /* in the same step, start again from present use */

typedef struct {
	uint64_t used_bytes[ACCEL_NUM_COUNTERS];
	uint64_t peak_bytes[ACCEL_NUM_COUNTERS]; /* since the window was opened or reset */
} accel_window_reading;

accel_status accel_window_open(const char *node, accel_window **out);
/* ACCEL_ERR_DEVICE_LOST once the node has been removed. */
accel_status accel_window_read(accel_window *window, uint32_t flags, accel_window_reading *out,
			       size_t size);
void accel_window_close(accel_window *window);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
