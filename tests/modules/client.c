// SPDX-License-Identifier: GPL-2.0
/*
 * Uses the in-kernel API from each kind of context, around a loop of known length.
 *
 *   echo 'CONTEXT TURNS' > /sys/module/client/parameters/run; cat /sys/module/client/parameters/count
 */

#include <linux/completion.h>
#include <linux/cpu_pm.h>
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/sched.h>
#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/nmi.h>
#endif

#include "pmccount.h"

static char *events = "instructions:k";
module_param(events, charp, 0);
static unsigned int flags = PMCCOUNT_TASKS;
module_param(flags, uint, 0);
static unsigned long long count;
module_param(count, ullong, 0400);
static unsigned int size;
module_param(size, uint, 0400);

static struct pmccount_set *set;
static unsigned long turns;
static int error;

/* Executes exactly 2 * turns instructions. */
static void spin(void)
{
	unsigned long left = turns;

#ifdef CONFIG_X86
	asm volatile("1: dec %0; jnz 1b" : "+r"(left) : : "cc", "memory");
#else
	asm volatile("1: subs %0, %0, #1; bne 1b" : "+r"(left) : : "cc", "memory");
#endif
}

static __always_inline void measure(int (*read)(const struct pmccount_set *, u64 *))
{
	u64 before[PMCCOUNT_MAX_EVENTS] = {}, after[PMCCOUNT_MAX_EVENTS + 1] = {};

	/* A read must leave alone whatever follows the set's counts. */
	after[size] = U64_MAX;
	error = read(set, before);
	spin();
	error = error ?: read(set, after);
	count = after[0] - before[0];
	WARN_ON(after[size] != U64_MAX);
}

static void in_interrupt_context(struct irq_work *work)
{
	measure(pmccount_read_task);
}

static DECLARE_COMPLETION(idle_was_read);

static enum hrtimer_restart read_if_idle(struct hrtimer *timer)
{
	if (!is_idle_task(current)) {
		hrtimer_forward_now(timer, ms_to_ktime(10));
		return HRTIMER_RESTART;
	}
	measure(pmccount_read_task);
	complete(&idle_was_read);
	return HRTIMER_NORESTART;
}

/* Makes a task read from an interrupt of the idle task. */
static void interrupt_idle_task(void)
{
	static struct hrtimer timer;

	reinit_completion(&idle_was_read);
	hrtimer_setup(&timer, read_if_idle, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	hrtimer_start(&timer, ms_to_ktime(10), HRTIMER_MODE_REL_HARD);
	wait_for_completion_killable(&idle_was_read);
	hrtimer_cancel(&timer);
}

#ifdef CONFIG_X86
static int in_nmi_context(unsigned int type, struct pt_regs *regs)
{
	measure(pmccount_read_task);
	return NMI_HANDLED;
}
#endif

static __always_inline int read_last_event(const struct pmccount_set *set, u64 *counts)
{
	s64 got = pmccount_read_event(pmccount_event_of(set, pmccount_size(set) - 1));

	counts[0] = got;
	return got < 0 ? got : 0;
}

/*
 * Reads raw mode's cycle counter, with no carry and no checks. It is weak so that the compiler
 * cannot inline it, and the call costs the same as a call into another module.
 */
int read_bare(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi);
__weak notrace int read_bare(const struct pmccount_set *set, u64 *counts, unsigned int cpu, bool nmi)
{
#if defined(CONFIG_X86)
	counts[0] = native_read_pmc(0);
#elif defined(CONFIG_ARM64)
	counts[0] = read_sysreg(pmccntr_el0);
#endif
	return 0;
}

/* Runs one of the benchmark's loops of reads. */
static int repeat(const char *kind)
{
	const struct pmccount_event *event = pmccount_event_of(set, 0);
	const struct pmccount_set *kept = set;
	u64 counts[PMCCOUNT_MAX_EVENTS];
	unsigned long left = turns;

	guard(irqsave)();
	if (!strcmp(kind, "no-reads")) {
#pragma GCC unroll 1
		while (left--)
			barrier();
	} else if (!strcmp(kind, "cpu-reads")) {
		while (left--)
			pmccount_read_cpu(kept, counts);
	} else if (!strcmp(kind, "event-reads")) {
		while (left--)
			pmccount_read_event(event);
	} else if (!strcmp(kind, "bare-reads")) {
		while (left--)
			scoped_guard(irqsave)
				read_bare(kept, counts, smp_processor_id(), in_nmi());
	} else {
		return -ENOENT;
	}
	return 0;
}

/* Measures a region that sleeps and then spins on each CPU in turn. */
static void wander(void)
{
	struct pmccount_region region;
	int cpu;

	error = pmccount_region_begin(set, &region);
	for_each_online_cpu(cpu) {
		set_cpus_allowed_ptr(current, cpumask_of(cpu));
		msleep(20);
		spin();
	}
	error = error ?: pmccount_region_end(set, &region);
	count = region.counts[0];
}

static int run(const char *text, const struct kernel_param *unused)
{
	static struct irq_work work = IRQ_WORK_INIT_HARD(in_interrupt_context);
	char context[16];

	if (sscanf(text, "%15s %lu", context, &turns) != 2 || !turns)
		return -EINVAL;
	error = -ENOENT;
	if (!strcmp(context, "cpu")) {
		scoped_guard(irqsave)
			measure(pmccount_read_cpu);
	} else if (!strcmp(context, "task")) {
		scoped_guard(irqsave)
			measure(pmccount_read_task);
	} else if (!strcmp(context, "cpu-outlined")) {
		scoped_guard(irqsave)
			measure(pmccount_read_cpu_outlined);
	} else if (!strcmp(context, "task-outlined")) {
		scoped_guard(irqsave)
			measure(pmccount_read_task_outlined);
	} else if (!strcmp(context, "idle")) {
		interrupt_idle_task();
	} else if (!strcmp(context, "interrupt")) {
		irq_work_queue(&work);
		while (irq_work_is_busy(&work))
			cpu_relax();
	} else if (!strcmp(context, "event")) {
		scoped_guard(irqsave)
			measure(read_last_event);
	} else if (strstr(context, "-reads")) {
		error = repeat(context);
	} else if (!strcmp(context, "region")) {
		wander();
#ifdef CONFIG_X86
	} else if (!strcmp(context, "nmi")) {
		register_nmi_handler(NMI_UNKNOWN, in_nmi_context, 0, "client");
		scoped_guard(irqsave) {
			apic->send_IPI_mask(cpumask_of(smp_processor_id()), NMI_VECTOR);
			mdelay(1);
		}
		unregister_nmi_handler(NMI_UNKNOWN, "client");
#endif
	}
	return error;
}

static const struct kernel_param_ops run_ops = { .set = run };
module_param_cb(run, &run_ops, NULL, 0200);

/* Counts across a deep idle state. At its end this runs before perf or pmccount restores the PMU. */
static int around_idle(struct notifier_block *block, unsigned long action, void *unused)
{
	u64 now[PMCCOUNT_MAX_EVENTS];

	if (!IS_ERR_OR_NULL(set) && !pmccount_read_cpu(set, now))
		count = action == CPU_PM_ENTER ? now[0] : now[0] - count;
	return NOTIFY_OK;
}

static struct notifier_block idle_notifier = { .notifier_call = around_idle, .priority = 2 };
static bool idle;
module_param(idle, bool, 0);

static int __init client_init(void)
{
	if (idle)
		cpu_pm_register_notifier(&idle_notifier);
	set = pmccount_open(events, flags);
	if (IS_ERR(set)) {
		cpu_pm_unregister_notifier(&idle_notifier);
		return PTR_ERR(set);
	}
	size = pmccount_size(set);
	WARN_ON(!pmccount_event_of(set, size - 1) || pmccount_event_of(set, size));
	return 0;
}

static void __exit client_exit(void)
{
	cpu_pm_unregister_notifier(&idle_notifier);
	pmccount_close(set);
}

module_init(client_init);
module_exit(client_exit);
MODULE_DESCRIPTION("Calls pmccount's API, for its tests");
MODULE_LICENSE("GPL");
