// SPDX-License-Identifier: GPL-2.0
/*
 * Makes a folder behave like one whose file server has gone: looking a new name up in it blocks.
 *
 *   echo -n /tmp/folder >/sys/module/hang/parameters/folder
 *
 * That lasts until the writer gets a signal. Meanwhile the parameter `hanging` is Y.
 */

#include <linux/fs.h>
#include <linux/module.h>
#include <linux/namei.h>
#include <linux/sched/signal.h>

static bool hanging;
module_param(hanging, bool, 0444);

static int hang(const char *name, const struct kernel_param *parameter)
{
	struct path path;
	int error = kern_path(name, LOOKUP_DIRECTORY, &path);

	if (error)
		return error;
	inode_lock(d_inode(path.dentry));
	/* The module's parameters share a mutex, which would keep `hanging` from being read. */
	kernel_param_unlock(THIS_MODULE);
	WRITE_ONCE(hanging, true);
	while (!signal_pending(current))
		schedule_timeout_interruptible(HZ);
	WRITE_ONCE(hanging, false);
	inode_unlock(d_inode(path.dentry));
	kernel_param_lock(THIS_MODULE);
	path_put(&path);
	return 0;
}

static const struct kernel_param_ops operations = { .set = hang };
module_param_cb(folder, &operations, NULL, 0200);

MODULE_DESCRIPTION("Hangs a folder, for pmccount's tests");
MODULE_LICENSE("GPL");
