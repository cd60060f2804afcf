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
