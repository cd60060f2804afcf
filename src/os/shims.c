// SPDX-License-Identifier: GPL-2.0

/* Wraps the kernel's macros and inline functions so that Rust can call them. No logic belongs here. */

#include <linux/binfmts.h>
#include <linux/cred.h>
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/ratelimit.h>
#include <linux/sched/clock.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#include <linux/tick.h>
#include <linux/user_namespace.h>
#include <asm/syscall.h>

#include "../../include/pmccount.h"
#include "bindings.h"

/* The probes of fork and exit take spinlocks, which sleep on such a kernel. */
#if defined(CONFIG_PREEMPT_RT) && !defined(has_preemptible_probes)
#error "with CONFIG_PREEMPT_RT, pmccount needs Linux 7.0 or later"
#endif

MODULE_VERSION(PMCCOUNT_VERSION);

/* The kernel crate has no string parameters, and before Linux 7.3 no boolean ones. */
char *pmccount_pid, *pmccount_events, *pmccount_mode;
module_param_named(pid, pmccount_pid, charp, 0);
MODULE_PARM_DESC(pid, "Processes to count, separated by commas");
module_param_named(events, pmccount_events, charp, 0);
MODULE_PARM_DESC(events, "Events to count, spelled as for perf (default: cycles)");
module_param_named(mode, pmccount_mode, charp, 0);
MODULE_PARM_DESC(mode, "auto (the default), raw or shared");
bool pmccount_children = true, pmccount_fast_read = true;
module_param_named(children, pmccount_children, bool, 0);
MODULE_PARM_DESC(children, "Include processes forked from now on (default: 1)");
module_param_named(fast_read, pmccount_fast_read, bool, 0);
MODULE_PARM_DESC(fast_read, "Shared mode: read the registers, not perf's callback (default: 1)");
u64 pmccount_period;
module_param_named(period, pmccount_period, ullong, 0);
MODULE_PARM_DESC(period, "Raw mode: events between overflow interrupts (default: 0, the most)");
u32 pmccount_max_threads = 262144;
module_param_named(max_threads, pmccount_max_threads, uint, 0);
MODULE_PARM_DESC(max_threads, "Most threads followed at once (default: 262144)");

void pmccount_udelay(unsigned long microseconds)
{
	udelay(microseconds);
}

unsigned long pmccount_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void pmccount_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}

bool pmccount_irqs_disabled(void)
{
	return irqs_disabled();
}

bool pmccount_in_nmi(void)
{
	return in_nmi();
}

bool pmccount_in_serving_softirq(void)
{
	return in_serving_softirq();
}

void pmccount_lock_init(spinlock_t *lock)
{
	spin_lock_init(lock);
}

unsigned long pmccount_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

void pmccount_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}

bool pmccount_is_loaded(void)
{
	return READ_ONCE(THIS_MODULE->state) == MODULE_STATE_LIVE;
}

static DEFINE_RATELIMIT_STATE(log_limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

bool pmccount_may_log(void)
{
	return ___ratelimit(&log_limit, "pmccount");
}

void pmccount_tracepoint_synchronize(void)
{
	tracepoint_synchronize_unregister();
}

struct task_struct *pmccount_first_thread(struct task_struct *task)
{
	return list_first_or_null_rcu(&task->signal->thread_head, struct task_struct, thread_node);
}

struct task_struct *pmccount_next_thread(struct task_struct *task)
{
	return __next_thread(task);
}

/* The process after @task, or with NULL the first. After the last it returns NULL. */
struct task_struct *pmccount_next_process(struct task_struct *task)
{
	return list_next_or_null_rcu(&init_task.tasks, &(task ?: &init_task)->tasks, struct task_struct, tasks);
}

bool pmccount_is_listed(struct task_struct *task)
{
	return pid_alive(task);
}

bool pmccount_has_perf_events(struct task_struct *task)
{
	struct perf_event_context *context;

	guard(rcu)();
	context = rcu_dereference(task->perf_event_ctxp);
	return context && READ_ONCE(context->nr_events);
}

/* An exec from another thread takes a leader off the list of processes, and then clears this. */
bool pmccount_is_leader(struct task_struct *task)
{
	return thread_group_leader(task);
}

/* The caller is an RCU reader. The leader is not freed while one of its threads is alive. */
struct task_struct *pmccount_leader(struct task_struct *task)
{
	return pid_alive(task) ? READ_ONCE(task->group_leader) : task;
}

u64 pmccount_process_start_time(struct task_struct *task)
{
	return pid_alive(task) ? pmccount_leader(task)->start_time : 0;
}

u32 pmccount_tid_in(struct task_struct *task, struct pid_namespace *namespace)
{
	return task_pid_nr_ns(task, namespace);
}

void pmccount_task_times(struct task_struct *task, struct pmccount_times *times)
{
	unsigned int cpu = task_cpu(task);
	u64 now;

	smp_rmb();
	if (!READ_ONCE(task->on_cpu))
		return;
	now = cpu_clock(cpu);
	times->since_update = now - READ_ONCE(task->se.exec_start);
	times->since_switch = U64_MAX;
#ifdef CONFIG_SCHED_INFO
	times->since_switch = now - READ_ONCE(task->sched_info.last_arrival);
#endif
	/* Another CPU does the scheduler's tick for a nohz_full one, once a second. */
	times->since_tick = NSEC_PER_SEC;
	if (!tick_nohz_full_cpu(cpu))
		div64_u64_rem(ktime_get_mono_fast_ns(), TICK_NSEC, &times->since_tick);
	smp_rmb();
}

u64 pmccount_run_delay(struct task_struct *task)
{
#ifdef CONFIG_SCHED_INFO
	return READ_ONCE(task->sched_info.run_delay);
#else
	return 0;
#endif
}

unsigned long pmccount_cpu_faults(unsigned int cpu, bool major)
{
#ifdef CONFIG_VM_EVENT_COUNTERS
	return READ_ONCE(per_cpu(vm_event_states, cpu).event[major ? PGMAJFAULT : PGFAULT]);
#else
	return 0;
#endif
}

bool pmccount_is_new(struct task_struct *task)
{
	return smp_load_acquire(&task->__state) == TASK_NEW;
}

bool pmccount_is_dead(struct task_struct *task)
{
	return smp_load_acquire(&task->__state) == TASK_DEAD && !smp_load_acquire(&task->on_cpu);
}

bool pmccount_in_execve(void)
{
	return current->in_execve;
}

/* The current task has an address space. Each thread that runs in it holds one reference. */
bool pmccount_shares_mm(void)
{
	return atomic_read(&current->mm->mm_users) > get_nr_threads(current);
}

struct dentry *pmccount_debugfs_create_dir(const char *name, struct dentry *parent)
{
	return debugfs_create_dir(name, parent);
}

struct dentry *pmccount_debugfs_create_file(const char *name, struct dentry *parent, void *data, const void *operations)
{
	const struct file_operations *fops = operations;

	return debugfs_create_file(name, fops->write ? 0600 : 0400, parent, data, fops);
}

int pmccount_debugfs_rename(struct dentry *file, const char *name)
{
	return debugfs_change_name(file, "%s", name);
}

void pmccount_debugfs_remove(struct dentry *entry)
{
	debugfs_remove(entry);
}

bool pmccount_is_regular(const struct path *path)
{
	return d_is_reg(path->dentry);
}

struct inode *pmccount_real_inode(const struct path *path)
{
	return d_real_inode(path->dentry);
}

/* Once this time has been asked for, most file systems give the next change a finer one than the tick's. */
int pmccount_query_change_time(const struct path *path)
{
	struct kstat stat;

	return vfs_getattr(path, &stat, STATX_CTIME, AT_STATX_SYNC_AS_STAT);
}

void pmccount_stamp_inode(struct inode *inode, struct pmccount_stamp *stamp)
{
	stamp->seconds = inode_get_ctime_sec(inode);
	stamp->nanoseconds = inode_get_ctime_nsec(inode);
	stamp->size = i_size_read(inode);
}

/* Maps the whole file in the current process, and returns its address or an error. */
unsigned long pmccount_map_file(const struct path *path, unsigned long *length)
{
	struct file *file = dentry_open(path, O_RDONLY | O_LARGEFILE, current_cred());
	unsigned long address;

	if (IS_ERR(file))
		return PTR_ERR(file);
	*length = i_size_read(file_inode(file));
	address = vm_mmap(file, 0, *length, PROT_READ, MAP_PRIVATE, 0);
	fput(file);
	return address;
}

void pmccount_unmap(unsigned long address, unsigned long length)
{
	vm_munmap(address, length);
}

struct uprobe *pmccount_uprobe_register(struct inode *inode, loff_t offset, struct uprobe_consumer *consumer)
{
	return uprobe_register(inode, offset, 0, consumer);
}

void pmccount_uprobe_unregister(struct uprobe *uprobe, struct uprobe_consumer *consumer)
{
	uprobe_unregister_nosync(uprobe, consumer);
}

void pmccount_uprobe_wait(void)
{
	uprobe_unregister_sync();
}

unsigned long pmccount_user_address(struct pt_regs *regs)
{
	return instruction_pointer(regs);
}

unsigned long pmccount_user_stack(struct pt_regs *regs)
{
	return user_stack_pointer(regs);
}

unsigned long pmccount_last_stepped(void)
{
#ifdef CONFIG_UPROBES
	return current->utask ? current->utask->vaddr : 0;
#else
	return 0;
#endif
}

void pmccount_set_fifth_argument(unsigned long value)
{
	struct pt_regs *regs = current_pt_regs();
	unsigned long arguments[6];

	syscall_get_arguments(current, regs, arguments);
	arguments[4] = value;
	syscall_set_arguments(current, regs, arguments);
}

/* This takes no lock. The tree is safe to search under RCU, and a VMA's memory stays a VMA's meanwhile. */
bool pmccount_may_touch(unsigned long address, bool writes)
{
	struct vm_area_struct *vma;

	guard(rcu)();
	vma = mtree_load(&current->mm->mm_mt, untagged_addr(address));
	return vma && data_race(vma->vm_flags) & (writes ? VM_WRITE : VM_READ);
}

u32 pmccount_seccomp_filters(void)
{
#ifdef CONFIG_SECCOMP
	return atomic_read(&current->seccomp.filter_count);
#else
	return 0;
#endif
}

u64 pmccount_waited_children_time(void)
{
	return data_race(current->signal->cutime + current->signal->cstime);
}

unsigned long pmccount_peak_pages(void)
{
	return current->mm ? get_mm_hiwater_rss(current->mm) : 0;
}

/* The program has gained privilege, or its user may not read it. */
bool pmccount_is_secret_exec(const struct linux_binprm *program)
{
	return program->secureexec || program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP;
}

/* The file's group is not root's and may read and write it, and the caller is in that group. */
bool pmccount_is_in_group_of(struct file *file)
{
	struct inode *inode = file_inode(file);
	kgid_t group = inode->i_gid;

	return !gid_eq(group, GLOBAL_ROOT_GID) && (inode->i_mode & 0060) == 0060 && in_group_p(group);
}

/* The effective user, or the user who made its namespace and so commands all the IDs in that. */
u32 pmccount_responsible_user(const void *credentials)
{
	const struct cred *cred = credentials;
	const struct user_namespace *namespace;
	kuid_t user = cred->euid;

	for (namespace = cred->user_ns; namespace; namespace = namespace->parent)
		if (!uid_eq(namespace->owner, GLOBAL_ROOT_UID))
			user = namespace->owner;
	return __kuid_val(user);
}

bool pmccount_are_current_credentials(const void *credentials)
{
	return current_cred() == credentials;
}

int pmccount_read_cpu_outlined(const struct pmccount_set *set, u64 *counts)
{
	return pmccount_read_cpu(set, counts);
}
EXPORT_SYMBOL_GPL(pmccount_read_cpu_outlined);

int pmccount_read_task_outlined(const struct pmccount_set *set, u64 *counts)
{
	return pmccount_read_task(set, counts);
}
EXPORT_SYMBOL_GPL(pmccount_read_task_outlined);

/* The rest of the in-kernel API. Rust defines these functions, but cannot export symbols. */
EXPORT_SYMBOL_GPL(pmccount_open);
EXPORT_SYMBOL_GPL(pmccount_close);
EXPORT_SYMBOL_GPL(pmccount_size);
EXPORT_SYMBOL_GPL(pmccount_event_of);
EXPORT_SYMBOL_GPL(__pmccount_read_event);
EXPORT_SYMBOL_GPL(__pmccount_read_cpu);
EXPORT_SYMBOL_GPL(__pmccount_read_task);
