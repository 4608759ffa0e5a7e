//! The functions that a sample must lie beneath.

use kflame_kernel::Symbol;
use kflame_profile::Frame;
use rustc_hash::FxHashMap;

/// Functions by the names that the kernel gives their frames, so a reloaded module still matches.
#[derive(Clone, Debug, Default)]
pub struct FunctionSet(FxHashMap<String, Vec<(Option<String>, u64)>>);

impl FunctionSet {
    pub fn insert(&mut self, symbol: Symbol<'_>) {
        let places = self.0.entry(symbol.name.to_owned()).or_default();
        places.push((symbol.module.map(Into::into), symbol.address));
    }

    pub(super) fn holds(&self, frame: &Frame) -> bool {
        let mut places = self.0.get(&frame.name).into_iter().flatten();
        places.any(|(module, address)| {
            let cannot_tell_apart = frame.namesake == 0 || *address == 0;
            *module == frame.module && (cannot_tell_apart || frame.namesake == *address)
        })
    }
}
