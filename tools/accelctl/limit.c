// SPDX-License-Identifier: MIT
#include "accelctl.h"

uint64_t limit_values[ACCEL_NUM_COUNTERS] = { ACCEL_NO_LIMIT, ACCEL_NO_LIMIT, ACCEL_NO_LIMIT };

bool limits_given(void)
{
	for (int kind = 0; kind < ACCEL_NUM_COUNTERS; kind++)
		if (option_given(&limit_values[kind]))
			return true;
	return false;
}

accel_status set_given_limits(const char *node)
{
	accel_status status = ACCEL_OK;

	for (int kind = 0; !status && kind < ACCEL_NUM_COUNTERS; kind++)
		if (option_given(&limit_values[kind]))
			status = accel_node_set_limit(node, kind, limit_values[kind]);
	return status;
}

static int limit(char **operands)
{
	char node[ACCEL_NODE_NAME_SIZE];

	if (!operands[0])
		return limits_given() ? usage_error("name the DEVICE to limit") :
					show_nodes(NULL, false);
	if (node_resolve(operands[0], node) || set_given_limits(node))
		return library_failure();
	return show_node(node);
}

const struct command limit_command = {
	.name = "limit",
	.operands = "[DEVICE]",
	.summary = "Show or set the limits of a whole device",
	.details = "They bind all its processes together, in slices or not. A limit below present\n"
		   "use refuses only new growth.",
	.options = (const struct cli_option[]){ LIMIT_OPTIONS, JSON_OPTION, { 0 } },
	.max_operands = 1,
	.run = limit,
};
