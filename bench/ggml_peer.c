// SPDX-License-Identifier: MIT
#include "ggml_peer.h"

#include <err.h>
#include <ggml-alloc.h>
#include <ggml-vulkan.h>
#include <stdio.h>
#include <stdlib.h>

static ggml_backend_t backend;

static double run_graph(void *graph)
{
	int64_t start = bench_now();

	if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
		errx(1, "ggml could not run its graph");
	return bench_now() - start;
}

static void log_nothing(enum ggml_log_level level, const char *text, void *user)
{
}

bool ggml_contestant(int32_t vulkan_index, struct contestant *out)
{
	struct ggml_context *context;
	struct ggml_cgraph *graph;
	struct ggml_tensor *value;
	char index[16];

	/* Also the only way to make it take a software device. */
	snprintf(index, sizeof(index), "%d", vulkan_index);
	setenv("GGML_VK_VISIBLE_DEVICES", index, 1);
	ggml_log_set(log_nothing, NULL);
	backend = ggml_backend_vk_init(0);
	if (!backend)
		return false;

	context = ggml_init((struct ggml_init_params){ .mem_size = 1 << 20, .no_alloc = true });
	value = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
	graph = ggml_new_graph(context);
	ggml_build_forward_expand(graph, ggml_add(context, value, value));
	ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context, backend), 0);
	*out = (struct contestant){ "ggml", run_graph, graph };
	return true;
}
