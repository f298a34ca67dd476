// SPDX-License-Identifier: MIT
/* How every command shows nodes. */
#include "accelctl.h"

/* Gives "reserved_bytes", "reserved_peak_bytes"..., as the metrics are named. */
static void add_counters(json_object *object, const accel_counter *counters)
{
	static const char *const names[ACCEL_NUM_COUNTERS] = { "reserved", "pinned", "combined" };
	char key[32];

	for (int kind = 0; kind < ACCEL_NUM_COUNTERS; kind++) {
		snprintf(key, sizeof(key), "%s_bytes", names[kind]);
		json_add_uint(object, key, counters[kind].used_bytes);
		snprintf(key, sizeof(key), "%s_peak_bytes", names[kind]);
		json_add_uint(object, key, counters[kind].peak_bytes);
		snprintf(key, sizeof(key), "%s_limit_bytes", names[kind]);
		json_add_uint(object, key, counters[kind].limit_bytes);
	}
}

void node_to_json(json_object *object, const accel_node_info *node)
{
	json_add_text(object, "node", node->name);
	json_add_text(object, "device", node->device);
	json_add_text(object, "slice", node->slice);
	json_add_uint(object, "id", node->id);
	json_add_uint(object, "clients", node->num_clients);
	json_add_uint(object, "refusals", node->num_refusals);
	add_counters(object, node->counters);
}

static void client_to_json(json_object *object, const accel_node_info *node,
			   const accel_client_info *client)
{
	json_add_text(object, "device", node->device);
	json_add_text(object, "slice", node->slice);
	json_add_uint(object, "id", client->id);
	json_add_uint(object, "pid", client->pid ? (uint64_t)client->pid : ACCEL_NO_LIMIT);
	json_add_uint(object, "uid", client->uid);
	json_add_text(object, "command", client->command);
	json_add_uint(object, "live_bytes", client->live_bytes);
	add_counters(object, client->counters);
}

json_object *ledger_to_json(const struct ledger *ledger)
{
	json_object *document = json_document();
	json_object *devices = json_add_array(document, "devices");
	json_object *slices = json_add_array(document, "slices");
	json_object *processes = json_add_array(document, "processes");

	for (size_t i = 0; i < ledger->num_nodes; i++) {
		const struct ledger_node *node = &ledger->nodes[i];
		json_object *object = json_add_object(*node->info.slice ? slices : devices, NULL);

		node_to_json(object, &node->info);
		json_add_uint(object, "live_bytes", node->live_bytes);
		for (size_t j = 0; j < node->num_clients; j++)
			client_to_json(json_add_object(processes, NULL), &node->info,
				       &node->clients[j]);
	}
	return document;
}

static void print_table(const accel_node_info *nodes, size_t count)
{
	static const struct column columns[] = {
		{ .title = "DEVICE" },
		{ .title = "SLICE" },
		{ .title = "CLIENTS", .right = true },
		{ .title = "RESERVED", .right = true },
		{ .title = "PEAK", .right = true },
		{ .title = "LIMIT", .right = true },
		{ .title = "PINNED", .right = true },
		{ .title = "PIN-LIMIT", .right = true },
		{ .title = "TOTAL-LIMIT", .right = true },
		{ 0 },
	};
	struct table table = table_new(columns);

	for (size_t i = 0; i < count; i++) {
		const accel_counter *counters = nodes[i].counters;

		table_cell(&table, "%s", nodes[i].device);
		table_cell(&table, "%s", nodes[i].slice);
		table_cell(&table, "%u", nodes[i].num_clients);
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_DEVICE].used_bytes));
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_DEVICE].peak_bytes));
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_DEVICE].limit_bytes));
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_PINNED].used_bytes));
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_PINNED].limit_bytes));
		table_cell(&table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_TOTAL].limit_bytes));
	}
	table_print(&table, stdout, 0);
}

int show_node(const char *node)
{
	accel_node_info info;

	if (accel_node_get_info(node, &info, sizeof(info)))
		return library_failure();
	if (json_output) {
		json_object *document = json_document();

		node_to_json(document, &info);
		json_print(stdout, document);
	} else {
		print_table(&info, 1);
	}
	return 0;
}

void print_nodes(const accel_node_info *nodes, size_t count, const char *key)
{
	json_object *document, *array;

	if (!json_output) {
		print_table(nodes, count);
		return;
	}
	document = json_document();
	array = json_add_array(document, key);
	for (size_t i = 0; i < count; i++)
		node_to_json(json_add_object(array, NULL), &nodes[i]);
	json_print(stdout, document);
}

int show_nodes(const char *device, bool slices)
{
	accel_node_info *nodes;
	size_t count, kept = 0;

	if (node_list(device, &nodes, &count))
		return library_failure();
	for (size_t i = 0; i < count; i++)
		if (slices == (*nodes[i].slice != 0))
			nodes[kept++] = nodes[i];
	print_nodes(nodes, kept, slices ? "slices" : "devices");
	free(nodes);
	return 0;
}

int show_removal(const char *node, bool force)
{
	if (accel_node_remove(node, force ? ACCEL_NODE_FORCE : 0))
		return library_failure();
	if (json_output) {
		json_object *document = json_document();

		json_add_text(document, "removed", node);
		json_print(stdout, document);
	} else {
		print_line("Removed %s.", node);
	}
	return 0;
}
