// SPDX-License-Identifier: GPL-2.0

/* The macros and inline functions that src/pmu needs, as functions that Rust can call. */

#include <linux/cpu.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/irq.h>
#include <linux/kernel_stat.h>
#include <linux/mount.h>
#include <linux/tick.h>
#include <linux/topology.h>

#include "pmu_bindings.h"

int pmccount_hotplug_setup(pmccount_hotplug_fn online, pmccount_hotplug_fn offline)
{
	return cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "pmccount:online", online, offline);
}

int pmccount_hotplug_setup_dead(pmccount_hotplug_fn dead)
{
	return cpuhp_setup_state_multi(CPUHP_BP_PREPARE_DYN, "pmccount:dead", NULL, dead);
}

int pmccount_hotplug_add(int state, struct hlist_node *node)
{
	return cpuhp_state_add_instance_nocalls(state, node);
}

void pmccount_hotplug_remove(int state, struct hlist_node *node)
{
	cpuhp_state_remove_instance_nocalls(state, node);
}

void pmccount_hotplug_release(int state)
{
	cpuhp_remove_multi_state(state);
}

void pmccount_hotplug_lock(void)
{
	cpus_read_lock();
}

void pmccount_hotplug_unlock(void)
{
	cpus_read_unlock();
}

void pmccount_perf_read(struct perf_event *event)
{
	event->pmu->read(event);
}

void pmccount_perf_pause(struct perf_event *event)
{
	event->pmu->pmu_disable(event->pmu);
	event->pmu->stop(event, PERF_EF_UPDATE);
	event->pmu->pmu_enable(event->pmu);
}

void pmccount_perf_resume(struct perf_event *event)
{
	event->pmu->pmu_disable(event->pmu);
	event->pmu->start(event, PERF_EF_RELOAD);
	event->pmu->pmu_enable(event->pmu);
}

bool pmccount_perf_has_interrupt(struct perf_event *event)
{
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
}

/* How many events the CPU of @event has open on the same PMU, with @event itself. */
unsigned int pmccount_perf_events_beside(struct perf_event *event)
{
	return READ_ONCE(event->pmu_ctx->nr_events);
}

int pmccount_perf_pmu_type(struct perf_event *event)
{
	return event->pmu->type;
}

const char *pmccount_perf_pmu_name(struct perf_event *event)
{
	return event->pmu->name ?: "";
}

void pmccount_irq_work_init(struct irq_work *work, void (*run)(struct irq_work *))
{
	*work = IRQ_WORK_INIT_HARD(run);
}

bool pmccount_is_nohz_full(unsigned int cpu)
{
	return tick_nohz_full_cpu(cpu);
}

bool pmccount_has_idle_time(void)
{
	/* The tick's code reads a clock that warns while timekeeping is suspended. */
	return IS_ENABLED(has_live_idle_time) || system_state != SYSTEM_SUSPEND;
}

u64 pmccount_time_outside_kernel(unsigned int cpu)
{
#ifdef has_live_idle_time
	return kcpustat_field(CPUTIME_USER, cpu) + kcpustat_field(CPUTIME_NICE, cpu) +
	       kcpustat_field(CPUTIME_IDLE, cpu) + kcpustat_field(CPUTIME_IOWAIT, cpu);
#else
	/* Here the CPU's statistics get its idle time only when it wakes, so the tick's code is asked. */
	struct kernel_cpustat *times = &kcpustat_cpu(cpu);

	return kcpustat_field(times, CPUTIME_USER, cpu) + kcpustat_field(times, CPUTIME_NICE, cpu) +
	       (get_cpu_idle_time_us(cpu, NULL) + get_cpu_iowait_time_us(cpu, NULL)) * NSEC_PER_USEC;
#endif
}

bool pmccount_is_kvm_going_live(unsigned long state, const void *module)
{
	const char *name = ((const struct module *)module)->name;

	return state == MODULE_STATE_LIVE && (!strcmp(name, "kvm_intel") || !strcmp(name, "kvm_amd"));
}

#ifdef CONFIG_X86

/* The filesystem has to be built in, because put_filesystem() is not exported. */
int pmccount_first_byte(const char *filesystem, const char *path)
{
	struct file_system_type *type = get_fs_type(filesystem);
	struct vfsmount *mount;
	struct file *file;
	loff_t position = 0;
	int result = -ENOENT;
	u8 byte;

	/* A task that is closing its files on its way out has left its namespaces. */
	if (!current->nsproxy)
		return -ESRCH;
	mount = vfs_kern_mount(type, SB_KERNMOUNT, filesystem, NULL);
	if (IS_ERR(mount))
		return PTR_ERR(mount);
	file = file_open_root_mnt(mount, path, O_RDONLY, 0);
	if (!IS_ERR(file)) {
		if (kernel_read(file, &byte, 1, &position) == 1)
			result = byte;
		__fput_sync(file);
	}
	mntput(mount);
	return result;
}

void pmccount_make_deferrable(struct delayed_work *work)
{
	work->timer.flags |= TIMER_DEFERRABLE;
}

/* apic_read() and apic_write() go through static calls that modules cannot use. */
u32 pmccount_apic_read(u32 reg)
{
	return apic->read(reg);
}

void pmccount_apic_write(u32 reg, u32 value)
{
	apic->write(reg, value);
}

#elif defined(CONFIG_ARM64) || defined(CONFIG_ARM)

bool pmccount_has_sibling(unsigned int cpu)
{
	return cpumask_weight(topology_sibling_cpumask(cpu)) > 1;
}

bool pmccount_irq_is_per_cpu(unsigned int irq)
{
	return irq_is_percpu_devid(irq);
}

static DEFINE_PER_CPU(char, ppi_identity);

int pmccount_request_ppi(unsigned int irq, irq_handler_t handler)
{
	return request_percpu_irq(irq, handler, "pmccount", &ppi_identity);
}

void pmccount_free_ppi(unsigned int irq)
{
	free_percpu_irq(irq, &ppi_identity);
}

int pmccount_aim_irq(unsigned int irq, unsigned int cpu)
{
	return irq_force_affinity(irq, cpumask_of(cpu));
}

struct device_node *pmccount_irq_owner(struct device_node *node, int index)
{
	return of_parse_phandle(node, "interrupt-affinity", index);
}

void pmccount_node_put(struct device_node *node)
{
	of_node_put(node);
}

#endif
