// SPDX-License-Identifier: GPL-2.0
/*
 * The least that a sched_switch probe can cost. With work=0 it does nothing, with 1 it reads the
 * scheduler's clock, and with 2 it writes a record of one event to a ring, as the switch log does.
 * That probe reads no counter, logs every task, and overwrites its own records.
 */

#include <linux/module.h>
#include <linux/sched.h>
#include <linux/sched/clock.h>
#include <linux/tracepoint.h>

#define RECORDS 16

struct record {
	u32 dropped, slept;
	u64 began, ended;
	u32 tid, pid;
	char comm[TASK_COMM_LEN];
	u64 event, count;
};

struct ring {
	unsigned long head, tail;
	u32 dropped;
	u64 began, event, total, total_before;
	struct record records[RECORDS];
};

static unsigned int work;
module_param(work, uint, 0);

static struct tracepoint *found;
/* All CPUs share one ring, which saves the probe a per-CPU lookup. Nothing reads it. */
static struct ring shared_ring;

static notrace void nothing(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int state)
{
}

static notrace void read_clock(void *data, bool preempt, struct task_struct *prev,
			       struct task_struct *next, unsigned int state)
{
	sched_clock();
}

static notrace void write_record(void *data, bool preempt, struct task_struct *prev,
				 struct task_struct *next, unsigned int state)
{
	u64 now = sched_clock();
	struct ring *ring = data;
	unsigned long head = ring->head;
	struct record *record = &ring->records[head % RECORDS];

	/* The test for room, with a limit that is never reached. */
	if (head - smp_load_acquire(&ring->tail) > LONG_MAX)
		return;
	record->dropped = ring->dropped;
	record->slept = state && !preempt;
	record->began = ring->began;
	record->ended = ring->began = now;
	record->tid = prev->pid;
	record->pid = prev->tgid;
	__builtin_memcpy(record->comm, prev->comm, sizeof(record->comm));
	record->event = ring->event;
	record->count = ring->total - ring->total_before;
	ring->total_before = ring->total;
	smp_store_release(&ring->head, head + 1);
}

static void *const probes[] = { nothing, read_clock, write_record };

static void find_by_name(struct tracepoint *candidate, void *name)
{
	found = strcmp(candidate->name, name) ? found : candidate;
}

static int __init floor_init(void)
{
	if (work >= ARRAY_SIZE(probes))
		return -EINVAL;
	for_each_kernel_tracepoint(find_by_name, "sched_switch");
	return found ? tracepoint_probe_register(found, probes[work], &shared_ring) : -ENODEV;
}

static void __exit floor_exit(void)
{
	tracepoint_probe_unregister(found, probes[work], &shared_ring);
	tracepoint_synchronize_unregister();
}

module_init(floor_init);
module_exit(floor_exit);
MODULE_DESCRIPTION("Minimal probes, for pmccount's benchmark");
MODULE_LICENSE("GPL");
