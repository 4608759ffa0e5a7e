//! A hash index over names that are stored elsewhere, built with two allocations.

use std::hash::Hasher;

use rustc_hash::FxHasher;

const END: u32 = u32::MAX;
/// Look-ups are few, so a small table pays.
const ITEMS_PER_CHAIN: usize = 8;

pub(crate) struct NameIndex {
    heads: Vec<u32>,
    next: Vec<u32>,
}

impl NameIndex {
    /// Indexes the items `0..len` that have a key.
    pub(crate) fn build<'a>(len: u32, key: impl Fn(u32) -> Option<&'a [u8]>) -> Self {
        let mut index = Self {
            heads: vec![END; (len as usize / ITEMS_PER_CHAIN).next_power_of_two()],
            next: vec![END; len as usize],
        };
        // Backwards, so that each chain ends up in ascending order.
        for item in (0..len).rev() {
            if let Some(key) = key(item) {
                let bucket = index.bucket(key);
                index.next[item as usize] = std::mem::replace(&mut index.heads[bucket], item);
            }
        }
        index
    }

    /// The items that may have this key, in ascending order. The caller compares the keys.
    pub(crate) fn candidates(&self, key: &[u8]) -> impl Iterator<Item = u32> + use<'_> {
        let link = |item: u32| (item != END).then_some(item);
        let first = link(self.heads[self.bucket(key)]);
        std::iter::successors(first, move |&item| link(self.next[item as usize]))
    }

    fn bucket(&self, key: &[u8]) -> usize {
        let mut hasher = FxHasher::default();
        hasher.write(key);
        hasher.finish() as usize & (self.heads.len() - 1)
    }
}
