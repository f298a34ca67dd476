// SPDX-License-Identifier: MIT
#include "base/process.h"
#include "link/nodes.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert(ACCEL_COUNTER_DEVICE == KACCEL_MEM_DEVICE &&
		       ACCEL_COUNTER_PINNED == KACCEL_MEM_PINNED &&
		       ACCEL_COUNTER_TOTAL == KACCEL_MEM_TOTAL &&
		       ACCEL_NUM_COUNTERS == KACCEL_MEM_KINDS,
	       "counters are passed through by index");

struct accel_window {
	unsigned int epoch;
	int fd;
};

/* A device or a slice, and an open node that shows it. */
struct target {
	int fd;
	struct kaccel_node_info node;
	struct kaccel_usage usage;
};

/* A list for the caller, whose entries may be of another size than ours. */
struct list {
	char *entries;
	size_t entry_size;
	size_t count;
};

static accel_status fail_call(const char *what, const char *node)
{
	if (errno == EPERM)
		return fail(ACCEL_ERR_PERMISSION,
			    "cannot %s %s: run as root, outside any user namespace", what, node);
	if (errno == ENOENT || errno == ENODEV)
		return fail(ACCEL_ERR_NOT_FOUND, "cannot %s %s: it does not exist any more", what,
			    node);
	if (errno == EBUSY)
		return fail(
			ACCEL_ERR_INVALID,
			"cannot %s %s: it is in use; end its clients first, or force the removal",
			what, node);
	return fail_errno("cannot %s %s", what, node);
}

/* Gives a block to free(). */
static accel_status fetch_list(const struct target *target, unsigned long request,
			       size_t entry_size, void **entries, uint32_t *count)
{
	struct kaccel_list list = { .entry_size = entry_size };
	void *block = NULL;

	do {
		free(block);
		list.capacity = list.count + 16;
		block = calloc(list.capacity, entry_size);
		if (!block)
			return fail_no_host_memory();
		list.entries = (uintptr_t)block;
		if (module_call(target->fd, request, &list)) {
			accel_status status = fail_call("read", target->node.device_name);

			free(block);
			return status;
		}
	} while (list.count > list.capacity);
	*entries = block;
	*count = list.count;
	return ACCEL_OK;
}

static accel_status fetch_slices(const struct target *target, struct kaccel_usage **slices,
				 uint32_t *count)
{
	return fetch_list(target, KACCEL_IOC_LIST_SLICES, sizeof(**slices), (void **)slices, count);
}

static accel_status open_own_node(const char *name, struct target *target)
{
	accel_status status = node_open(name, O_RDONLY, &target->fd);

	if (status)
		return status;
	target->node = (struct kaccel_node_info){ 0 };
	target->usage = (struct kaccel_usage){ 0 };
	if (!module_call(target->fd, KACCEL_IOC_NODE_INFO, &target->node)) {
		target->usage.level = target->node.slice_id ? KACCEL_LEVEL_SLICE :
							      KACCEL_LEVEL_DEVICE;
		if (!module_call(target->fd, KACCEL_IOC_USAGE, &target->usage))
			return ACCEL_OK;
	}
	status = fail_call("read", name);
	close(target->fd);
	return status;
}

/* Moves a target from a device to one of its slices. */
static accel_status narrow(struct target *target, const char *slice)
{
	struct kaccel_usage *slices = NULL;
	accel_status status;
	uint32_t count = 0, i;

	status = fetch_slices(target, &slices, &count);
	if (status)
		return status;
	for (i = 0; i < count && strcmp(slices[i].name, slice) != 0; i++)
		;
	if (i < count)
		target->usage = slices[i];
	else
		status = fail(ACCEL_ERR_NOT_FOUND,
			      "%s has no slice \"%s\": see `accelctl slice list`",
			      target->node.device_name, slice);
	free(slices);
	return status;
}

static accel_status check_name(const char *name)
{
	if (!name)
		return fail(ACCEL_ERR_INVALID, "the node's name is NULL");
	if (!node_name_valid(name))
		return fail(
			ACCEL_ERR_INVALID,
			"\"%.128s\" is no node's name: write such as cpu, pci-0000_01_00_0 or cpu.web",
			name);
	return ACCEL_OK;
}

/* A slice is reached through its device where that can be, since only that can destroy it. */
static accel_status target_open(const char *name, struct target *target)
{
	accel_status status = check_name(name);
	char device[ACCEL_NODE_NAME_SIZE];
	const char *dot;

	if (status)
		return status;
	dot = strchr(name, '.');
	if (!dot)
		return open_own_node(name, target);
	snprintf(device, sizeof(device), "%.*s", (int)(dot - name), name);
	if (open_own_node(device, target))
		return open_own_node(name, target);
	status = narrow(target, dot + 1);
	if (status)
		close(target->fd);
	return status;
}

static void copy_counters(accel_counter *to, const struct kaccel_counter *from)
{
	for (int i = 0; i < ACCEL_NUM_COUNTERS; i++)
		to[i] = (accel_counter){ from[i].used, from[i].peak, from[i].max };
}

static accel_node_info describe(const struct kaccel_node_info *node,
				const struct kaccel_usage *usage)
{
	bool slice = usage->level == KACCEL_LEVEL_SLICE;
	accel_node_info info = { .id = slice ? usage->id : node->device_id,
				 .numa_node = node->numa_node,
				 .num_clients = usage->clients,
				 .num_refusals = usage->refusals };

	memcpy(info.device, node->device_name, sizeof(info.device));
	if (slice)
		memcpy(info.slice, usage->name, sizeof(info.slice));
	snprintf(info.name, sizeof(info.name), "%.63s%s%.63s", info.device, slice ? "." : "",
		 info.slice);
	copy_counters(info.counters, usage->mem);
	return info;
}

accel_status accel_node_get_info(const char *node, accel_node_info *out, size_t size)
{
	struct target target;
	accel_node_info info;
	accel_status status;

	if (!out)
		return fail_null();
	status = target_open(node, &target);
	if (status)
		return status;
	close(target.fd);
	info = describe(&target.node, &target.usage);
	copy_struct(out, size, &info, sizeof(info));
	return ACCEL_OK;
}

static accel_status list_make_room(struct list *list, size_t more)
{
	char *entries = reallocarray(list->entries, list->count + more + 1, list->entry_size);

	if (!entries)
		return fail_no_host_memory();
	list->entries = entries;
	return ACCEL_OK;
}

static void list_append(struct list *list, const void *entry, size_t size)
{
	copy_struct(list->entries + list->count++ * list->entry_size, list->entry_size, entry,
		    size);
}

static accel_status list_node(struct list *list, const char *name)
{
	struct kaccel_usage *slices = NULL;
	struct target target;
	accel_status status;
	uint32_t count = 0;

	status = open_own_node(name, &target);
	if (status)
		return status;
	if (!target.node.slice_id)
		status = fetch_slices(&target, &slices, &count);
	close(target.fd);
	if (!status)
		status = list_make_room(list, count + 1);
	for (uint32_t i = 0; i <= count && !status; i++) {
		accel_node_info info = describe(&target.node, i ? &slices[i - 1] : &target.usage);

		list_append(list, &info, sizeof(info));
	}
	free(slices);
	return status;
}

static bool is_slice_of(const char *name, const char *device)
{
	return device && !strncmp(name, device, strlen(device)) && name[strlen(device)] == '.';
}

accel_status accel_node_list(accel_node_info **nodes, size_t size, size_t *count)
{
	struct list list = { .entry_size = size };
	const char *listed = NULL;
	struct node_names names;
	accel_status status;

	if (!nodes || !size || !count)
		return fail_null();
	status = node_names_read(&names);
	if (status)
		return status;
	if (!names.count)
		status = fail(ACCEL_ERR_NOT_FOUND, "there are no nodes: " LOAD_THE_MODULE);
	for (int i = 0; i < names.count && status != ACCEL_ERR_NO_MEMORY; i++) {
		const char *name = names.entries[i]->d_name;

		if (is_slice_of(name, listed))
			continue;
		status = list_node(&list, name);
		if (!status)
			listed = name;
	}
	node_names_free(&names);
	if (status == ACCEL_ERR_NO_MEMORY || !list.count) {
		free(list.entries);
		return status;
	}
	*nodes = (accel_node_info *)list.entries;
	*count = list.count;
	return ACCEL_OK;
}

accel_status accel_node_find(accel_device_id id, char name[ACCEL_NODE_NAME_SIZE])
{
	accel_device_properties properties;
	accel_status status;

	if (!name)
		return fail_null();
	status = accel_device_get_properties(id, &properties, sizeof(properties));
	return status ? status : node_of_device(&properties, name);
}

static accel_client_info describe_client(const struct kaccel_client_info *client,
					 const struct kaccel_usage *slices, uint32_t num_slices)
{
	accel_client_info info = { .id = client->id,
				   .pid = client->pid,
				   .uid = client->uid,
				   .live_bytes = client->live_bytes };

	memcpy(info.command, client->comm, sizeof(info.command));
	copy_counters(info.counters, client->mem);
	for (uint32_t i = 0; i < num_slices && client->slice_id; i++)
		if (slices[i].id == client->slice_id)
			memcpy(info.slice, slices[i].name, sizeof(info.slice));
	return info;
}

static accel_status list_clients(const struct target *target, struct list *list)
{
	struct kaccel_client_info *clients = NULL;
	struct kaccel_usage *slices = NULL;
	uint32_t count = 0, num_slices = 0;
	accel_status status;

	status = fetch_list(target, KACCEL_IOC_LIST_CLIENTS, sizeof(*clients), (void **)&clients,
			    &count);
	if (!status)
		status = fetch_slices(target, &slices, &num_slices);
	if (!status)
		status = list_make_room(list, count);
	for (uint32_t i = 0; i < count && !status; i++) {
		accel_client_info info = describe_client(&clients[i], slices, num_slices);

		if (!target->usage.id || target->usage.id == clients[i].slice_id)
			list_append(list, &info, sizeof(info));
	}
	free(slices);
	free(clients);
	return status;
}

accel_status accel_node_list_clients(const char *node, accel_client_info **clients, size_t size,
				     size_t *count)
{
	struct list list = { .entry_size = size };
	struct target target;
	accel_status status;

	if (!clients || !size || !count)
		return fail_null();
	status = target_open(node, &target);
	if (status)
		return status;
	status = list_clients(&target, &list);
	close(target.fd);
	if (!status) {
		*clients = (accel_client_info *)list.entries;
		*count = list.count;
	}
	return status;
}

accel_status accel_node_register(const uint8_t uuid[16], int32_t numa_node,
				 char name[ACCEL_NODE_NAME_SIZE])
{
	struct kaccel_register request = { .numa_node = numa_node };
	char node[KACCEL_NAME_SIZE];
	accel_status status;
	int control;

	if (!uuid || !name)
		return fail_null();
	memcpy(request.uuid, uuid, sizeof(request.uuid));
	node_name_of_uuid(uuid, node);
	status = node_open("control", O_RDWR, &control);
	if (status)
		return status;
	if (!module_call(control, KACCEL_IOC_REGISTER, &request) || errno == EEXIST)
		memcpy(name, node, strlen(node) + 1);
	else if (errno == EINVAL)
		status = fail(
			ACCEL_ERR_INVALID,
			"cannot register %s on NUMA node %d: give a UUID that is not zero, and an online node or -1",
			node, numa_node);
	else if (errno == ENOSPC)
		status = fail(ACCEL_ERR_NO_MEMORY, "cannot register %s: there are %d already", node,
			      KACCEL_MAX_REGISTERED);
	else
		status = fail_call("register", node);
	close(control);
	return status;
}

accel_status accel_node_create_slice(const char *device, const char *slice,
				     const uint64_t limits[ACCEL_NUM_COUNTERS])
{
	struct kaccel_slice_create request = { 0 };
	struct target target;
	accel_status status;

	if (!device || !slice || !limits)
		return fail_null();
	if (!slice_name_valid(slice))
		return fail(ACCEL_ERR_INVALID,
			    "\"%.80s\" cannot name a slice: use " SLICE_NAME_RULE, slice);
	if (strchr(device, '.'))
		return fail(ACCEL_ERR_INVALID, "%.128s is not a device, and slices do not nest",
			    device);
	memcpy(request.name, slice, strlen(slice));
	memcpy(request.max, limits, sizeof(request.max));
	status = target_open(device, &target);
	if (status)
		return status;
	if (!module_call(target.fd, KACCEL_IOC_SLICE_CREATE, &request))
		status = ACCEL_OK;
	else if (errno == EEXIST)
		status = fail(ACCEL_ERR_INVALID,
			      "%s already has a slice \"%s\": change it with `accelctl slice set`",
			      device, slice);
	else if (errno == ENOSPC)
		status = fail(ACCEL_ERR_NO_MEMORY,
			      "%s has no room for a slice (a device has %d at most): destroy some",
			      device, KACCEL_MAX_SLICES);
	else
		status = fail_call("make a slice of", device);
	close(target.fd);
	return status;
}

static accel_status unregister(const struct target *target, const char *node, uint32_t flags)
{
	struct kaccel_unregister request = { .flags = flags };
	accel_status status;
	int control;

	if (target->node.type != KACCEL_DEVICE_UUID)
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "cannot remove %s: only slices and registered devices can be", node);
	memcpy(request.uuid, target->node.uuid, sizeof(request.uuid));
	status = node_open("control", O_RDWR, &control);
	if (status)
		return status;
	if (module_call(control, KACCEL_IOC_UNREGISTER, &request))
		status = fail_call("unregister", node);
	close(control);
	return status;
}

accel_status accel_node_remove(const char *node, uint32_t flags)
{
	struct kaccel_slice_destroy request = { .flags = flags ? KACCEL_REMOVE_FORCE : 0 };
	struct target target;
	accel_status status;

	if (flags & ~ACCEL_NODE_FORCE)
		return fail(ACCEL_ERR_INVALID, "unknown removal flags %#x", flags);
	status = target_open(node, &target);
	if (status)
		return status;
	request.id = target.usage.id;
	if (target.node.slice_id)
		status = fail(ACCEL_ERR_PERMISSION, "cannot destroy %s without access to %s/%s",
			      node, KACCEL_DEV_DIR, target.node.device_name);
	else if (target.usage.level == KACCEL_LEVEL_DEVICE)
		status = unregister(&target, node, request.flags);
	else if (module_call(target.fd, KACCEL_IOC_SLICE_DESTROY, &request))
		status = fail_call("destroy", node);
	close(target.fd);
	return status;
}

accel_status accel_node_set_limit(const char *node, accel_counter_kind kind, uint64_t bytes)
{
	struct kaccel_limit request = { .kind = kind, .max = bytes };
	struct target target;
	accel_status status;

	if ((unsigned int)kind >= ACCEL_NUM_COUNTERS)
		return fail(ACCEL_ERR_INVALID, "%d is not a kind of counter", (int)kind);
	status = target_open(node, &target);
	if (status)
		return status;
	request.level = target.usage.level;
	request.id = target.usage.id;
	if (module_call(target.fd, KACCEL_IOC_SET_LIMIT, &request))
		status = fail_call("set a limit of", node);
	close(target.fd);
	return status;
}

static accel_status window_create(const char *node, int *fd)
{
	struct kaccel_window_create request = { 0 };
	struct target target;
	accel_status status = target_open(node, &target);

	if (status)
		return status;
	request.level = target.usage.level;
	request.id = target.usage.id;
	*fd = module_call(target.fd, KACCEL_IOC_WINDOW_CREATE, &request);
	if (*fd < 0 && errno == ENOSPC)
		status = fail(ACCEL_ERR_NO_MEMORY, "%s already has %d windows: close some", node,
			      KACCEL_MAX_WINDOWS);
	else if (*fd < 0)
		status = fail_call("open a window on", node);
	close(target.fd);
	return status;
}

accel_status accel_window_open(const char *node, accel_window **out)
{
	accel_window *window;
	accel_status status;

	if (!out)
		return fail_null();
	window = malloc(sizeof(*window));
	if (!window)
		return fail_no_host_memory();
	window->epoch = process_epoch;
	status = window_create(node, &window->fd);
	if (status)
		free(window);
	else
		*out = window;
	return status;
}

accel_status accel_window_read(accel_window *window, uint32_t flags, accel_window_reading *out,
			       size_t size)
{
	struct kaccel_window_read request = { .flags = flags ? KACCEL_WINDOW_RESET : 0 };
	accel_window_reading reading;

	if (!window || !out)
		return fail_null();
	if (inherited(window->epoch))
		return fail_inherited("window");
	if (flags & ~ACCEL_WINDOW_RESET)
		return fail(ACCEL_ERR_INVALID, "unknown window flags %#x", flags);
	if (module_call(window->fd, KACCEL_IOC_WINDOW_READ, &request))
		return errno == ENODEV ?
			       fail(ACCEL_ERR_DEVICE_LOST, "the window's node has been removed") :
			       fail_errno("cannot read the window");
	memcpy(reading.used_bytes, request.used, sizeof(reading.used_bytes));
	memcpy(reading.peak_bytes, request.peak, sizeof(reading.peak_bytes));
	copy_struct(out, size, &reading, sizeof(reading));
	return ACCEL_OK;
}

void accel_window_close(accel_window *window)
{
	if (!window || inherited(window->epoch))
		return;
	close(window->fd);
	free(window);
}
