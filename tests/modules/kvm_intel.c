// SPDX-License-Identifier: GPL-2.0
/* Has the name and the parameter by which a KVM that lends the whole PMU to guests is known. */

#include <linux/module.h>

static bool enable_mediated_pmu = true;
module_param(enable_mediated_pmu, bool, 0444);

MODULE_DESCRIPTION("Stands in for KVM, for pmccount's tests");
MODULE_LICENSE("GPL");
