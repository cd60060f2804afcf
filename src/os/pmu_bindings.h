/* SPDX-License-Identifier: GPL-2.0 */

/* The kernel headers that src/pmu needs, and the shims in pmu_shims.c. */

#include <linux/cpu_pm.h>
#include <linux/cpuhotplug.h>
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/of.h>
#include <linux/of_irq.h>
#include <linux/perf_event.h>
#include <linux/module.h>
#include <linux/reboot.h>
#include <linux/sched/clock.h>
#include <linux/syscore_ops.h>
#include <linux/timekeeping.h>
#include <linux/workqueue.h>
#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/nmi.h>
#endif

typedef int (*pmccount_hotplug_fn)(unsigned int cpu, struct hlist_node *node);

int pmccount_hotplug_setup(pmccount_hotplug_fn online, pmccount_hotplug_fn offline);
int pmccount_hotplug_setup_dead(pmccount_hotplug_fn dead);
int pmccount_hotplug_add(int state, struct hlist_node *node);
void pmccount_hotplug_remove(int state, struct hlist_node *node);
void pmccount_hotplug_release(int state);
void pmccount_hotplug_lock(void);
void pmccount_hotplug_unlock(void);
void pmccount_perf_read(struct perf_event *event);
void pmccount_perf_pause(struct perf_event *event);
void pmccount_perf_resume(struct perf_event *event);
bool pmccount_perf_has_interrupt(struct perf_event *event);
unsigned int pmccount_perf_events_beside(struct perf_event *event);
int pmccount_perf_pmu_type(struct perf_event *event);
const char *pmccount_perf_pmu_name(struct perf_event *event);
void pmccount_irq_work_init(struct irq_work *work, void (*run)(struct irq_work *));
bool pmccount_is_nohz_full(unsigned int cpu);
bool pmccount_has_idle_time(void);
u64 pmccount_time_outside_kernel(unsigned int cpu);
bool pmccount_is_kvm_going_live(unsigned long state, const void *module);

#ifdef CONFIG_X86
int pmccount_first_byte(const char *filesystem, const char *path);
void pmccount_make_deferrable(struct delayed_work *work);
u32 pmccount_apic_read(u32 reg);
void pmccount_apic_write(u32 reg, u32 value);
#elif defined(CONFIG_ARM64) || defined(CONFIG_ARM)
bool pmccount_has_sibling(unsigned int cpu);
bool pmccount_irq_is_per_cpu(unsigned int irq);
int pmccount_request_ppi(unsigned int irq, irq_handler_t handler);
void pmccount_free_ppi(unsigned int irq);
int pmccount_aim_irq(unsigned int irq, unsigned int cpu);
struct device_node *pmccount_irq_owner(struct device_node *node, int index);
void pmccount_node_put(struct device_node *node);
#endif
