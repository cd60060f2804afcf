// SPDX-License-Identifier: GPL-2.0
/*
 * Holds back a CPU's timer interrupt while it runs a task of real-time priority 77:
 *
 *   insmod tickless.ko; chrt -f 77 COMMAND
 *
 * A kernel-mode count includes the interrupts that a task takes. Their number varies from run to
 * run, and in an x86 guest it grows with the load on the host. Under this module such a task takes
 * no timer interrupt, so one run can be compared with another. The task can still sleep: a pending
 * interrupt is delivered as soon as the CPU switches to a task of any other priority.
 */

#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/sched.h>
#include <linux/tracepoint.h>

#define PRIORITY 77

#ifdef CONFIG_X86

#include <asm/apic.h>

/* The task priority register blocks the timer's vector and all lower ones. IPIs are higher. */
static bool mask_timer(void)
{
	apic->write(APIC_TASKPRI, LOCAL_TIMER_VECTOR & 0xf0);
	return true;
}

/* Linux runs with only the exception vectors blocked. */
static void unmask_timer(void)
{
	apic->write(APIC_TASKPRI, 0x10);
}

#else

#include <asm/arch_timer.h>

/* A kernel that runs at EL1 uses the virtual timer. */
static u32 timer_control(void)
{
	return arch_timer_reg_read_cp15(ARCH_TIMER_VIRT_ACCESS, ARCH_TIMER_REG_CTRL);
}

static void set_timer_control(u32 value)
{
	arch_timer_reg_write_cp15(ARCH_TIMER_VIRT_ACCESS, ARCH_TIMER_REG_CTRL, value);
}

/* Returns false if the timer's driver has masked it already. */
static bool mask_timer(void)
{
	u32 control = timer_control();

	set_timer_control(control | ARCH_TIMER_CTRL_IT_MASK);
	return !(control & ARCH_TIMER_CTRL_IT_MASK);
}

static void unmask_timer(void)
{
	set_timer_control(timer_control() & ~ARCH_TIMER_CTRL_IT_MASK);
}

#endif

/* Whether this module has masked the CPU's timer. */
static DEFINE_PER_CPU(bool, masked);
static struct tracepoint *sched_switch;

static void restore_timer(void *unused)
{
	if (__this_cpu_read(masked))
		unmask_timer();
	__this_cpu_write(masked, false);
}

static void on_switch(void *data, bool preempt, struct task_struct *prev, struct task_struct *next,
		      unsigned int state)
{
	if (next->rt_priority != PRIORITY)
		restore_timer(NULL);
	else if (mask_timer())
		__this_cpu_write(masked, true);
}

static void find_sched_switch(struct tracepoint *candidate, void *unused)
{
	if (!strcmp(candidate->name, "sched_switch"))
		sched_switch = candidate;
}

static int __init tickless_init(void)
{
	for_each_kernel_tracepoint(find_sched_switch, NULL);
	return sched_switch ? tracepoint_probe_register(sched_switch, on_switch, NULL) : -ENODEV;
}

static void __exit tickless_exit(void)
{
	tracepoint_probe_unregister(sched_switch, on_switch, NULL);
	on_each_cpu(restore_timer, NULL, true);
	tracepoint_synchronize_unregister();
}

module_init(tickless_init);
module_exit(tickless_exit);
MODULE_DESCRIPTION("Keeps timer interrupts away from chosen tasks, for pmccount's tests");
MODULE_LICENSE("GPL");
