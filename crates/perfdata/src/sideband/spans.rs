//! What lies where in one address space.

use std::collections::BTreeMap;

use super::ImageId;

/// Part of an image, at some addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    /// As it was mapped, though others may since have covered some of it.
    pub start: u64,
    pub bytes: u64,
    /// The offset of `start` into the image.
    pub offset: u64,
    pub image: ImageId,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Spans {
    /// By their starts, with their ends. None overlap.
    spans: BTreeMap<u64, (u64, Mapping)>,
    /// Two address spaces with one version are the same.
    pub version: u64,
}

impl Spans {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let (_, (end, mapping)) = self.spans.range(..=address).next_back()?;
        (address < *end).then_some(mapping)
    }

    /// Covers whatever lay there.
    pub fn insert(&mut self, mapping: Mapping) {
        let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.bytes));
        if start == end {
            return;
        }
        while let Some((&old_start, &(old_end, old))) = self.spans.range(..end).next_back()
            && old_end > start
        {
            self.spans.remove(&old_start);
            if old_start < start {
                self.spans.insert(old_start, (start, old));
            }
            if old_end > end {
                self.spans.insert(end, (old_end, old));
            }
        }
        self.spans.insert(start, (end, mapping));
    }

    pub fn remove(&mut self, start: u64) {
        self.spans.remove(&start);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_address_belongs_to_the_last_mapping_over_it(
            places in prop::collection::vec((0..40u64, 0..20u64), 0..12),
        ) {
            let mapping = |(image, &(start, bytes))| {
                Mapping { start, bytes, offset: 0, image: ImageId(image) }
            };
            let mappings: Vec<_> = places.iter().enumerate().map(mapping).collect();
            let mut spans = Spans::default();
            mappings.iter().for_each(|&it| spans.insert(it));
            for address in 0..60 {
                let holds = |it: &&Mapping| (it.start..it.start + it.bytes).contains(&address);
                prop_assert_eq!(spans.at(address), mappings.iter().rfind(holds));
            }
        }
    }
}
