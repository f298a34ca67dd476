/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM kaccel

#if !defined(KACCEL_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define KACCEL_TRACE_H

#include <linux/tracepoint.h>

#include "internal.h"

/* clang-format off */
DECLARE_EVENT_CLASS(kaccel_client,
	TP_PROTO(const struct kaccel_client *client),
	TP_ARGS(client),
	TP_STRUCT__entry(
		__field(u64, node)
		__field(u64, client)
	),
	TP_fast_assign(
		__entry->node = client->node->id;
		__entry->client = client->id;
	),
	TP_printk("node=%llu client=%llu", __entry->node, __entry->client)
);

DEFINE_EVENT(kaccel_client, kaccel_attach,
	TP_PROTO(const struct kaccel_client *client),
	TP_ARGS(client)
);

DEFINE_EVENT(kaccel_client, kaccel_end,
	TP_PROTO(const struct kaccel_client *client),
	TP_ARGS(client)
);

DECLARE_EVENT_CLASS(kaccel_charge,
	TP_PROTO(const struct kaccel_client *client, u32 kind, u64 bytes),
	TP_ARGS(client, kind, bytes),
	TP_STRUCT__entry(
		__field(u64, node)
		__field(u64, client)
		__field(u64, bytes)
		__field(u64, used)
		__field(u32, kind)
	),
	TP_fast_assign(
		__entry->node = client->node->id;
		__entry->client = client->id;
		__entry->bytes = bytes;
		__entry->used = client->node->account.mem[kind].used;
		__entry->kind = kind;
	),
	TP_printk("node=%llu client=%llu kind=%s bytes=%llu node_used=%llu",
		  __entry->node, __entry->client,
		  __print_symbolic(__entry->kind, { KACCEL_MEM_DEVICE, "memory" },
				   { KACCEL_MEM_PINNED, "pinned" }),
		  __entry->bytes, __entry->used)
);

#define KACCEL_CHARGE_EVENT(name)							\
	DEFINE_EVENT(kaccel_charge, name,						\
		TP_PROTO(const struct kaccel_client *client, u32 kind, u64 bytes),	\
		TP_ARGS(client, kind, bytes))

KACCEL_CHARGE_EVENT(kaccel_reserve);
KACCEL_CHARGE_EVENT(kaccel_refuse);
KACCEL_CHARGE_EVENT(kaccel_commit);
KACCEL_CHARGE_EVENT(kaccel_cancel);
KACCEL_CHARGE_EVENT(kaccel_release);

TRACE_EVENT(kaccel_pressure,
	TP_PROTO(const struct kaccel_node *node),
	TP_ARGS(node),
	TP_STRUCT__entry(
		__field(u64, node)
		__field(u64, bytes)
		__field(u32, unanswered)
	),
	TP_fast_assign(
		__entry->node = node->id;
		__entry->bytes = node->wanted;
		__entry->unanswered = node->unanswered;
	),
	TP_printk("node=%llu bytes=%llu unanswered=%u", __entry->node, __entry->bytes,
		  __entry->unanswered)
);

DECLARE_EVENT_CLASS(kaccel_fence,
	TP_PROTO(u64 fence, u64 value, u32 error),
	TP_ARGS(fence, value, error),
	TP_STRUCT__entry(
		__field(u64, fence)
		__field(u64, value)
		__field(u32, error)
	),
	TP_fast_assign(
		__entry->fence = fence;
		__entry->value = value;
		__entry->error = error;
	),
	TP_printk("fence=%llu value=%llu error=%u", __entry->fence, __entry->value, __entry->error)
);

DEFINE_EVENT(kaccel_fence, kaccel_fence_wake,
	TP_PROTO(u64 fence, u64 value, u32 error),
	TP_ARGS(fence, value, error)
);

DEFINE_EVENT(kaccel_fence, kaccel_fence_fail,
	TP_PROTO(u64 fence, u64 value, u32 error),
	TP_ARGS(fence, value, error)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
