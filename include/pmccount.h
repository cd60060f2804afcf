/* SPDX-License-Identifier: GPL-2.0 */
/* pmccount's API for other modules. docs/kernel-api.md says how to build against it. */

#ifndef PMCCOUNT_H
#define PMCCOUNT_H

#include <linux/bits.h>
#include <linux/irqflags.h>
#include <linux/preempt.h>
#include <linux/smp.h>
#include <linux/types.h>

/* The most events in a set, and so the most counts that a read gives. */
#define PMCCOUNT_MAX_EVENTS 8

/* A flag of pmccount_open(): follow every thread, as task reads and regions need. */
#define PMCCOUNT_TASKS BIT(0)

struct pmccount_set;

/**
 * pmccount_open() - start counting a set of events on every CPU
 * @events: a list as for the `events` parameter, such as "instructions:u,r3f24"
 * @flags: 0 or PMCCOUNT_TASKS
 *
 * Context: can sleep. Not from a CPU hotplug callback, or with cpus_read_lock() held.
 * Return: the set, or an ERR_PTR(), in which case the kernel log has the cause.
 */
struct pmccount_set *pmccount_open(const char *events, unsigned int flags);

/**
 * pmccount_close() - stop counting, once no read of @set is in progress
 * @set: the set
 *
 * Context: as for pmccount_open().
 */
void pmccount_close(struct pmccount_set *set);

/**
 * pmccount_size() - the number of different events in a set
 * @set: the set
 *
 * Return: the number of counts that a read gives, in the order of the list.
 */
unsigned int pmccount_size(const struct pmccount_set *set);

/* For the two functions below. Interrupts are off, and @cpu is the caller's. */
int __pmccount_read_cpu(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi);
int __pmccount_read_task(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi);

/**
 * pmccount_read_cpu() - read this CPU's counts, which start from an arbitrary value
 * @set: the set
 * @counts: room for pmccount_size() counts
 *
 * Context: any.
 * Return: 0; -EIO if the counters can no longer be trusted; or -EBUSY in an NMI that has
 * interrupted a change to them.
 */
static inline int pmccount_read_cpu(const struct pmccount_set *set, u64 *counts)
{
	guard(irqsave)();
	return __pmccount_read_cpu(set, counts, smp_processor_id(), in_nmi());
}

/**
 * pmccount_read_task() - read the current task's counts, which start from an arbitrary value
 * @set: a set that was opened with PMCCOUNT_TASKS
 * @counts: room for pmccount_size() counts
 *
 * In a sched_switch probe, the current task is the one that leaves.
 *
 * Context: any.
 * Return: as for pmccount_read_cpu(); -EINVAL without PMCCOUNT_TASKS; or -ESRCH for an idle task,
 * one that is past its exit, or one that could not be followed.
 */
static inline int pmccount_read_task(const struct pmccount_set *set, u64 *counts)
{
	guard(irqsave)();
	return __pmccount_read_task(set, counts, smp_processor_id(), in_nmi());
}

/* The same two reads, for callers that cannot use an inline function, such as pmccount.rs. */
int pmccount_read_cpu_outlined(const struct pmccount_set *set, u64 *counts);
int pmccount_read_task_outlined(const struct pmccount_set *set, u64 *counts);

/* What one task does from pmccount_region_begin() to pmccount_region_end(), on whatever CPUs. */
struct pmccount_region {
	u64 counts[PMCCOUNT_MAX_EVENTS];
};

/* Returns as pmccount_read_task() does. */
static inline int pmccount_region_begin(const struct pmccount_set *set,
					struct pmccount_region *region)
{
	return pmccount_read_task(set, region->counts);
}

/* Leaves the region's counts in @region. Returns as pmccount_read_task() does. */
static inline int pmccount_region_end(const struct pmccount_set *set,
				      struct pmccount_region *region)
{
	u64 now[PMCCOUNT_MAX_EVENTS];
	int error = pmccount_read_task(set, now);

	for (unsigned int i = 0; !error && i < pmccount_size(set); i++)
		region->counts[i] = now[i] - region->counts[i];
	return error;
}

#endif
