// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The ledger. A charge walks client, slice and device under the device's lock,
 * so it is atomic over the levels and costs the same however many clients exist.
 *
 * No sum can wrap: used + pending grows only in kaccel_reserve(), where it must
 * stay within a 64-bit limit.
 */
#include <linux/capability.h>
#include <linux/nospec.h>

#include "internal.h"
#include "trace.h"

void kaccel_account_init(struct kaccel_account *account, u32 level, const char *name,
			 struct kaccel_account *parent)
{
	int kind;

	account->parent = parent;
	account->name = name;
	account->level = level;
	for (kind = 0; kind < KACCEL_MEM_KINDS; kind++)
		account->mem[kind].max = KACCEL_NO_LIMIT;
	INIT_LIST_HEAD(&account->windows);
}

/* How much must go before @bytes fit under @counter's limit. */
u64 kaccel_shortfall(const struct kaccel_counter *counter, u64 bytes)
{
	u64 held = counter->used + counter->pending;

	if (bytes > counter->max)
		return U64_MAX;
	return held > counter->max - bytes ? held - (counter->max - bytes) : 0;
}

static bool refuses(struct kaccel_account *account, u32 kind, u64 bytes,
		    struct kaccel_refusal *refusal)
{
	const struct kaccel_counter *counter = &account->mem[kind];

	if (!kaccel_shortfall(counter, bytes))
		return false;

	account->refusals++;
	*refusal = (struct kaccel_refusal){
		.level = account->level,
		.kind = kind,
		.max = counter->max,
		.used = counter->used + counter->pending,
		.clients = account->clients,
	};
	strscpy(refusal->name, account->name, sizeof(refusal->name));
	return true;
}

/* The differences are modulo 2^64. */
static void counter_add(struct kaccel_counter *counter, u64 used, u64 pending)
{
	counter->used += used;
	counter->pending += pending;
	counter->peak = max(counter->peak, counter->used);
}

static void ledger_add(struct kaccel_client *client, u32 kind, u64 used, u64 pending)
{
	struct kaccel_account *account;

	lockdep_assert_held(&client->node->device->lock);

	for (account = &client->account; account; account = account->parent) {
		counter_add(&account->mem[kind], used, pending);
		counter_add(&account->mem[KACCEL_MEM_TOTAL], used, pending);
		kaccel_windows_note(account);
	}
}

int kaccel_reserve(struct kaccel_client *client, u32 kind, u64 bytes,
		   struct kaccel_refusal *refusal)
{
	struct kaccel_account *account;

	for (account = &client->account; account; account = account->parent) {
		if (refuses(account, kind, bytes, refusal) ||
		    refuses(account, KACCEL_MEM_TOTAL, bytes, refusal)) {
			trace_kaccel_refuse(client, kind, bytes);
			return -EDQUOT;
		}
	}
	ledger_add(client, kind, 0, bytes);
	trace_kaccel_reserve(client, kind, bytes);
	return 0;
}

void kaccel_commit(struct kaccel_client *client, u32 kind, u64 bytes)
{
	ledger_add(client, kind, bytes, -bytes);
	trace_kaccel_commit(client, kind, bytes);
}

void kaccel_cancel(struct kaccel_client *client, u32 kind, u64 bytes)
{
	ledger_add(client, kind, 0, -bytes);
	trace_kaccel_cancel(client, kind, bytes);
	kaccel_pressure_event(client->node->device);
}

void kaccel_release(struct kaccel_client *client, u32 kind, u64 bytes)
{
	struct kaccel_device *device = client->node->device;

	ledger_add(client, kind, -bytes, 0);
	trace_kaccel_release(client, kind, bytes);
	if (kind == KACCEL_MEM_DEVICE)
		device->released += bytes;
	kaccel_pressure_event(device);
}

void kaccel_publish_limit(struct kaccel_client *client)
{
	const struct kaccel_account *account;
	u64 limit = KACCEL_NO_LIMIT;

	lockdep_assert_held(&client->node->device->lock);

	for (account = &client->account; account; account = account->parent) {
		limit = min(limit, account->mem[KACCEL_MEM_DEVICE].max);
		limit = min(limit, account->mem[KACCEL_MEM_TOTAL].max);
	}
	WRITE_ONCE(client->page->limit, limit);
}

int kaccel_ioctl_reserve(struct kaccel_call *call)
{
	struct kaccel_reserve *arg = &call->arg.reserve;
	struct kaccel_client *client;
	int err;

	if (!arg->bytes || arg->flags & ~KACCEL_RESERVE_COMMIT || arg->pad)
		return -EINVAL;

	client = kaccel_client_lock(kaccel_call_file(call));
	if (IS_ERR(client))
		return PTR_ERR(client);
	err = kaccel_reserve(client, KACCEL_MEM_DEVICE, arg->bytes, &arg->refusal);
	if (!err && arg->flags & KACCEL_RESERVE_COMMIT)
		kaccel_commit(client, KACCEL_MEM_DEVICE, arg->bytes);
	kaccel_client_unlock(client);

	return err ? kaccel_reply(call) ?: err : 0;
}

static int settle(struct kaccel_call *call, bool from_pending,
		  void (*move)(struct kaccel_client *client, u32 kind, u64 bytes))
{
	const struct kaccel_amount *arg = &call->arg.amount;
	const struct kaccel_counter *counter;
	struct kaccel_client *client;
	int err = 0;

	if (!arg->bytes || arg->flags || arg->pad)
		return -EINVAL;

	client = kaccel_client_lock(kaccel_call_file(call));
	if (IS_ERR(client))
		return PTR_ERR(client);
	counter = &client->account.mem[KACCEL_MEM_DEVICE];
	if (arg->bytes > (from_pending ? counter->pending : counter->used))
		err = -ERANGE;
	else
		move(client, KACCEL_MEM_DEVICE, arg->bytes);
	kaccel_client_unlock(client);
	return err;
}

int kaccel_ioctl_commit(struct kaccel_call *call)
{
	return settle(call, true, kaccel_commit);
}

int kaccel_ioctl_cancel(struct kaccel_call *call)
{
	return settle(call, true, kaccel_cancel);
}

int kaccel_ioctl_release(struct kaccel_call *call)
{
	return settle(call, false, kaccel_release);
}

static int set_client_limit(struct kaccel_file *kfile, const struct kaccel_limit *arg)
{
	struct kaccel_client *client = kaccel_client_lock(kfile);

	if (IS_ERR(client))
		return PTR_ERR(client);
	client->account.mem[arg->kind].max = arg->max;
	kaccel_publish_limit(client);
	kaccel_pressure_event(client->node->device);
	kaccel_client_unlock(client);
	return 0;
}

static int set_node_limit(struct kaccel_node *node, const struct kaccel_limit *arg)
{
	struct kaccel_member *member;
	struct kaccel_node *target;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;

	err = kaccel_node_lock(node);
	if (err)
		return err;
	target = kaccel_node_resolve(node, arg->level, arg->id);
	if (!IS_ERR(target)) {
		target->account.mem[arg->kind].max = arg->max;
		list_for_each_entry(member, &target->members, link)
			kaccel_publish_limit(member->client);
		kaccel_pressure_event(node->device);
	}
	mutex_unlock(&node->device->lock);
	return PTR_ERR_OR_ZERO(target);
}

int kaccel_ioctl_set_limit(struct kaccel_call *call)
{
	struct kaccel_file *kfile = kaccel_call_file(call);
	struct kaccel_limit *arg = &call->arg.limit;

	if (arg->kind >= KACCEL_MEM_KINDS)
		return -EINVAL;
	arg->kind = array_index_nospec(arg->kind, KACCEL_MEM_KINDS);

	if (arg->level == KACCEL_LEVEL_CLIENT)
		return arg->id ? -EINVAL : set_client_limit(kfile, arg);
	return set_node_limit(kfile->node, arg);
}
