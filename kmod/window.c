// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Peak windows.
 *
 * An account's windows stand in the order in which they started, and each keeps
 * only the peak from its own start to the start of the next. So a charge updates
 * one window however many there are, and a read takes the highest from its own
 * window to the newest.
 */
#include <linux/anon_inodes.h>
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "internal.h"

/* The device's lock guards all but @node. */
struct kaccel_window {
	struct kaccel_node *node;
	struct list_head link;
	u64 span[KACCEL_MEM_KINDS];
	u64 unread[KACCEL_MEM_KINDS]; /* a peak whose reset could not be reported */
};

static void raise_peaks(u64 *peaks, const u64 *to)
{
	int kind;

	for (kind = 0; kind < KACCEL_MEM_KINDS; kind++)
		peaks[kind] = max(peaks[kind], to[kind]);
}

void kaccel_windows_note(struct kaccel_account *account)
{
	struct kaccel_window *newest;
	int kind;

	if (list_empty(&account->windows))
		return;
	newest = list_last_entry(&account->windows, struct kaccel_window, link);
	for (kind = 0; kind < KACCEL_MEM_KINDS; kind++)
		newest->span[kind] = max(newest->span[kind], account->mem[kind].used);
}

static void window_start(struct kaccel_window *window)
{
	struct kaccel_account *account = &window->node->account;

	lockdep_assert_held(&window->node->device->lock);

	memset(window->span, 0, sizeof(window->span));
	memset(window->unread, 0, sizeof(window->unread));
	list_add_tail(&window->link, &account->windows);
	account->nr_windows++;
	kaccel_windows_note(account);
}

static void window_stop(struct kaccel_window *window)
{
	struct kaccel_account *account = &window->node->account;

	lockdep_assert_held(&window->node->device->lock);

	if (!list_is_first(&window->link, &account->windows))
		raise_peaks(list_prev_entry(window, link)->span, window->span);
	list_del(&window->link);
	account->nr_windows--;
}

static void window_free(struct kaccel_window *window)
{
	struct kaccel_node *node = window->node;

	mutex_lock(&node->device->lock);
	window_stop(window);
	mutex_unlock(&node->device->lock);
	put_device(&node->dev);
	kfree(window);
}

static int window_identify(struct kaccel_call *call)
{
	return kaccel_identify(call, KACCEL_FILE_WINDOW, 0, 0);
}

static int window_read(struct kaccel_call *call)
{
	struct kaccel_window *window = call->file->private_data, *later = window;
	struct kaccel_window_read *arg = &call->arg.window_read;
	struct kaccel_node *node = window->node;
	int kind, err;

	if (arg->flags & ~KACCEL_WINDOW_RESET || arg->pad)
		return -EINVAL;

	err = kaccel_node_lock(node);
	if (err)
		return err;
	for (kind = 0; kind < KACCEL_MEM_KINDS; kind++) {
		arg->used[kind] = node->account.mem[kind].used;
		arg->peak[kind] = window->unread[kind];
	}
	list_for_each_entry_from(later, &node->account.windows, link)
		raise_peaks(arg->peak, later->span);
	if (arg->flags & KACCEL_WINDOW_RESET) {
		window_stop(window);
		window_start(window);
	}
	mutex_unlock(&node->device->lock);

	err = kaccel_reply(call);
	if (err && arg->flags & KACCEL_WINDOW_RESET) {
		mutex_lock(&node->device->lock);
		raise_peaks(window->unread, arg->peak);
		mutex_unlock(&node->device->lock);
	}
	return err;
}

static const struct kaccel_ioctl window_ioctls[] = {
	{ KACCEL_IOC_WINDOW_READ, window_read },
	{ KACCEL_IOC_IDENTIFY, window_identify },
	{},
};

static long window_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	return kaccel_dispatch(window_ioctls, file, cmd, arg);
}

static int window_release(struct inode *inode, struct file *file)
{
	window_free(file->private_data);
	return 0;
}

static const struct file_operations window_fops = {
	.owner = THIS_MODULE,
	.release = window_release,
	.unlocked_ioctl = window_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static int window_attach(struct kaccel_window *window, struct kaccel_node *node,
			 const struct kaccel_window_create *arg)
{
	/* So that a tenant cannot use up the windows and blind its operator. */
	bool root = ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
	struct kaccel_node *target;
	int err;

	err = kaccel_node_lock(node);
	if (err)
		return err;
	target = kaccel_node_resolve(node, arg->level, arg->id);
	if (IS_ERR(target)) {
		err = PTR_ERR(target);
	} else if (target->account.nr_windows >= KACCEL_MAX_WINDOWS && !root) {
		err = -ENOSPC;
	} else {
		get_device(&target->dev);
		window->node = target;
		window_start(window);
	}
	mutex_unlock(&node->device->lock);
	return err;
}

int kaccel_ioctl_window_create(struct kaccel_call *call)
{
	const struct kaccel_window_create *arg = &call->arg.window_create;
	struct kaccel_window *window;
	int err, fd;

	if (arg->flags)
		return -EINVAL;

	window = kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	if (!window)
		return -ENOMEM;
	err = window_attach(window, kaccel_call_file(call)->node, arg);
	if (err) {
		kfree(window);
		return err;
	}

	fd = anon_inode_getfd("[kaccel-window]", &window_fops, window, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		window_free(window);
	return fd;
}
