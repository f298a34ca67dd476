// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The life of devices and slices, and of their character devices. */
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "internal.h"

#define NR_MINORS (MINORMASK + 1)

/* The registry: serialises adding and removing nodes, and guards the next three. */
static DEFINE_MUTEX(registry_lock);
static LIST_HEAD(devices);
static unsigned int nr_registered;
/* Never reused: a container's device cgroup may still allow an old number. */
static unsigned int last_minor;

static DEFINE_XARRAY(minors);
static int major;

static char *node_devnode(KACCEL_DEVNODE_CONST struct device *dev, umode_t *mode)
{
	if (mode)
		*mode = MINOR(dev->devt) ? 0660 : 0600;
	return kasprintf(GFP_KERNEL, "kaccel/%s", dev_name(dev));
}

static struct class kaccel_class = {
	.name = "kaccel",
	.devnode = node_devnode,
};

static void node_release(struct device *dev)
{
	struct kaccel_node *node = container_of(dev, struct kaccel_node, dev);
	struct kaccel_device *device = node->device;

	if (kaccel_is_slice(node)) {
		kfree(node);
		put_device(&device->node.dev);
	} else {
		mutex_destroy(&device->lock);
		kfree(device);
	}
}

/* From here on, put_device() frees the node. */
static void node_init(struct kaccel_node *node, struct kaccel_device *device, const char *name,
		      struct device *parent)
{
	node->device = device;
	node->id = kaccel_new_id();
	strscpy(node->name, name, sizeof(node->name));
	init_waitqueue_head(&node->removal_wq);
	INIT_LIST_HEAD(&node->link);
	INIT_LIST_HEAD(&node->members);
	INIT_LIST_HEAD(&node->fences);

	if (kaccel_is_slice(node)) {
		get_device(&device->node.dev);
		kaccel_account_init(&node->account, KACCEL_LEVEL_SLICE, node->name,
				    &device->node.account);
	} else {
		kaccel_account_init(&node->account, KACCEL_LEVEL_DEVICE, node->name, NULL);
	}

	device_initialize(&node->dev);
	device_set_pm_not_required(&node->dev);
	node->dev.class = &kaccel_class;
	node->dev.parent = parent;
	node->dev.groups = kaccel_node_groups;
	node->dev.release = node_release;
}

static int node_publish(struct kaccel_node *node)
{
	unsigned int minor;
	int err;

	lockdep_assert_held(&registry_lock);

	if (last_minor == NR_MINORS - 1)
		return -ENOSPC;
	minor = ++last_minor;
	node->dev.devt = MKDEV(major, minor);

	if (kaccel_is_slice(node))
		err = dev_set_name(&node->dev, "%s.%s", node->device->node.name, node->name);
	else
		err = dev_set_name(&node->dev, "%s", node->name);
	if (err)
		return err;

	/* An open waits for the registry, so it never sees a node that then fails to appear. */
	err = xa_insert(&minors, minor, node, GFP_KERNEL);
	if (err)
		return err;
	err = device_add(&node->dev);
	if (err)
		xa_erase(&minors, minor);
	return err;
}

static void node_unpublish(struct kaccel_node *node)
{
	lockdep_assert_held(&registry_lock);

	xa_erase(&minors, MINOR(node->dev.devt));
	device_unregister(&node->dev);
}

static bool node_in_use(struct kaccel_node *node)
{
	const struct kaccel_counter *pinned = &node->account.mem[KACCEL_MEM_PINNED];

	if (!kaccel_is_slice(node) && node->device->nr_slices)
		return true;
	return node->account.clients || pinned->used || pinned->pending ||
	       kaccel_fences_working(node);
}

/* Makes every later call fail, and wakes whoever sleeps. */
static void node_shut(struct kaccel_node *node)
{
	struct kaccel_member *member, *next;

	lockdep_assert_held(&node->device->lock);

	WRITE_ONCE(node->removed, true);
	list_for_each_entry_safe(member, next, &node->members, link)
		kaccel_client_end(member->client);
	kaccel_fences_remove(node);
	wake_up_all(&node->removal_wq);
}

static int node_remove(struct kaccel_node *node, bool force)
{
	struct kaccel_device *device = node->device;
	struct kaccel_node *victim, *next;
	LIST_HEAD(victims);

	lockdep_assert_held(&registry_lock);

	mutex_lock(&device->lock);
	if (!force && node_in_use(node)) {
		mutex_unlock(&device->lock);
		return -EBUSY;
	}
	if (kaccel_is_slice(node)) {
		device->nr_slices--;
	} else {
		list_splice_init(&device->slices, &victims);
		device->nr_slices = 0;
		nr_registered -= device->info.type == KACCEL_DEVICE_UUID;
	}
	list_move_tail(&node->link, &victims);
	list_for_each_entry(victim, &victims, link)
		node_shut(victim);
	mutex_unlock(&device->lock);

	/* This waits for sysfs readers, which take the device's lock. */
	list_for_each_entry_safe(victim, next, &victims, link)
		node_unpublish(victim);
	return 0;
}

static struct kaccel_node *find_name(struct list_head *list, const char *name)
{
	struct kaccel_node *node;

	list_for_each_entry(node, list, link) {
		if (!strcmp(node->name, name))
			return node;
	}
	return NULL;
}

static struct kaccel_node *find_slice(struct kaccel_device *device, u64 id)
{
	struct kaccel_node *slice;

	list_for_each_entry(slice, &device->slices, link) {
		if (slice->id == id)
			return slice;
	}
	return NULL;
}

/* Returns a reference, or NULL. */
struct kaccel_node *kaccel_node_by_minor(unsigned int minor)
{
	struct kaccel_node *node;

	mutex_lock(&registry_lock);
	node = xa_load(&minors, minor);
	if (node)
		get_device(&node->dev);
	mutex_unlock(&registry_lock);
	return node;
}

/* Takes the device's lock, unless the node has been removed. */
int kaccel_node_lock(struct kaccel_node *node)
{
	mutex_lock(&node->device->lock);
	if (!node->removed)
		return 0;
	mutex_unlock(&node->device->lock);
	return -ENODEV;
}

/* The slice or device that a holder of @from names, if it may see that one. */
struct kaccel_node *kaccel_node_resolve(struct kaccel_node *from, u32 level, u64 id)
{
	lockdep_assert_held(&from->device->lock);

	if (level == KACCEL_LEVEL_DEVICE && !id)
		return kaccel_is_slice(from) ? ERR_PTR(-EPERM) : from;
	if (level != KACCEL_LEVEL_SLICE)
		return ERR_PTR(-EINVAL);
	if (kaccel_is_slice(from))
		return !id || id == from->id ? from : ERR_PTR(-EPERM);
	return find_slice(from->device, id) ?: ERR_PTR(-ENOENT);
}

static int device_insert(struct kaccel_device *device)
{
	bool registered = device->info.type == KACCEL_DEVICE_UUID;
	int err;

	if (find_name(&devices, device->node.name))
		return -EEXIST;
	if (registered && nr_registered == KACCEL_MAX_REGISTERED)
		return -ENOSPC;
	err = node_publish(&device->node);
	if (err)
		return err;

	nr_registered += registered;
	list_add_tail(&device->node.link, &devices);
	return 0;
}

int kaccel_device_add(const struct kaccel_node_info *info, struct device *parent)
{
	struct kaccel_device *device;
	int err;

	device = kzalloc(sizeof(*device), GFP_KERNEL_ACCOUNT);
	if (!device)
		return -ENOMEM;
	mutex_init(&device->lock);
	INIT_LIST_HEAD(&device->slices);
	init_waitqueue_head(&device->reclaim_wq);
	node_init(&device->node, device, info->device_name, parent);
	device->info = *info;
	device->info.device_id = device->node.id;

	mutex_lock(&registry_lock);
	err = device_insert(device);
	mutex_unlock(&registry_lock);
	if (err)
		put_device(&device->node.dev);
	return err;
}

int kaccel_device_remove(const char *name, bool force)
{
	struct kaccel_node *node;
	int err;

	mutex_lock(&registry_lock);
	node = find_name(&devices, name);
	err = node ? node_remove(node, force) : -ENOENT;
	mutex_unlock(&registry_lock);
	return err;
}

static bool slice_name_valid(const char *name)
{
	size_t len = strnlen(name, KACCEL_NAME_SIZE);

	if (!len || len == KACCEL_NAME_SIZE || memchr_inv(name + len, 0, KACCEL_NAME_SIZE - len))
		return false;
	/* Not isalnum(), which takes Latin-1 letters too. */
	return name[0] != '_' && name[0] != '-' &&
	       strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-") ==
		       len;
}

static int slice_insert(struct kaccel_node *slice)
{
	struct kaccel_device *device = slice->device;
	int err;

	/* Removal holds the registry too, so this cannot change before the end. */
	if (device->node.removed)
		return -ENODEV;
	if (find_name(&device->slices, slice->name))
		return -EEXIST;
	if (device->nr_slices == KACCEL_MAX_SLICES)
		return -ENOSPC;
	err = node_publish(slice);
	if (err)
		return err;

	mutex_lock(&device->lock);
	device->nr_slices++;
	list_add_tail(&slice->link, &device->slices);
	mutex_unlock(&device->lock);
	return 0;
}

int kaccel_ioctl_slice_create(struct kaccel_call *call)
{
	struct kaccel_slice_create *arg = &call->arg.slice_create;
	struct kaccel_node *node = kaccel_call_file(call)->node;
	struct kaccel_node *slice;
	int kind, err;

	if (kaccel_is_slice(node) || !capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (arg->flags || arg->pad || !slice_name_valid(arg->name))
		return -EINVAL;

	slice = kzalloc(sizeof(*slice), GFP_KERNEL_ACCOUNT);
	if (!slice)
		return -ENOMEM;
	node_init(slice, node->device, arg->name, &node->dev);
	for (kind = 0; kind < KACCEL_MEM_KINDS; kind++)
		slice->account.mem[kind].max = arg->max[kind];

	/* Reply first: a slice that others can open cannot be taken back. */
	arg->id = slice->id;
	err = kaccel_reply(call);
	if (!err) {
		mutex_lock(&registry_lock);
		err = slice_insert(slice);
		mutex_unlock(&registry_lock);
	}
	if (err)
		put_device(&slice->dev);
	return err;
}

int kaccel_ioctl_slice_destroy(struct kaccel_call *call)
{
	const struct kaccel_slice_destroy *arg = &call->arg.slice_destroy;
	struct kaccel_node *node = kaccel_call_file(call)->node;
	struct kaccel_node *slice;
	int err;

	if (kaccel_is_slice(node) || !capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (arg->flags & ~KACCEL_REMOVE_FORCE || arg->pad)
		return -EINVAL;

	mutex_lock(&registry_lock);
	slice = find_slice(node->device, arg->id);
	if (slice)
		err = node_remove(slice, arg->flags & KACCEL_REMOVE_FORCE);
	else
		err = node->removed ? -ENODEV : -ENOENT;
	mutex_unlock(&registry_lock);
	return err;
}

int __init kaccel_nodes_init(const struct file_operations *fops)
{
	struct device *control;
	int err;

	major = __register_chrdev(0, 0, NR_MINORS, "kaccel", fops);
	if (major < 0)
		return major;
	err = class_register(&kaccel_class);
	if (err)
		goto unregister_chrdev;
	control = device_create(&kaccel_class, NULL, MKDEV(major, 0), NULL, "control");
	if (IS_ERR(control)) {
		err = PTR_ERR(control);
		goto unregister_class;
	}
	return 0;

unregister_class:
	class_unregister(&kaccel_class);
unregister_chrdev:
	__unregister_chrdev(major, 0, NR_MINORS, "kaccel");
	return err;
}

void kaccel_nodes_exit(void)
{
	struct kaccel_node *node, *next;

	mutex_lock(&registry_lock);
	list_for_each_entry_safe(node, next, &devices, link)
		node_remove(node, true);
	mutex_unlock(&registry_lock);

	device_destroy(&kaccel_class, MKDEV(major, 0));
	class_unregister(&kaccel_class);
	__unregister_chrdev(major, 0, NR_MINORS, "kaccel");
}
