/* SPDX-License-Identifier: GPL-2.0 */
/* pmccount's API for other modules. docs/kernel-api.md says how to build against it. */

#ifndef PMCCOUNT_H
#define PMCCOUNT_H

#include <linux/bits.h>
#include <linux/irqflags.h>
#include <linux/lockdep.h>
#include <linux/preempt.h>
#include <linux/smp.h>
#include <linux/types.h>

/* The most events in a set, and so the most counts that a read gives. */
#define PMCCOUNT_MAX_EVENTS 8

/* A flag of pmccount_open(): follow every thread, as task reads and regions need. */
#define PMCCOUNT_TASKS BIT(0)

struct pmccount_set;
struct pmccount_event;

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
 * pmccount_close() - stop counting
 * @set: the set, of which the caller knows that no read is in progress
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

/**
 * pmccount_event_of() - one event of a set, for pmccount_read_event()
 * @set: the set
 * @index: the event's place among the counts, from 0
 *
 * Return: the event, which lasts as long as the set, or NULL if @index is past the last.
 */
const struct pmccount_event *pmccount_event_of(const struct pmccount_set *set, unsigned int index);

/* For the three functions below. Interrupts are off, and @cpu is the caller's. */
s64 __pmccount_read_event(const struct pmccount_event *event, unsigned int cpu);
int __pmccount_read_cpu(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi);
int __pmccount_read_task(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi);

/**
 * pmccount_read_event() - the cheapest way to one of the counts of pmccount_read_cpu()
 * @event: from pmccount_event_of()
 *
 * Context: interrupts are off, as in a sched_switch probe or an interrupt handler. Not an NMI.
 * Return: the count, which is not negative; or -EIO if the counters can no longer be trusted.
 */
static inline s64 pmccount_read_event(const struct pmccount_event *event)
{
	lockdep_assert_irqs_disabled();
	lockdep_assert(!in_nmi());
	return __pmccount_read_event(event, smp_processor_id());
}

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

/* The last two reads, for callers that cannot use an inline function, such as pmccount.rs. */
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
