//! Tells which objects had no symbols, and what would help.

use std::collections::BTreeMap;

use kflame_profile::text::printable;

use crate::sideband::{ImageId, ImageKind, Machine};

const MOST_LISTED: usize = 6;

/// Counts places, not samples.
#[derive(Default)]
pub(super) struct Missing {
    /// Named and unnamed.
    images: BTreeMap<ImageId, (u64, u64)>,
    pub kernel: bool,
}

impl Missing {
    pub fn count(&mut self, image: ImageId, is_named: bool) {
        let (named, unnamed) = self.images.entry(image).or_default();
        *if is_named { named } else { unnamed } += 1;
    }

    /// How many objects gave no name at all.
    pub fn objects(&self) -> u64 {
        let images = self.images.values().filter(|&&(named, _)| named == 0);
        images.count() as u64 + u64::from(self.kernel)
    }

    pub fn warnings(&self, machine: &Machine) -> Vec<String> {
        let kernel = self.kernel.then(|| {
            let id = match machine.kernel_build_id() {
                Some(id) => format!("build id {id}"),
                None => "no build id recorded".into(),
            };
            format!(
                "no symbols for the recorded kernel ({id})\n  give --kallsyms with the recorded \
                 machine's /proc/kallsyms, read as root, or --vmlinux with its kernel"
            )
        });
        let modules = self.list(machine, true).map(|list| {
            format!(
                "no symbols for these modules:{list}\n  give --kallsyms from the recorded boot, \
                 or --symfs with a folder that holds their files, uncompressed"
            )
        });
        let files = self.list(machine, false).map(|list| {
            format!(
                "no symbols for these files:{list}\n  install their debug packages, or give \
                 --symfs with a folder that holds the recorded machine's files"
            )
        });
        [kernel, modules, files].into_iter().flatten().collect()
    }

    /// A line for each, the busiest first.
    fn list(&self, machine: &Machine, modules: bool) -> Option<String> {
        let is_wanted = |id| (machine.image(id).kind == ImageKind::Module) == modules;
        let mut images = Vec::from_iter(&self.images);
        images.retain(|&(&id, &(named, _))| named == 0 && is_wanted(id));
        images.sort_by_key(|&(_, &(_, unnamed))| std::cmp::Reverse(unnamed));
        let mut list = String::new();
        for &(&id, _) in images.iter().take(MOST_LISTED) {
            let path = machine.image(id).path().to_string_lossy();
            list += &format!("\n    {}", printable(&path));
            list.extend(machine.build_id(id).map(|id| format!(" (build id {id})")));
        }
        if images.len() > MOST_LISTED {
            list += &format!("\n    and {} more", images.len() - MOST_LISTED);
        }
        (!list.is_empty()).then_some(list)
    }
}
