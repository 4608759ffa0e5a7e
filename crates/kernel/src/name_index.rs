//! A hash index over names that are stored elsewhere.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub(crate) struct NameIndex(HashTable<u32>);

impl NameIndex {
    /// Indexes the items `0..len` that have a key.
    pub(crate) fn build<'a>(len: u32, key: impl Fn(u32) -> Option<&'a [u8]>) -> Self {
        let mut table = HashTable::with_capacity(len as usize);
        for (item, name) in (0..len).filter_map(|item| Some((item, key(item)?))) {
            table.insert_unique(hash(name), item, |_| unreachable!("it has room for all"));
        }
        Self(table)
    }

    /// The items that may have this key, in ascending order. The caller compares the keys.
    pub(crate) fn candidates(&self, key: &[u8]) -> impl Iterator<Item = u32> + use<> {
        let mut items: Vec<u32> = self.0.iter_hash(hash(key)).copied().collect();
        items.sort_unstable();
        items.dedup();
        items.into_iter()
    }
}

fn hash(name: &[u8]) -> u64 {
    FxBuildHasher.hash_one(name)
}
