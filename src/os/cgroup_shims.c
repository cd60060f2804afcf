// SPDX-License-Identifier: GPL-2.0

/* Wraps the kernel's inline functions on cgroups. Without CONFIG_CGROUPS there is only the root. */

#include <linux/cgroup.h>

#include "bindings.h"

#ifdef CONFIG_CGROUPS

void pmccount_describe_cgroup(struct cgroup *cgroup, struct pmccount_cgroup *facts)
{
	guard(rcu)();
	facts->id = cgroup_id(cgroup);
	facts->parent = cgroup_id(cgroup_parent(cgroup) ?: cgroup);
	facts->name = rcu_dereference(cgroup->kn->name);
	facts->is_v2 = cgroup->root == &cgrp_dfl_root;
	facts->is_online = READ_ONCE(cgroup->self.flags) & CSS_ONLINE;
}

u64 pmccount_root_cgroup_id(void)
{
	return cgroup_id(&cgrp_dfl_root.cgrp);
}

u64 pmccount_task_cgroup_id(struct task_struct *task)
{
	guard(rcu)();
	return cgroup_id(task_dfl_cgroup(task));
}

/*
 * Takes a reference to the cgroup after @previous, or with NULL to the first below the root, and
 * drops the reference to @previous. After the last it returns NULL.
 */
struct cgroup *pmccount_next_cgroup(struct cgroup *previous)
{
	struct cgroup_subsys_state *root = &cgrp_dfl_root.cgrp.self;
	struct cgroup_subsys_state *next = previous ? &previous->self : root;

	scoped_guard(rcu) {
		do
			next = css_next_descendant_pre(next, root);
		while (next && !css_tryget(next));
	}
	if (previous)
		cgroup_put(previous);
	return next ? next->cgroup : NULL;
}

#else

void pmccount_describe_cgroup(struct cgroup *cgroup, struct pmccount_cgroup *facts)
{
}

u64 pmccount_root_cgroup_id(void)
{
	return 1;
}

u64 pmccount_task_cgroup_id(struct task_struct *task)
{
	return 1;
}

struct cgroup *pmccount_next_cgroup(struct cgroup *previous)
{
	return NULL;
}

#endif
