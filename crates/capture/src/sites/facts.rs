//! Tells the programs where each hooked function lies, and which are parts of others.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use kflame_kernel::{Kernel, Site};
use rustc_hash::FxHashMap;

use crate::bpf::Loaded;
use crate::bpf::types::hook_facts;
use crate::error::Error;

pub(crate) fn publish(
    kernel: &Kernel,
    object: &Loaded,
    sites: &[Site],
    follow_reload: bool,
) -> Result<(), Error> {
    let (table, symbols) = (object.mapping("hook_facts")?, kernel.symbols()?);
    let functions = sites
        .iter()
        .enumerate()
        .filter_map(|(hook, site)| match site {
            Site::Function(it) if it.offset == 0 => Some((hook * size_of::<hook_facts>(), it)),
            _ => None,
        });
    let parts = functions.clone().filter(|(_, it)| it.is_part());
    let families: FxHashMap<_, u16> = parts
        .map(|(_, it)| (&it.module, it.source_name()))
        .zip(1..=u16::MAX)
        .collect();
    for (entry, function) in functions {
        let may_move = follow_reload && function.module.is_some();
        if let Some(bytes) = symbols.bytes_from(function.address).filter(|_| !may_move) {
            table
                .u64(entry + offset_of!(hook_facts, start))
                .store(function.address, Relaxed);
            table
                .u32(entry + offset_of!(hook_facts, bytes))
                .store(bytes, Relaxed);
        }
        if let Some(&family) = families.get(&(&function.module, function.source_name())) {
            table
                .u16(entry + offset_of!(hook_facts, family))
                .store(family, Relaxed);
            table
                .u16(entry + offset_of!(hook_facts, is_part))
                .store(function.is_part().into(), Relaxed);
        }
    }
    Ok(())
}
