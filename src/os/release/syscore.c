// SPDX-License-Identifier: GPL-2.0

/*
 * Before Linux 6.19, a syscore callback is given no data. So one pair of them is registered, and goes
 * through a list of those that do take data.
 */

#include <linux/mutex.h>

#include "../bindings.h"

/* The callbacks run with one CPU online and interrupts off, so they need no lock. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(users);

static int suspend_all(void)
{
	struct pmccount_syscore *user;

	list_for_each_entry_reverse(user, &users, node)
		user->ops->suspend(user->data);
	return 0;
}

static void resume_all(void)
{
	struct pmccount_syscore *user;

	list_for_each_entry(user, &users, node)
		user->ops->resume(user->data);
}

static struct syscore_ops operations = { .suspend = suspend_all, .resume = resume_all };

void pmccount_register_syscore(struct pmccount_syscore *user)
{
	guard(mutex)(&lock);
	list_add_tail(&user->node, &users);
	if (list_is_singular(&users))
		register_syscore_ops(&operations);
}

void pmccount_unregister_syscore(struct pmccount_syscore *user)
{
	guard(mutex)(&lock);
	list_del(&user->node);
	if (list_empty(&users))
		unregister_syscore_ops(&operations);
}
