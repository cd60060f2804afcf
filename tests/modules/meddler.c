// SPDX-License-Identifier: GPL-2.0
/*
 * Does to the PMU what firmware and other tools do, for the tests. It has its own register
 * accesses, so that it can also report the registers independently of pmccount.
 *
 *   echo selector > /sys/module/meddler/parameters/act     acts on the writer's CPU
 *   cat /sys/module/meddler/parameters/act                 prints the reader's CPU's registers
 */

#include <linux/cpu_pm.h>
#include <linux/cpuhotplug.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/syscore_ops.h>
#include <linux/version.h>

#ifdef CONFIG_X86

#include <asm/apic.h>
#include <asm/nmi.h>

#define INTEL (boot_cpu_data.x86_vendor == X86_VENDOR_INTEL)
#define SELECTOR(n) ((INTEL ? 0x186 : 0xc0010000) + (n))
#define COUNTER(n) ((INTEL ? 0xc1 : 0xc0010004) + (n))

static u64 peek(u32 msr)
{
	u64 value;

	return rdmsrq_safe(msr, &value) ? 0 : value;
}

static void rewrite_selectors(void)
{
	for (int n = 0; n < 4; n++)
		wrmsrq_safe(SELECTOR(n), peek(SELECTOR(n)) ^ 1);
	wrmsrq_safe(0x38d, 0);
}

static void zero_counters(void)
{
	for (int n = 0; n < 4; n++) {
		wrmsrq_safe(COUNTER(n), 0);
		wrmsrq_safe(0x309 + n, 0);
	}
}

static void reset(void)
{
	for (int n = 0; n < 4; n++)
		wrmsrq_safe(SELECTOR(n), 0);
	wrmsrq_safe(0x38d, 0);
	zero_counters();
}

/* Leaves stopped counters with stray settings, as firmware can. */
static void litter(void)
{
	wrmsrq_safe(SELECTOR(0), 0x0181002e);
	wrmsrq_safe(COUNTER(0), 12345);
	wrmsrq_safe(INTEL ? 0x38f : 0xc0000301, 0);
	apic->write(APIC_LVTPC, APIC_LVT_MASKED);
}

/* Starts a counter, as another tool would. */
static void occupy(void)
{
	wrmsrq_safe(SELECTOR(1), 0x4300c4);
}

static int show(char *text, const struct kernel_param *unused)
{
	return sprintf(text, "%llx %llx %llx %llx %llx %x\n", peek(SELECTOR(0)), peek(COUNTER(0)),
		       peek(SELECTOR(1)), peek(COUNTER(1)), peek(INTEL ? 0x38f : 0xc0000301),
		       apic->read(APIC_LVTPC));
}

static unsigned int unclaimed_nmis;
module_param(unclaimed_nmis, uint, 0444);

static int note_nmi(unsigned int type, struct pt_regs *regs)
{
	unclaimed_nmis++;
	return NMI_HANDLED;
}

/* Makes the next acknowledge_all() wait until a counter has overflowed again. */
static bool lingers;
module_param(lingers, bool, 0600);

/* Acknowledges every overflow flag, as perf's handler does while anyone records with Intel PT. */
static int acknowledge_all(unsigned int type, struct pt_regs *regs)
{
	while (READ_ONCE(lingers) && !peek(0x38e))
		cpu_relax();
	lingers = false;
	wrmsrq_safe(0x390, peek(0x38e));
	return NMI_DONE;
}

static bool acknowledges;
module_param(acknowledges, bool, 0444);

/* Has the emulated hypervisor take every counter for itself, or give them back. */
static void take_counters(void)
{
	wrmsrq_safe(0x4b564dff, 1);
}

static void return_counters(void)
{
	wrmsrq_safe(0x4b564dff, 0);
}

static void send_nmi(void)
{
	register_nmi_handler(NMI_UNKNOWN, note_nmi, 0, "meddler");
	apic->send_IPI_mask(cpumask_of(raw_smp_processor_id()), NMI_VECTOR);
	mdelay(1);
	unregister_nmi_handler(NMI_UNKNOWN, "meddler");
}

#else

#ifdef CONFIG_ARM64
#define GET(name, cp15) read_sysreg(name)
#define SET(name, cp15, value) ({ write_sysreg(value, name); isb(); })
#else
#define GET(name, cp15) ({ u32 v; asm volatile("mrc p15, 0, %0, c9, " cp15 : "=r"(v)); v; })
#define SET(name, cp15, value) asm volatile("mcr p15, 0, %0, c9, " cp15 "; isb" : : "r"((u32)(value)))
#endif

#define CONTROL() GET(pmcr_el0, "c12, 0")
#define SET_CONTROL(value) SET(pmcr_el0, "c12, 0", value)

/* Inverts `bits` in a counter's selector, and returns its old value. 31 is the cycle counter. */
static u64 flip_selector(int counter, u64 bits)
{
	u64 old;

	SET(pmselr_el0, "c12, 5", counter);
	old = GET(pmxevtyper_el0, "c13, 1");
	SET(pmxevtyper_el0, "c13, 1", old ^ bits);
	return old;
}

static void rewrite_selectors(void)
{
	flip_selector(31, BIT(30));
	flip_selector(0, 1);
}

static void zero_counters(void)
{
	SET_CONTROL(CONTROL() | BIT(1) | BIT(2));
}

static void reset(void)
{
	SET(pmcntenclr_el0, "c12, 2", ~0U);
	SET(pmintenclr_el1, "c14, 2", ~0U);
	SET_CONTROL(BIT(1) | BIT(2));
	flip_selector(31, flip_selector(31, 0));
	flip_selector(0, flip_selector(0, 0));
}

/* Leaves stray settings, as firmware can: the divider is on, and cycles exclude user mode. */
static void litter(void)
{
	SET_CONTROL(BIT(3));
	flip_selector(31, flip_selector(31, 0) ^ BIT(30));
	SET(pmccntr_el0, "c13, 0", 12345);
}

static void occupy(void)
{
	SET(pmcntenset_el0, "c12, 1", BIT(31));
	SET_CONTROL(BIT(0));
}

#ifdef CONFIG_ARM64
/*
 * For a kernel at EL2. Reserves the event counters for EL2 and leaves them disabled there, so that
 * they stand still while the cycle counter runs, as they can in ARMv7's Secure state.
 */
static void take_counters(void)
{
	sysreg_clear_set(mdcr_el2, MDCR_EL2_HPMN | MDCR_EL2_HPME, 0);
}

static void return_counters(void)
{
	sysreg_clear_set(mdcr_el2, 0, FIELD_GET(GENMASK(15, 11), CONTROL()));
}
#endif

static int show(char *text, const struct kernel_param *unused)
{
	return sprintf(text, "%llx %llx %llx %llx %llx %llx\n", (u64)CONTROL(),
		       (u64)GET(pmcntenset_el0, "c12, 1"), (u64)GET(pmintenset_el1, "c14, 1"),
		       flip_selector(31, 0), flip_selector(0, 0), (u64)GET(pmccntr_el0, "c13, 0"));
}

#endif

/* Resets the PMU between the CPU_PM notifications, as a deep idle state does. */
static void deep_idle(void)
{
	cpu_pm_enter();
	reset();
	cpu_pm_exit();
}

/* Resets the PMU, and enters a deep idle state before pmccount's timer can notice. */
static void reset_then_idle(void)
{
	reset();
	deep_idle();
}

/* Takes no interrupt for 2^32 cycles and more, at two instructions a turn and two cycles each. */
static void stall(void)
{
	for (int part = 0; part < 4; part++) {
		for (u32 turns = 275000000; turns; turns--)
			OPTIMIZER_HIDE_VAR(turns);
#ifndef CONFIG_X86
		/* QEMU sets an event counter's overflow flag only at an access, such as this one. */
		SET_CONTROL(CONTROL());
#endif
	}
}

static const struct {
	const char *name;
	void (*function)(void);
} acts[] = {
	{ "selector", rewrite_selectors },
	{ "counter", zero_counters },
	{ "reset", reset },
	{ "litter", litter },
	{ "occupy", occupy },
	{ "doze", deep_idle },
	{ "stumble", reset_then_idle },
	{ "stall", stall },
#ifndef CONFIG_ARM
	{ "take", take_counters },
	{ "return", return_counters },
#endif
};

static int act(const char *name, const struct kernel_param *unused)
{
#ifdef CONFIG_X86
	if (sysfs_streq(name, "nmi")) {
		send_nmi();
		return 0;
	}
#endif
	for (int i = 0; i < ARRAY_SIZE(acts); i++) {
		if (sysfs_streq(name, acts[i].name)) {
			guard(irqsave)();
			acts[i].function();
			return 0;
		}
	}
	return -EINVAL;
}

static const struct kernel_param_ops act_ops = { .set = act, .get = show };
module_param_cb(act, &act_ops, NULL, 0600);

/* Zeroes the counters at hotplug, which QEMU does not. Load this module before pmccount. */
static int lose_state(unsigned int cpu)
{
	guard(irqsave)();
	zero_counters();
	return 0;
}

/* Resets the PMU at a suspend. This runs after the handlers of modules that were loaded later. */
static int lose_power(void *unused)
{
	reset();
#ifdef CONFIG_X86
	wrmsrq_safe(INTEL ? 0x38f : 0xc0000301, 0);
#endif
	return 0;
}

/* Prints the registers as the next kernel would find them after a kexec. */
static void report_at_shutdown(void *unused)
{
	char text[128];

	show(text, NULL);
	pr_err("at shutdown: %s", text);
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0)
static int on_suspend(void) { return lose_power(NULL); }
static void on_shutdown(void) { report_at_shutdown(NULL); }
static struct syscore_ops power = { .suspend = on_suspend, .shutdown = on_shutdown };
#define register_syscore register_syscore_ops
#define unregister_syscore unregister_syscore_ops
#else
static const struct syscore_ops power_ops = {
	.suspend = lose_power,
	.shutdown = report_at_shutdown,
};
static struct syscore power = { .ops = &power_ops };
#endif
static int state;

static int __init meddler_init(void)
{
	state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "meddler", lose_state, lose_state);
	if (state < 0)
		return state;
	register_syscore(&power);
#ifdef CONFIG_X86
	if (acknowledges)
		register_nmi_handler(NMI_LOCAL, acknowledge_all, 0, "meddler");
#endif
	return 0;
}

static void __exit meddler_exit(void)
{
#ifdef CONFIG_X86
	if (acknowledges)
		unregister_nmi_handler(NMI_LOCAL, "meddler");
#endif
	unregister_syscore(&power);
	cpuhp_remove_state_nocalls(state);
}

module_init(meddler_init);
module_exit(meddler_exit);
MODULE_DESCRIPTION("Disturbs the PMU, for pmccount's tests");
MODULE_LICENSE("GPL");
