// SPDX-License-Identifier: MIT
#include "support.h"

#include <stdio.h>

static void properties_are_filled_in(void **state)
{
	struct fixture *f = *state;
	accel_device_properties properties = test_properties();
	accel_memory_stats stats = test_stats(f->device);

	assert_true(accel_device_id_equal(properties.id, accel_device_get_id(f->device)));
	assert_true(*properties.name && *properties.architecture);
	assert_int_equal(properties.kind == ACCEL_KIND_CPU, accel_is_cpu(properties.id));
	assert_int_equal(properties.link == ACCEL_LINK_MODULE, *properties.node != 0);
	assert_true(properties.max_workgroup_invocations >= 128);
	assert_true(properties.max_workgroup_count[2] >= 65535);
	assert_true(properties.shared_memory_bytes >= 16384);
	assert_true(properties.accelerated_dtypes & 1u << ACCEL_DTYPE_F32);
	assert_in_range(properties.max_allocation_bytes, 1 << 27, properties.total_bytes);
	assert_in_range(stats.free_bytes, 1, stats.total_bytes);
}

static void structs_may_be_shorter_or_longer(void **state)
{
	union {
		accel_device_properties properties;
		uint8_t bytes[sizeof(accel_device_properties) + 8];
	} out;

	memset(&out, 0xee, sizeof(out));
	assert_ok(accel_device_get_properties(test_device_id(), &out.properties, 8));
	assert_int_equal(out.bytes[8], 0xee);
	assert_ok(accel_device_get_properties(test_device_id(), &out.properties, sizeof(out)));
	assert_int_equal(out.bytes[sizeof(out) - 1], 0);
}

static void the_device_is_listed_and_found(void **state)
{
	accel_device_properties properties = test_properties(), found;
	accel_device_id ids[64], id;
	size_t count, listed = 0;
	char uuid[33];

	assert_ok(accel_device_list(ids, 64, &count));
	assert_true(accel_device_id_equal(ids[0], accel_cpu(ACCEL_WHOLE_MACHINE)));
	for (size_t i = 0; i < count; i++)
		listed += accel_device_id_equal(ids[i], properties.id);
	assert_int_equal(listed, 1);

	assert_ok(accel_device_find(properties.name, &id));
	assert_ok(accel_device_get_properties(id, &found, sizeof(found)));
	assert_string_equal(found.name, properties.name);
	assert_status(accel_device_find_exact(properties.name, 99, &id), ACCEL_ERR_NOT_FOUND);
	assert_refused(accel_device_find("no such thing", &id), ACCEL_ERR_NOT_FOUND,
		       properties.name);
	if (accel_is_cpu(properties.id))
		return;
	for (size_t i = 0; i < 16; i++)
		snprintf(uuid + 2 * i, 3, "%02X", properties.uuid[i]);
	assert_ok(accel_device_find_by_uuid(uuid, &id));
	assert_ok(accel_device_get_properties(id, &found, sizeof(found)));
	assert_memory_equal(found.uuid, properties.uuid, 16);
}

static void no_device_is_substituted(void **state)
{
	accel_device_id id = test_device_id();
	accel_device *device = NULL;

	id.index = 4096;
	assert_refused(accel_device_open(id, &device), ACCEL_ERR_NOT_FOUND, ":4096");
	assert_status(accel_device_open(accel_gpu(4096), &device), ACCEL_ERR_NOT_FOUND);
	assert_refused(accel_device_open(accel_tpu(0), &device), ACCEL_ERR_UNSUPPORTED,
		       "no backend");
	assert_status(accel_device_open(accel_cuda(-1), &device), ACCEL_ERR_INVALID);
	assert_status(accel_device_open((accel_device_id){ 99, 0 }, &device), ACCEL_ERR_INVALID);
	assert_null(device);
}

static void opens_are_counted(void **state)
{
	struct fixture *f = *state;
	accel_device *again;

	assert_ok(accel_device_open(test_device_id(), &again));
	assert_ptr_equal(again, f->device);
	assert_ok(accel_device_manual_seed(again, 42));
	accel_device_close(again);
	assert_int_equal(accel_device_current_seed(f->device), 42);
}

static void anything_closes_in_any_order(void **state)
{
	accel_device *device;
	accel_buffer *buffer;
	accel_queue *queue;
	accel_event *event;
	uint32_t word = 0;

	assert_ok(accel_device_open(test_device_id(), &device));
	assert_ok(accel_device_manual_seed(device, 42));
	assert_ok(accel_queue_create(device, 0, &queue));
	assert_ok(accel_event_create(device, ACCEL_EVENT_TIMED, &event));
	buffer = test_buffer(device, 4);
	accel_device_close(device);
	assert_ok(accel_queue_fill(queue, buffer, 0, 4, "\x07", 1));
	assert_ok(accel_queue_read(queue, &word, buffer, 0, 4));
	accel_buffer_free(buffer);
	assert_ok(accel_queue_record_event(queue, event));
	accel_queue_destroy(queue);
	assert_ok(accel_event_wait(event, 0));
	accel_event_destroy(event);
	assert_int_equal(word, 0x07070707);

	/* Nothing was left to keep the old device. */
	assert_ok(accel_device_open(test_device_id(), &device));
	assert_int_equal(accel_device_current_seed(device), 0);
	accel_device_close(device);
}

static int use_after_fork(void *data)
{
	struct fixture *f = data;
	accel_device_id id = accel_device_get_id(f->device);
	accel_device *device;
	accel_buffer *buffer;
	accel_queue *queue;
	char byte = 0;

	if (accel_buffer_alloc(f->device, 1, &buffer) != ACCEL_ERR_FORKED ||
	    accel_queue_synchronize(f->queue) != ACCEL_ERR_FORKED)
		return 1;
	accel_queue_destroy(f->queue);
	accel_device_close(f->device);
	if (!accel_is_cpu(id) && accel_device_open(id, &device) != ACCEL_ERR_FORKED)
		return 2;
	if (accel_device_open(accel_cpu(ACCEL_WHOLE_MACHINE), &device) ||
	    accel_queue_create(device, ACCEL_QUEUE_BLOCKING, &queue) ||
	    accel_buffer_alloc(device, 1, &buffer) ||
	    accel_queue_fill(queue, buffer, 0, 1, "x", 1) ||
	    accel_queue_read(queue, &byte, buffer, 0, 1))
		return 3;
	return byte == 'x' ? 0 : 4;
}

static void a_child_starts_afresh(void **state)
{
	assert_int_equal(test_join(test_fork(use_after_fork, *state)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		device_test(properties_are_filled_in),
		cmocka_unit_test(structs_may_be_shorter_or_longer),
		cmocka_unit_test(the_device_is_listed_and_found),
		cmocka_unit_test(no_device_is_substituted),
		device_test(opens_are_counted),
		cmocka_unit_test(anything_closes_in_any_order),
		device_test(a_child_starts_afresh),
	};

	return run_tap(tests);
}
