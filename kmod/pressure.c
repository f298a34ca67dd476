// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Memory pressure between clients.
 *
 * A slice or device sends notices in rounds. A requester needs a round that
 * starts after it asked, since memory may have gone idle after an earlier one;
 * all who ask within one interval share the next.
 */
#include <linux/hrtimer.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>

#include "internal.h"
#include "trace.h"

struct request {
	struct kaccel_client *client;
	struct kaccel_reclaim *arg;
	u64 released; /* the device's count when the request was made */
	struct kaccel_node *node; /* whose round it needs */
	u64 round;
};

/* Something has happened that may end a reclaim. */
void kaccel_pressure_event(struct kaccel_device *device)
{
	lockdep_assert_held(&device->lock);

	WRITE_ONCE(device->events, device->events + 1);
	if (wq_has_sleeper(&device->reclaim_wq))
		wake_up_all(&device->reclaim_wq);
}

static void member_owes(struct kaccel_member *member, u64 seq)
{
	member->node->unanswered += !!seq - !!member->owed;
	member->owed = seq;
}

void kaccel_pressure_answer(struct kaccel_client *client, u64 seq)
{
	u32 i;

	if (seq > client->answered) {
		client->answered = seq;
		client->asked_at = ktime_get();
	}
	for (i = 0; i < client->nr_members; i++) {
		if (client->members[i].owed <= seq)
			member_owes(&client->members[i], 0);
	}
	kaccel_pressure_event(client->node->device);
}

static void notify(struct kaccel_member *member, u64 bytes, ktime_t now)
{
	struct kaccel_client *client = member->client;

	if (client->answered == client->notice) {
		client->asked_at = now;
		client->notice_bytes = 0;
	}
	client->notice_bytes = max(client->notice_bytes, bytes);
	client->notice++;
	WRITE_ONCE(client->page->pressure_bytes, client->notice_bytes);
	/* Pairs with the client's acquire, so that it sees the bytes of this notice. */
	smp_store_release(&client->page->pressure_seq, client->notice);
	wake_up_poll(client->wq, EPOLLIN | EPOLLRDNORM);

	if (ktime_sub(now, client->asked_at) < KACCEL_PRESSURE_PATIENCE_NS)
		member_owes(member, client->notice);
	else
		member_owes(member, 0);
}

/* The only walk over clients on the allocation path. */
static void start_round(struct kaccel_node *node, struct kaccel_client *requester, ktime_t now)
{
	struct kaccel_member *member;

	list_for_each_entry(member, &node->members, link) {
		struct kaccel_client *client = member->client;

		if (client != requester && client->account.mem[KACCEL_MEM_DEVICE].used)
			notify(member, node->wanted, now);
		else
			member_owes(member, 0);
	}
	trace_kaccel_pressure(node);
	node->rounds++;
	node->next_round = ktime_add_ns(now, KACCEL_PRESSURE_INTERVAL_NS);
	node->wanted = 0;
	kaccel_pressure_event(node->device);
}

/* The most that other clients under @account could give back. */
static u64 held_by_peers(const struct kaccel_account *account, const struct kaccel_client *client)
{
	const struct kaccel_counter *all = &account->mem[KACCEL_MEM_DEVICE];
	const struct kaccel_counter *own = &client->account.mem[KACCEL_MEM_DEVICE];

	return all->used + all->pending - own->used - own->pending;
}

static u64 shortfall(const struct kaccel_account *account, const struct kaccel_reclaim *arg)
{
	/* Peers give back only device memory, which makes no room under a pin limit. */
	if (arg->kind == KACCEL_MEM_PINNED &&
	    kaccel_shortfall(&account->mem[KACCEL_MEM_PINNED], arg->bytes))
		return U64_MAX;
	return max(arg->kind == KACCEL_MEM_DEVICE ?
			   kaccel_shortfall(&account->mem[KACCEL_MEM_DEVICE], arg->bytes) :
			   0,
		   kaccel_shortfall(&account->mem[KACCEL_MEM_TOTAL], arg->bytes));
}

/* Returns a KACCEL_RECLAIM_* result, or 0 with whom to ask and for how much. */
static u32 assess(const struct request *request, struct kaccel_node **node, u64 *wanted)
{
	struct kaccel_client *client = request->client;
	struct kaccel_device *device = client->node->device;
	u32 i;

	if (request->arg->flags & KACCEL_RECLAIM_DRIVER) {
		if (device->released - request->released >= request->arg->bytes)
			return KACCEL_RECLAIM_ROOM;
		*node = &device->node;
		*wanted = request->arg->bytes;
		return held_by_peers(&device->node.account, client) ? 0 : KACCEL_RECLAIM_DONE;
	}

	if (shortfall(&client->account, request->arg))
		return KACCEL_RECLAIM_DONE;
	*wanted = 0;
	for (i = 0; i < client->nr_members; i++) {
		struct kaccel_node *level = client->members[i].node;
		u64 missing = shortfall(&level->account, request->arg);

		if (missing > held_by_peers(&level->account, client))
			return KACCEL_RECLAIM_DONE;
		if (missing) {
			*node = level;
			*wanted = max(*wanted, missing);
		}
	}
	return *wanted ? 0 : KACCEL_RECLAIM_ROOM;
}

/* Returns a result, or 0 and when to look again if nothing happens before. */
static u32 advance(struct request *request, ktime_t now, ktime_t *again)
{
	struct kaccel_node *node = NULL;
	u64 wanted;
	u32 result;

	result = assess(request, &node, &wanted);
	if (result)
		return result;

	if (request->node != node) {
		request->node = node;
		request->round = node->rounds + 1;
		node->wanted = max(node->wanted, wanted);
	}
	if (node->rounds < request->round) {
		if (ktime_before(now, node->next_round)) {
			*again = min(*again, node->next_round);
			return 0;
		}
		start_round(node, request->client, now);
	}
	return node->unanswered ? 0 : KACCEL_RECLAIM_DONE;
}

static int reclaim(struct kaccel_file *kfile, struct kaccel_reclaim *arg, ktime_t deadline)
{
	struct kaccel_device *device = kfile->node->device;
	struct request request = { .arg = arg };

	for (;;) {
		struct kaccel_client *client = kaccel_client_lock(kfile);
		ktime_t now = ktime_get(), again = deadline;
		unsigned long events;

		if (IS_ERR(client))
			return PTR_ERR(client);
		if (!request.client) {
			request.client = client;
			request.released = device->released;
		}
		arg->result = advance(&request, now, &again);
		events = device->events;
		kaccel_client_unlock(client);

		if (arg->result)
			return 0;
		if (!ktime_before(now, deadline))
			return -ETIMEDOUT;
		wait_event_interruptible_hrtimeout(device->reclaim_wq,
						   READ_ONCE(device->events) != events,
						   ktime_sub(again, now));
		if (signal_pending(current))
			return -ERESTARTSYS;
	}
}

int kaccel_ioctl_reclaim(struct kaccel_call *call)
{
	struct kaccel_reclaim *arg = &call->arg.reclaim;
	ktime_t patience = ktime_add_ns(ktime_get(), KACCEL_PRESSURE_PATIENCE_NS);

	if (!arg->bytes || arg->deadline_ns < 0 || arg->kind > KACCEL_MEM_PINNED ||
	    arg->flags & ~KACCEL_RECLAIM_DRIVER || arg->pad)
		return -EINVAL;

	return reclaim(kaccel_call_file(call), arg, min(kaccel_deadline(arg->deadline_ns), patience)) ?:
		       kaccel_reply(call);
}

int kaccel_ioctl_pressure_ack(struct kaccel_call *call)
{
	struct kaccel_client *client = kaccel_client_lock(kaccel_call_file(call));
	int err = 0;

	if (IS_ERR(client))
		return PTR_ERR(client);
	if (call->arg.ack.seq > client->notice)
		err = -EINVAL;
	else
		kaccel_pressure_answer(client, call->arg.ack.seq);
	kaccel_client_unlock(client);
	return err;
}
