//! `leaks`: spans from each way to allocate memory to each way to free it.

use anyhow::Context;
use kflame_capture::{SpanHook, SpanOptions, SpanPart, SpanReport, page_size};
use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site, Tag, machinery};
use kflame_profile::text::{amount, counted};
use kflame_profile::{CallCost, Frame, FrameKind, Metric, Profile, Unit};

use super::canvas::{self, Canvas};
use super::{Subject, functions_named};
use crate::Findings;

/// Enough to see from a page's allocation out to the slab allocator that wants it.
const LEAST_DEPTH: usize = 16;
/// `__GFP_MOVABLE` marks the page cache and the memory of processes.
const MOVABLE: u32 = 8;
/// `__GFP_COMP`
const COMPOUND: u32 = 1 << 18;

/// What is allocated beneath one of these is an allocator's own: the pages of a slab or of a
/// vmalloc, whose objects are counted themselves, and what it keeps for later, such as sheaves.
const ALLOCATORS: [&str; 27] = [
    "slab_alloc",
    "new_slab",
    "allocate_slab",
    "alloc_slab_page",
    "alloc_slab_obj_exts",
    "memcg_alloc_slab_cgroups",
    "refill_objects",
    "refill_sheaf",
    "alloc_empty_sheaf",
    "pcs_replace_empty_main",
    "pcs_replace_full_main",
    "kfree_rcu_sheaf",
    "kmem_cache_prefill_sheaf",
    "kmem_cache_alloc",
    "kmem_cache_alloc_bulk",
    "kmem_cache_free",
    "kmem_cache_free_bulk",
    "kmalloc_large",
    "kmalloc_large_node",
    "kfree",
    "kvfree_call_rcu",
    "fill_page_cache_func",
    "vmalloc_node_range",
    "alloc_vmap_area",
    "free_vmap_area_noflush",
    "purge_vmap_area_lazy",
    "pte_alloc_kernel",
];

pub struct Leaks;

/// A hook's name, its part, and the texts of its filter, its weight and its key.
type Way = (
    &'static str,
    SpanPart,
    Option<String>,
    Option<String>,
    String,
);

fn ways(kernel: &Kernel) -> anyhow::Result<Vec<Way>> {
    use SpanPart::{Begins, BeginsMany, Ends, EndsMany};
    let page = page_size();
    let allocates = |name, part, filter: &str, bytes: &str, key: &str| {
        (
            name,
            part,
            Some(filter.into()),
            Some(bytes.into()),
            key.into(),
        )
    };
    let frees = |name, part, key: &str| (name, part, None, None, key.into());
    // Before 6.3 it takes the head and its offset in the object, or else no head and the object.
    let of_rcu = match kernel.version() < (6, 3) {
        true => "(u64)arg1 + (arg0 != 0) * ((u64)arg0 - 2 * (u64)arg1)",
        false => "arg1",
    };
    let in_bulk = match kernel.version() < (6, 10) {
        true => "__alloc_pages_bulk",
        false => "alloc_pages_bulk",
    };
    let unmovable = format!("page_array && !(arg0 & {MOVABLE})");
    let page_type = kernel.types(None)?.find(Tag::Struct, "page").found();
    let distance = page_type
        .and_then(|it| it.size())
        .context("the kernel's BTF lacks struct page")?;
    Ok(vec![
        allocates("tp:kmalloc", Begins, "ptr", "bytes_alloc", "ptr"),
        allocates("tp:kmem_cache_alloc", Begins, "ptr", "s->size", "ptr"),
        // A block that is not compound can be split, and be freed page by page.
        allocates(
            "tp:mm_page_alloc",
            BeginsMany,
            &format!("page && !(arg2 & {MOVABLE})"),
            &format!("{page}UL << order * !!(arg2 & {COMPOUND})"),
            &format!("page, 1 << order * !(arg2 & {COMPOUND}), {distance}"),
        ),
        allocates(
            "cma_alloc",
            BeginsMany,
            "$retval",
            &page.to_string(),
            &format!("$retval, arg1, {distance}"),
        ),
        // It fills the gaps in an array. The pages that are there at its entry weigh nothing.
        allocates(in_bulk, BeginsMany, &unmovable, "0", "page_array, nr_pages"),
        allocates(
            in_bulk,
            BeginsMany,
            &unmovable,
            &page.to_string(),
            "page_array, $retval",
        ),
        allocates(
            "kmem_cache_alloc_bulk",
            BeginsMany,
            "$retval",
            "arg0->size",
            "arg3, arg2",
        ),
        allocates(
            "__vmalloc_node_range",
            Begins,
            "$retval",
            &format!("(arg0 + {page} - 1) & -{page}L"),
            "$retval",
        ),
        frees("tp:kfree", Ends, "ptr"),
        frees("tp:kmem_cache_free", Ends, "ptr"),
        frees(
            "tp:mm_page_free",
            EndsMany,
            &format!("page, 1 << order, {distance}"),
        ),
        // None of the rest passes a tracepoint with the address, or only seconds later.
        frees("kmem_cache_free_bulk", EndsMany, "arg2, arg1"),
        frees("kvfree_call_rcu", Ends, of_rcu),
        frees("kfree_nolock", Ends, "arg0"),
        frees("kfree_call_rcu_nolock", Ends, "arg1"),
        frees("vfree", Ends, "arg0"),
        frees("vfree_atomic", Ends, "arg0"),
    ])
}

fn is_allocators_own(frames: &[&Frame]) -> bool {
    let is_own =
        |it: &&&Frame| it.kind == FrameKind::Kernel && !machinery::starts_interrupt(&it.name);
    // The first is the function that has made the allocation.
    frames.iter().skip(1).take_while(is_own).any(|frame| {
        let name = frame.name.split('.').next().unwrap_or_default();
        frame.module.is_none()
            && ALLOCATORS.contains(&name.trim_start_matches('_').trim_end_matches("_noprof"))
    })
}

impl Subject for Leaks {
    fn metrics(&self) -> Vec<Metric> {
        vec![Metric::new("bytes", Unit::Bytes), Metric::count("objects")]
    }

    fn hooks(&self, kernel: &Kernel, options: &mut SpanOptions) -> anyhow::Result<Vec<SpanHook>> {
        options.stacks.depth = options.stacks.depth.max(LEAST_DEPTH);
        let mut hooks = Vec::new();
        for (name, part, mut filter, weight, key) in ways(kernel)? {
            if let (Some(own), Some(users)) = (&mut filter, &options.hooks.filter) {
                *own = format!("({own}) && ({users})");
            }
            let sites = match name.strip_prefix("tp:") {
                Some(tracepoint) => vec![kernel.own_tracepoint("kmem", tracepoint)?],
                None => functions_named(kernel, name)?,
            };
            // A `.part` is reached through its function, unless the kernel's own code inlines that.
            let is_whole = |site: &Site| !matches!(site, Site::Function(it) if it.is_clone());
            for site in sites.into_iter().filter(is_whole) {
                hooks.push(SpanHook {
                    site,
                    part,
                    filter: filter.as_deref().map(str::parse).transpose()?,
                    weight: weight.as_deref().map(str::parse).transpose()?,
                    key: Expression::list(&key)?,
                });
            }
        }
        Ok(hooks)
    }

    fn draw(
        &mut self,
        report: &SpanReport,
        canvas: &mut Canvas,
        profile: &mut Profile,
    ) -> Vec<CallCost> {
        canvas.place(report, profile, |stack| {
            let frames: Vec<_> = canvas::frames(report, stack).collect();
            (!is_allocators_own(&frames))
                .then(|| (canvas::labels(report, stack).cloned().collect(), frames))
        });
        for (stack, node) in canvas.placed(report) {
            let (bytes, objects) = (stack.figures.open_weight, stack.figures.open);
            canvas.add(node, &[bytes, if bytes > 0 { objects } else { 0 }]);
        }
        Vec::new()
    }

    fn add_to(&self, _: &SpanReport, profile: &Profile, findings: &mut Findings) {
        let (bytes, objects) = (profile.total(0), profile.total(1));
        findings.add_to_summary("bytes", bytes);
        findings.add_to_summary("objects", objects);
        let bytes = amount(bytes as f64, Unit::Bytes);
        findings.lines.push(format!(
            "not freed: {bytes} in {}",
            counted(objects, "object")
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_allocator_takes_for_itself_is_left_out() {
        for (stack, expected) in [
            ("__alloc_pages_noprof allocate_slab.isra.0 probe", true),
            ("__kmalloc_noprof __alloc_empty_sheaf kfree probe", true),
            ("__kmalloc_large_node_noprof __kmalloc_noprof probe", false),
            ("kmem_cache_alloc_noprof destructor kfree_skb", false),
            (
                "__kmalloc_noprof poll asm_common_interrupt el1h_64_irq kfree",
                false,
            ),
        ] {
            let frames: Vec<_> = stack.split(' ').map(Frame::kernel).collect();
            assert_eq!(
                is_allocators_own(&Vec::from_iter(&frames)),
                expected,
                "{stack}"
            );
        }
    }
}
