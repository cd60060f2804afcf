// SPDX-License-Identifier: GPL-2.0
/*
 * Calls everything in the first release's pmccount.h, and prints each outcome as a line.
 *
 *   cat /sys/module/release_c/parameters/opens    opening sets, and what describes them
 *   cat /sys/module/release_c/parameters/reads    each kind of read, around a loop of known length
 *   cat /sys/module/release_c/parameters/idle     a task read that interrupts the idle task
 */

#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/seq_buf.h>

#include "pmccount.h"

/* Two different events. The third is the first again, so it takes no place among the counts. */
#define EVENTS "instructions:k,cycles:k,instructions:k"
#define SIZE 2
#define TURNS 50000
/* Fills the room after a set's counts, which a read must leave alone. */
#define UNTOUCHED 0x5a5a5a5a5a5a5a5aULL

static struct pmccount_set *for_cpus, *for_tasks;

/* Executes exactly 2 * turns instructions. */
static void spin(unsigned long turns)
{
#ifdef CONFIG_X86
	asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc", "memory");
#else
	asm volatile("1: subs %0, %0, #1; bne 1b" : "+r"(turns) : : "cc", "memory");
#endif
}

typedef int read_fn(const struct pmccount_set *set, u64 *counts);

static int read_each_event(const struct pmccount_set *set, u64 *counts)
{
	for (unsigned int i = 0; i < SIZE; i++) {
		s64 count = pmccount_read_event(pmccount_event_of(set, i));

		if (count < 0)
			return count;
		counts[i] = count;
	}
	return 0;
}

/* Leaves the counts of a loop in @region. With no @read, the region functions measure the loop. */
static noinline int measure(const struct pmccount_set *set, read_fn *read, unsigned long turns,
			    struct pmccount_region *region)
{
	u64 before[PMCCOUNT_MAX_EVENTS] = {};
	int error;

	guard(irqsave)();
	error = read ? read(set, before) : pmccount_region_begin(set, region);
	spin(turns);
	error = (read ? read(set, region->counts) : pmccount_region_end(set, region)) ?: error;
	for (unsigned int i = 0; i < SIZE; i++)
		region->counts[i] -= before[i];
	return error;
}

/* Prints what TURNS more turns add to each count, which leaves out the cost of the reads. */
static void print_read(struct seq_buf *out, const char *name, const struct pmccount_set *set,
		       read_fn *read)
{
	struct pmccount_region few = {}, many = {};
	int error;

	many.counts[SIZE] = UNTOUCHED;
	error = measure(set, read, 1, &few) ?: measure(set, read, 1 + TURNS, &many);
	if (error)
		seq_buf_printf(out, "%s error %d\n", name, -error);
	else if (many.counts[SIZE] != UNTOUCHED)
		seq_buf_printf(out, "%s wrote too many counts\n", name);
	else
		seq_buf_printf(out, "%s %llu %llu\n", name, many.counts[0] - few.counts[0],
			       many.counts[1] - few.counts[1]);
}

static int get_reads(char *page, const struct kernel_param *parameter)
{
	struct seq_buf out;

	seq_buf_init(&out, page, PAGE_SIZE);
	print_read(&out, "read_event", for_cpus, read_each_event);
	print_read(&out, "read_cpu", for_cpus, pmccount_read_cpu);
	print_read(&out, "read_cpu_outlined", for_cpus, pmccount_read_cpu_outlined);
	print_read(&out, "read_cpu_with_flag", for_tasks, pmccount_read_cpu);
	print_read(&out, "read_task", for_tasks, pmccount_read_task);
	print_read(&out, "read_task_outlined", for_tasks, pmccount_read_task_outlined);
	print_read(&out, "region", for_tasks, NULL);
	print_read(&out, "read_task_without_flag", for_cpus, pmccount_read_task);
	print_read(&out, "read_task_outlined_without_flag", for_cpus, pmccount_read_task_outlined);
	print_read(&out, "region_without_flag", for_cpus, NULL);
	return seq_buf_used(&out);
}

static void print_open(struct seq_buf *out, const char *name, const char *events,
		       unsigned int flags)
{
	struct pmccount_set *set = pmccount_open(events, flags);
	unsigned int found = 0;

	if (IS_ERR(set)) {
		seq_buf_printf(out, "%s error %ld\n", name, -PTR_ERR(set));
		return;
	}
	while (found <= PMCCOUNT_MAX_EVENTS && pmccount_event_of(set, found))
		found++;
	seq_buf_printf(out, "%s size %u events %u\n", name, pmccount_size(set), found);
	pmccount_close(set);
}

static int get_opens(char *page, const struct kernel_param *parameter)
{
	struct seq_buf out;

	seq_buf_init(&out, page, PAGE_SIZE);
	print_open(&out, "one_event", "cycles", 0);
	print_open(&out, "repeated_event", EVENTS, PMCCOUNT_TASKS);
	print_open(&out, "unknown_event", "cycels", 0);
	print_open(&out, "unknown_flag", "cycles", BIT(31));
	print_open(&out, "more_than_the_counters", "r1,r2,r3,r4,r5,r6", 0);
	print_open(&out, "more_than_the_limit", "r1,r2,r3,r4,r5,r6,r7,r8,r9", 0);
	return seq_buf_used(&out);
}

static DECLARE_COMPLETION(idle_was_read);
static int idle_error;

static enum hrtimer_restart read_if_idle(struct hrtimer *timer)
{
	u64 counts[PMCCOUNT_MAX_EVENTS];

	if (!is_idle_task(current)) {
		hrtimer_forward_now(timer, ms_to_ktime(10));
		return HRTIMER_RESTART;
	}
	idle_error = pmccount_read_task(for_tasks, counts);
	complete(&idle_was_read);
	return HRTIMER_NORESTART;
}

static int get_idle(char *page, const struct kernel_param *parameter)
{
	static struct hrtimer timer;
	int error;

	reinit_completion(&idle_was_read);
	hrtimer_setup(&timer, read_if_idle, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	hrtimer_start(&timer, ms_to_ktime(10), HRTIMER_MODE_REL_HARD);
	error = wait_for_completion_killable(&idle_was_read);
	hrtimer_cancel(&timer);
	return error ?: sprintf(page, "read_task error %d\n", -idle_error);
}

static const struct kernel_param_ops opens_ops = { .get = get_opens };
module_param_cb(opens, &opens_ops, NULL, 0400);
static const struct kernel_param_ops reads_ops = { .get = get_reads };
module_param_cb(reads, &reads_ops, NULL, 0400);
static const struct kernel_param_ops idle_ops = { .get = get_idle };
module_param_cb(idle, &idle_ops, NULL, 0400);

static int __init release_c_init(void)
{
	for_cpus = pmccount_open(EVENTS, 0);
	if (IS_ERR(for_cpus))
		return PTR_ERR(for_cpus);
	for_tasks = pmccount_open(EVENTS, PMCCOUNT_TASKS);
	if (IS_ERR(for_tasks))
		pmccount_close(for_cpus);
	return PTR_ERR_OR_ZERO(for_tasks);
}
module_init(release_c_init);

static void __exit release_c_exit(void)
{
	pmccount_close(for_tasks);
	pmccount_close(for_cpus);
}
module_exit(release_c_exit);

MODULE_DESCRIPTION("A user of the first release's pmccount.h");
MODULE_LICENSE("GPL");
