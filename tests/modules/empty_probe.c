// SPDX-License-Identifier: GPL-2.0
/* A sched_switch probe that does nothing: the least that any such tool can cost. */

#include <linux/module.h>
#include <linux/tracepoint.h>

static struct tracepoint *found;

static notrace void nothing(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int state)
{
}

static void consider(struct tracepoint *candidate, void *name)
{
	found = strcmp(candidate->name, name) ? found : candidate;
}

static int __init empty_probe_init(void)
{
	for_each_kernel_tracepoint(consider, "sched_switch");
	return found ? tracepoint_probe_register(found, nothing, NULL) : -ENODEV;
}

static void __exit empty_probe_exit(void)
{
	tracepoint_probe_unregister(found, nothing, NULL);
	tracepoint_synchronize_unregister();
}

module_init(empty_probe_init);
module_exit(empty_probe_exit);
MODULE_DESCRIPTION("An empty probe, for pmccount's benchmark");
MODULE_LICENSE("GPL");
