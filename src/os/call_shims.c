// SPDX-License-Identifier: GPL-2.0

/* Calling a function elsewhere: on another CPU, or in a kernel thread. */

#include "bindings.h"

static void run_remote_call(struct irq_work *work)
{
	struct pmccount_remote_call *call = container_of(work, struct pmccount_remote_call, work);

	call->function(call->data);
}

/* An IPI's handler may take only raw spinlocks, and irq_work_queue_on() is not exported. */
static void queue_remote_call(void *work)
{
	irq_work_queue(work);
}

void pmccount_remote_call_init(struct pmccount_remote_call *call, void (*function)(void *), void *data)
{
	INIT_CSD(&call->ipi, queue_remote_call, &call->work);
	raw_spin_lock_init(&call->sending);
	init_irq_work(&call->work, run_remote_call);
	call->function = function;
	call->data = data;
}

/* Returns false if the CPU is offline. EBUSY means that an earlier IPI has yet to be handled. */
bool pmccount_remote_call_ask(struct pmccount_remote_call *call, unsigned int cpu)
{
	int status;

	guard(raw_spinlock_irqsave)(&call->sending);
	status = smp_call_function_single_async(cpu, &call->ipi);
	return !status || status == -EBUSY;
}

struct delegated {
	struct work_struct work;
	void (*function)(void *data);
	void *data;
};

static void run_delegated(struct work_struct *work)
{
	struct delegated *call = container_of(work, struct delegated, work);

	call->function(call->data);
}

void pmccount_run_in_worker(void (*function)(void *), void *data)
{
	struct delegated call = { .function = function, .data = data };

	INIT_WORK_ONSTACK(&call.work, run_delegated);
	queue_work(system_dfl_wq, &call.work);
	flush_work(&call.work);
	destroy_work_on_stack(&call.work);
}

/* Calls @function here and in up to @helpers kernel threads. Those that have not begun by then never do. */
void pmccount_run_with_helpers(void (*function)(void *), void *data, unsigned int helpers)
{
	struct delegated *calls = kvmalloc_array(helpers, sizeof(*calls), GFP_KERNEL | __GFP_NOWARN);
	unsigned int i;

	for (i = 0; calls && i < helpers; i++) {
		calls[i] = (struct delegated){ .function = function, .data = data };
		INIT_WORK(&calls[i].work, run_delegated);
		queue_work(system_dfl_wq, &calls[i].work);
	}
	function(data);
	while (i--)
		cancel_work_sync(&calls[i].work);
	kvfree(calls);
}

void pmccount_run_on_mask(const unsigned long *mask, void (*function)(void *), void *data)
{
	on_each_cpu_mask(to_cpumask(mask), function, data, true);
}

bool pmccount_is_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

bool pmccount_is_present(unsigned int cpu)
{
	return cpu_present(cpu);
}
