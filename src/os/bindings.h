/* SPDX-License-Identifier: GPL-2.0 */

/* The input to bindgen: the headers that the kernel crate lacks, and the shims. */

#include <linux/namei.h>
#include <linux/sched/signal.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>

#include "pmu_bindings.h"

/* The prototypes of the tracepoints, against which probe.rs checks each probe. */
#ifdef __BINDGEN__
#include <trace/events/irq.h>
#include <trace/events/sched.h>
#include <trace/events/syscalls.h>
#include <trace/events/task.h>
#ifdef CONFIG_CGROUPS
#include <trace/events/cgroup.h>
#endif
#ifdef CONFIG_X86
#include <asm/trace/irq_vectors.h>
#endif
#endif

extern char *pmccount_pid, *pmccount_events, *pmccount_mode;
extern bool pmccount_children, pmccount_fast_read;
extern u64 pmccount_period;
extern u32 pmccount_max_threads;

#ifndef has_syscore_data
struct pmccount_syscore_ops {
	int (*suspend)(void *data);
	void (*resume)(void *data);
	void (*shutdown)(void *data);
};

struct pmccount_syscore {
	struct list_head node;
	const struct pmccount_syscore_ops *ops;
	void *data;
};

void pmccount_register_syscore(struct pmccount_syscore *user);
void pmccount_unregister_syscore(struct pmccount_syscore *user);
#endif

void pmccount_udelay(unsigned long microseconds);
unsigned long pmccount_irq_save(void);
void pmccount_irq_restore(unsigned long flags);
bool pmccount_irqs_disabled(void);
bool pmccount_in_nmi(void);
bool pmccount_in_serving_softirq(void);
void pmccount_lock_init(spinlock_t *lock);
unsigned long pmccount_lock_irqsave(spinlock_t *lock);
void pmccount_unlock_irqrestore(spinlock_t *lock, unsigned long flags);
bool pmccount_is_loaded(void);
bool pmccount_may_log(void);
void pmccount_tracepoint_synchronize(void);
struct task_struct *pmccount_first_thread(struct task_struct *task);
struct task_struct *pmccount_next_thread(struct task_struct *task);
struct task_struct *pmccount_next_process(struct task_struct *task);
bool pmccount_is_listed(struct task_struct *task);
bool pmccount_has_perf_events(struct task_struct *task);
bool pmccount_is_leader(struct task_struct *task);
bool pmccount_is_new(struct task_struct *task);
bool pmccount_is_dead(struct task_struct *task);
bool pmccount_in_execve(void);
bool pmccount_shares_mm(void);
struct task_struct *pmccount_leader(struct task_struct *task);
u64 pmccount_process_start_time(struct task_struct *task);
u32 pmccount_tid_in(struct task_struct *task, struct pid_namespace *namespace);

/* In nanoseconds. They are left as they are unless the task is running. */
struct pmccount_times {
	u64 since_update, since_switch, since_tick;
};
void pmccount_task_times(struct task_struct *task, struct pmccount_times *times);
u64 pmccount_run_delay(struct task_struct *task);
unsigned long pmccount_cpu_faults(unsigned int cpu, bool major);

/* These are in call_shims.c. */
struct pmccount_remote_call {
	call_single_data_t ipi;
	raw_spinlock_t sending;
	struct irq_work work;
	void (*function)(void *data);
	void *data;
};
void pmccount_remote_call_init(struct pmccount_remote_call *call, void (*function)(void *), void *data);
bool pmccount_remote_call_ask(struct pmccount_remote_call *call, unsigned int cpu);
void pmccount_run_in_worker(void (*function)(void *), void *data);
void pmccount_run_with_helpers(void (*function)(void *), void *data, unsigned int helpers);
enum { PMCCOUNT_NR_CPUS = NR_CPUS };
void pmccount_run_on_mask(const unsigned long *mask, void (*function)(void *), void *data);
bool pmccount_is_online(unsigned int cpu);
bool pmccount_is_present(unsigned int cpu);

/* These are in cgroup_shims.c. The name is good for as long as the caller is an RCU reader. */
struct cgroup;
struct pmccount_cgroup {
	u64 id, parent;
	const char *name;
	bool is_v2, is_online;
};
void pmccount_describe_cgroup(struct cgroup *cgroup, struct pmccount_cgroup *facts);
u64 pmccount_root_cgroup_id(void);
u64 pmccount_task_cgroup_id(struct task_struct *task);
struct cgroup *pmccount_next_cgroup(struct cgroup *previous);

/* Without CONFIG_DEBUG_FS, the kernel's own functions are inline ones that fail. */
struct dentry *pmccount_debugfs_create_dir(const char *name, struct dentry *parent);
struct dentry *pmccount_debugfs_create_file(const char *name, struct dentry *parent, void *data, const void *operations);
int pmccount_debugfs_rename(struct dentry *file, const char *name);
void pmccount_debugfs_remove(struct dentry *entry);

enum { PMCCOUNT_LOOKUP_FOLLOW = LOOKUP_FOLLOW };
bool pmccount_is_regular(const struct path *path);
struct inode *pmccount_real_inode(const struct path *path);
/* Any write to a file changes one of these. */
struct pmccount_stamp {
	s64 seconds, nanoseconds, size;
};
int pmccount_query_change_time(const struct path *path);
void pmccount_stamp_inode(struct inode *inode, struct pmccount_stamp *stamp);
unsigned long pmccount_map_file(const struct path *path, unsigned long *length);
void pmccount_unmap(unsigned long address, unsigned long length);
struct uprobe *pmccount_uprobe_register(struct inode *inode, loff_t offset, struct uprobe_consumer *consumer);
void pmccount_uprobe_unregister(struct uprobe *uprobe, struct uprobe_consumer *consumer);
void pmccount_uprobe_wait(void);
unsigned long pmccount_user_address(struct pt_regs *regs);
unsigned long pmccount_user_stack(struct pt_regs *regs);
unsigned long pmccount_last_stepped(void);
void pmccount_set_fifth_argument(unsigned long value);
bool pmccount_may_touch(unsigned long address, bool writes);
u32 pmccount_seccomp_filters(void);
u64 pmccount_waited_children_time(void);
unsigned long pmccount_peak_pages(void);

struct linux_binprm;
bool pmccount_is_secret_exec(const struct linux_binprm *program);
bool pmccount_is_in_group_of(struct file *file);
u32 pmccount_responsible_user(const void *credentials);
bool pmccount_are_current_credentials(const void *credentials);
