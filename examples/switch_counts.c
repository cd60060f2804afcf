// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a task's user-mode instructions at each of its context switches.
 *
 *   insmod switch_counts.ko comm=gzip
 *   cat /sys/module/switch_counts/parameters/{switches,instructions}
 */

#include <linux/module.h>
#include <linux/sched.h>
#include <linux/tracepoint.h>

#include "pmccount.h"

static char comm[TASK_COMM_LEN];
module_param_string(comm, comm, sizeof(comm), 0);
MODULE_PARM_DESC(comm, "The name of the task to watch");

static unsigned long long switches, instructions;
module_param(switches, ullong, 0400);
module_param(instructions, ullong, 0400);
MODULE_PARM_DESC(instructions, "The task's total at its latest switch");

static struct pmccount_set *set;
static struct tracepoint *sched_switch;

static void on_switch(void *data, bool preempt, struct task_struct *prev, struct task_struct *next,
		      unsigned int prev_state)
{
	u64 count;

	if (!strcmp(prev->comm, comm) && !pmccount_read_task(set, &count)) {
		instructions = count;
		switches++;
	}
}

static void find_sched_switch(struct tracepoint *tracepoint, void *unused)
{
	if (!strcmp(tracepoint->name, "sched_switch"))
		sched_switch = tracepoint;
}

static int __init switch_counts_init(void)
{
	int error;

	for_each_kernel_tracepoint(find_sched_switch, NULL);
	if (!sched_switch)
		return -ENODEV;
	set = pmccount_open("instructions:u", PMCCOUNT_TASKS);
	if (IS_ERR(set))
		return PTR_ERR(set);
	error = tracepoint_probe_register(sched_switch, on_switch, NULL);
	if (error)
		pmccount_close(set);
	return error;
}

static void __exit switch_counts_exit(void)
{
	tracepoint_probe_unregister(sched_switch, on_switch, NULL);
	tracepoint_synchronize_unregister();
	pmccount_close(set);
}

module_init(switch_counts_init);
module_exit(switch_counts_exit);
MODULE_DESCRIPTION("An example of pmccount's C API");
MODULE_LICENSE("GPL");
