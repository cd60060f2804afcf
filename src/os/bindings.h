/* SPDX-License-Identifier: GPL-2.0 */

/* What bindgen reads: the headers that the kernel crate lacks, and the shims. */

#include <linux/cpu_pm.h>
#include <linux/cpuhotplug.h>
#include <linux/interrupt.h>
#include <linux/namei.h>
#include <linux/of.h>
#include <linux/of_irq.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <linux/syscore_ops.h>
#include <linux/tracepoint.h>
#include <linux/uprobes.h>
#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/nmi.h>
#endif

extern char *pmccount_pid, *pmccount_events, *pmccount_mode;
extern bool pmccount_children, pmccount_fast_read;
extern u64 pmccount_period;
extern u32 pmccount_max_threads;

typedef int (*pmccount_hotplug_fn)(unsigned int cpu, struct hlist_node *node);

unsigned long pmccount_irq_save(void);
void pmccount_irq_restore(unsigned long flags);
int pmccount_hotplug_setup(pmccount_hotplug_fn online, pmccount_hotplug_fn offline);
int pmccount_hotplug_add(int state, struct hlist_node *node);
void pmccount_hotplug_remove(int state, struct hlist_node *node);
void pmccount_hotplug_release(int state);
void pmccount_hotplug_lock(void);
void pmccount_hotplug_unlock(void);
bool pmccount_may_log(void);
void pmccount_tracepoint_synchronize(void);
void pmccount_perf_read(struct perf_event *event);
struct task_struct *pmccount_first_thread(struct task_struct *task);
struct task_struct *pmccount_next_thread(struct task_struct *task);
struct task_struct *pmccount_next_process(struct task_struct *task);

enum { PMCCOUNT_LOOKUP_FOLLOW = LOOKUP_FOLLOW };
bool pmccount_is_regular(const struct path *path);
struct uprobe *pmccount_uprobe_register(const struct path *path, loff_t offset,
					struct uprobe_consumer *consumer);
void pmccount_uprobe_unregister(struct uprobe *uprobe, struct uprobe_consumer *consumer);
unsigned long pmccount_user_stack(struct pt_regs *regs);
unsigned long pmccount_last_stepped(void);
bool pmccount_returns_by_syscall(struct pt_regs *regs);
bool pmccount_in_trampoline_syscall(struct pt_regs *regs);

#ifdef CONFIG_X86
void pmccount_perf_pause(struct perf_event *event);
void pmccount_perf_resume(struct perf_event *event);
u32 pmccount_apic_read(u32 reg);
void pmccount_apic_write(u32 reg, u32 value);
#else
bool pmccount_has_sibling(unsigned int cpu);
bool pmccount_irq_is_per_cpu(unsigned int irq);
int pmccount_request_ppi(unsigned int irq, irq_handler_t handler);
void pmccount_free_ppi(unsigned int irq);
int pmccount_aim_irq(unsigned int irq, unsigned int cpu);
struct device_node *pmccount_irq_owner(struct device_node *node, int index);
void pmccount_node_put(struct device_node *node);
#endif
