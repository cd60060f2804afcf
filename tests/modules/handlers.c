// SPDX-License-Identifier: GPL-2.0
/*
 * Interrupts the writer with handlers of known length:
 *
 *   echo "HARD SOFT NESTED" >/sys/module/handlers/parameters/run
 *
 * A hard interrupt spins for HARD turns. Then a softirq spins for SOFT turns, and a hard interrupt
 * inside that softirq spins for NESTED turns. A turn is two instructions, and each number is 1 or more.
 */

#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/module.h>

static unsigned long hard_turns, soft_turns, nested_turns;

static void spin(unsigned long turns)
{
#ifdef CONFIG_X86
	asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
	asm volatile("1: subs %0, %0, #1; bne 1b" : "+r"(turns) : : "cc");
#endif
}

static void on_hard_interrupt(struct irq_work *unused)
{
	spin(hard_turns);
}

static struct irq_work hard_interrupt = IRQ_WORK_INIT_HARD(on_hard_interrupt);

static void take_hard_interrupt(void)
{
	irq_work_queue(&hard_interrupt);
	while (irq_work_is_busy(&hard_interrupt))
		cpu_relax();
}

static void on_softirq(struct tasklet_struct *unused)
{
	spin(soft_turns);
	hard_turns = nested_turns;
	take_hard_interrupt();
}

static DECLARE_TASKLET(softirq, on_softirq);

static int run(const char *text, const struct kernel_param *unused)
{
	if (sscanf(text, "%lu %lu %lu", &hard_turns, &soft_turns, &nested_turns) != 3)
		return -EINVAL;
	take_hard_interrupt();
	/* The softirq runs in this task, as bottom halves are enabled again. */
	local_bh_disable();
	tasklet_schedule(&softirq);
	local_bh_enable();
	return 0;
}

module_param_call(run, run, NULL, NULL, 0200);
MODULE_DESCRIPTION("Interrupt handlers of known length, for pmccount's tests");
MODULE_LICENSE("GPL");
