// SPDX-License-Identifier: MIT OR Apache-2.0
/* Memory that is kept, and memory that is freed in every way there is. */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include "kflame_test.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 14, 0)
#undef alloc_pages_bulk
#define alloc_pages_bulk alloc_pages_bulk_array
#endif

#define OBJECT_BYTES 192
#define BULK 4
#define MOST_LEAKS 100

struct kft_object {
	char before[24];
	struct rcu_head rcu;
};

static struct kmem_cache *cache;

static struct kft_leak {
	void *small, *large, *grown, *cached, *mapped, *bulk[BULK];
	void *exact;
	struct page *pages, *split, *array[BULK];
} leaks[MOST_LEAKS];
static unsigned int leaked;

static KFT_FRAME void kft_leak_slab(struct kft_leak *leak)
{
	leak->small = kmalloc(128, GFP_KERNEL);
	leak->large = kmalloc(32 << 10, GFP_KERNEL);
	leak->grown = krealloc(kmalloc(64, GFP_KERNEL), 1024, GFP_KERNEL);
	leak->cached = kmem_cache_alloc(cache, GFP_KERNEL);
}

static KFT_FRAME bool kft_leak_bulk(struct kft_leak *leak)
{
	return kmem_cache_alloc_bulk(cache, GFP_KERNEL, BULK, leak->bulk);
}

static KFT_FRAME void kft_leak_vmalloc(struct kft_leak *leak)
{
	leak->mapped = vmalloc(3 * PAGE_SIZE);
}

static KFT_FRAME void kft_leak_pages(struct kft_leak *leak)
{
	leak->pages = alloc_pages(GFP_KERNEL, 1);
	leak->exact = alloc_pages_exact(5 * PAGE_SIZE, GFP_KERNEL);
	/* Of these two, the second stays. */
	leak->split = alloc_pages(GFP_KERNEL, 1);
	if (leak->split) {
		split_page(leak->split, 1);
		__free_page(leak->split++);
	}
	leak->array[1] = alloc_page(GFP_KERNEL);
}

static KFT_FRAME void kft_leak_array(struct kft_leak *leak)
{
	while (alloc_pages_bulk(GFP_KERNEL, BULK, leak->array) < BULK)
		cond_resched();
}

KFT_FRAME int kft_run_leak(unsigned int round, unsigned int arg)
{
	struct kft_leak *leak = &leaks[leaked];

	if (leaked == MOST_LEAKS || !kft_leak_bulk(leak))
		return -ENOMEM;
	leaked++;
	kft_leak_slab(leak);
	kft_leak_vmalloc(leak);
	kft_leak_pages(leak);
	kft_leak_array(leak);
	return 0;
}

KFT_FRAME int kft_run_unleak(unsigned int round, unsigned int arg)
{
	while (leaked) {
		struct kft_leak *leak = &leaks[--leaked];

		kfree(leak->small);
		kfree(leak->large);
		kfree(leak->grown);
		if (leak->cached)
			kmem_cache_free(cache, leak->cached);
		kmem_cache_free_bulk(cache, BULK, leak->bulk);
		vfree(leak->mapped);
		if (leak->pages)
			__free_pages(leak->pages, 1);
		if (leak->exact)
			free_pages_exact(leak->exact, 5 * PAGE_SIZE);
		if (leak->split)
			__free_page(leak->split);
		for (int i = 0; i < BULK; i++)
			__free_page(leak->array[i]);
		memset(leak, 0, sizeof(*leak));
	}
	return 0;
}

static void kft_free_later(struct rcu_head *rcu)
{
	kfree(container_of(rcu, struct kft_object, rcu));
}

static void kft_free_bulk_later(struct rcu_head *rcu)
{
	void *object = container_of(rcu, struct kft_object, rcu);

	kmem_cache_free_bulk(cache, 1, &object);
}

KFT_FRAME int kft_run_churn(unsigned int round, unsigned int arg)
{
	struct kft_object *object;
	void *bulk[BULK];

	kfree(krealloc(kmalloc(32, GFP_KERNEL), 512, GFP_KERNEL));
	kvfree(kvmalloc(16 << 10, GFP_KERNEL));
	free_pages(__get_free_pages(GFP_KERNEL, 1), 1);
	if (kmem_cache_alloc_bulk(cache, GFP_KERNEL, BULK, bulk))
		kmem_cache_free_bulk(cache, BULK, bulk);
	if ((object = kmalloc(sizeof(*object), GFP_KERNEL)))
		kfree_rcu(object, rcu);
	/* These two are freed in a softirq, which often breaks into a probe. */
	if ((object = kmalloc(sizeof(*object), GFP_KERNEL)))
		call_rcu(&object->rcu, kft_free_later);
	if ((object = kmem_cache_alloc(cache, GFP_KERNEL)))
		call_rcu(&object->rcu, kft_free_bulk_later);
	if (round % 16)
		return 0;
	vfree(vmalloc(2 * PAGE_SIZE));
	if ((bulk[0] = alloc_pages_exact(3 * PAGE_SIZE, GFP_KERNEL)))
		free_pages_exact(bulk[0], 3 * PAGE_SIZE);
	return 0;
}

KFT_FRAME int kft_run_allocate(unsigned int round, unsigned int bytes)
{
	void *memory = kmalloc(bytes, GFP_KERNEL);

	/* Or the compiler might drop both calls. */
	barrier_data(memory);
	kfree(memory);
	return 0;
}

int kft_memory_init(void)
{
	cache = kmem_cache_create("kflame_test", OBJECT_BYTES, 0, 0, NULL);
	return cache ? 0 : -ENOMEM;
}

void kft_memory_exit(void)
{
	kft_run_unleak(0, 0);
	rcu_barrier();
	kmem_cache_destroy(cache);
}
