// SPDX-License-Identifier: GPL-2.0
/*
 * Counts the objects that pmccount has taken from kmalloc and not yet freed, whatever their size:
 *
 *   insmod kmallocs.ko; insmod pmccount.ko; cat /sys/module/kmallocs/parameters/objects
 *
 * The parameter `bytes` has their size, and `made` counts the allocations of the thread `watched`.
 *
 * The count is exact, because it follows the kmalloc and kfree tracepoints. /proc/slabinfo is not:
 * it includes the rest of the kernel's objects, and the free ones that each CPU keeps in stock.
 * kfree_rcu() can free an object without the tracepoint, so such an object would look leaked.
 */

#include <linux/hash.h>
#include <linux/hashtable.h>
#include <linux/kallsyms.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <trace/events/kmem.h>

#define CALLER_BITS 10

struct record {
	struct hlist_node node;
	const void *object;
	size_t size;
};

/* Records have a cache of their own, so that allocating one does not fire the kmalloc tracepoint. */
static struct kmem_cache *record_cache;
/* Protects `records`, `objects`, `bytes` and `made`. */
static DEFINE_RAW_SPINLOCK(lock);
static DEFINE_HASHTABLE(records, 12);
static unsigned long objects, bytes, made;
static int watched = -1;
module_param(objects, ulong, 0444);
module_param(bytes, ulong, 0444);
module_param(made, ulong, 0444);
module_param(watched, int, 0644);

/*
 * Rust allocates through two helpers of the kernel's. Depending on tail calls, the tracepoint's
 * caller is then in pmccount, in a helper or in kvrealloc(). No other Rust code runs in the guest.
 */
static bool is_pmccount(unsigned long caller)
{
	/* A symbol is slow to look up, so the answers are cached. */
	static unsigned long ours[1 << CALLER_BITS], others[1 << CALLER_BITS];
	unsigned int slot = hash_long(caller, CALLER_BITS);
	char name[KSYM_SYMBOL_LEN];
	bool found;

	if (READ_ONCE(others[slot]) == caller)
		return false;
	if (READ_ONCE(ours[slot]) == caller)
		return true;
	sprint_symbol(name, caller);
	found = strstr(name, "[pmccount]") || strstarts(name, "rust_helper_") ||
		strstarts(name, "kvrealloc");
	WRITE_ONCE((found ? ours : others)[slot], caller);
	return found;
}

/* A test that fails a task's allocations in turn means pmccount's, so this one is kept out of it. */
static struct record *new_record(void)
{
#ifdef CONFIG_FAULT_INJECTION
	unsigned int countdown = xchg(&current->fail_nth, 0);
	struct record *record = kmem_cache_alloc(record_cache, GFP_ATOMIC);

	WRITE_ONCE(current->fail_nth, countdown);
	return record;
#else
	return kmem_cache_alloc(record_cache, GFP_ATOMIC);
#endif
}

static void on_kmalloc(void *data, unsigned long caller, const void *object, size_t requested,
		       size_t allocated, gfp_t flags, int node)
{
	struct record *record;

	if (ZERO_OR_NULL_PTR(object) || !is_pmccount(caller))
		return;
	record = new_record();
	if (WARN_ON_ONCE(!record))
		return;
	record->object = object;
	record->size = allocated;
	guard(raw_spinlock_irqsave)(&lock);
	hash_add(records, &record->node, (unsigned long)object);
	objects++;
	bytes += allocated;
	made += current->pid == watched;
}

static struct record *take_record(const void *object)
{
	struct record *record;

	guard(raw_spinlock_irqsave)(&lock);
	hash_for_each_possible(records, record, node, (unsigned long)object) {
		if (record->object == object) {
			hash_del(&record->node);
			objects--;
			bytes -= record->size;
			return record;
		}
	}
	return NULL;
}

static void on_kfree(void *data, unsigned long caller, const void *object)
{
	struct record *record = ZERO_OR_NULL_PTR(object) ? NULL : take_record(object);

	if (record)
		kmem_cache_free(record_cache, record);
}

static void __exit kmallocs_exit(void)
{
	struct hlist_node *next;
	struct record *record;
	int bucket;

	unregister_trace_kmalloc(on_kmalloc, NULL);
	unregister_trace_kfree(on_kfree, NULL);
	tracepoint_synchronize_unregister();
	hash_for_each_safe(records, bucket, next, record, node)
		kmem_cache_free(record_cache, record);
	kmem_cache_destroy(record_cache);
}

static int __init kmallocs_init(void)
{
	int error;

	record_cache = KMEM_CACHE(record, 0);
	if (!record_cache)
		return -ENOMEM;
	error = register_trace_kfree(on_kfree, NULL) ?: register_trace_kmalloc(on_kmalloc, NULL);
	if (error) {
		unregister_trace_kfree(on_kfree, NULL);
		tracepoint_synchronize_unregister();
		kmem_cache_destroy(record_cache);
	}
	return error;
}

module_init(kmallocs_init);
module_exit(kmallocs_exit);
MODULE_DESCRIPTION("Counts pmccount's live allocations, for its tests");
MODULE_LICENSE("GPL");
