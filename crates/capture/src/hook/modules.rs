//! What hooks do to modules: most pin them, and a kprobe dies with its module.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

use kflame_kernel::Site;

use crate::options::Backend;

fn hooked_modules<'a>(
    sites: &'a [Site],
    backends: &'a [Option<Backend>],
) -> impl Iterator<Item = (&'a str, Backend)> {
    let pairs = sites.iter().zip(backends);
    pairs.filter_map(|(site, &backend)| site.module().zip(backend))
}

pub(super) fn pin_note(sites: &[Site], backends: &[Option<Backend>]) -> Option<String> {
    let pinning = hooked_modules(sites, backends).filter(|&(_, it)| it != Backend::Kprobe);
    let pinned: BTreeMap<_, _> = pinning.collect();
    let (&module, &backend) = pinned.first_key_value()?;
    let others = match pinned.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let way_out = match backend {
        Backend::Tracepoint => "",
        _ => "; --follow-reload leaves it free",
    };
    Some(format!(
        "the {backend} hook pins module {}{others}: rmmod fails until kflame ends{way_out}",
        module.escape_debug()
    ))
}

/// Modules that only kprobes are on, each with a sysfs file that dies when it is unloaded.
pub(super) struct Unpinned(Vec<(String, File)>);

impl Unpinned {
    pub fn watch(sites: &[Site], backends: &[Option<Backend>]) -> Self {
        let kprobed = hooked_modules(sites, backends).filter(|&(_, it)| it == Backend::Kprobe);
        let modules: BTreeSet<_> = kprobed.map(|(module, _)| module).collect();
        let open = |module: &str| {
            let file = File::open(format!("/sys/module/{module}/initstate")).ok()?;
            Some((module.to_owned(), file))
        };
        Self(modules.into_iter().filter_map(open).collect())
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        let gone = self
            .0
            .extract_if(.., |(_, file)| file.read_at(&mut [0; 16], 0).is_err());
        let warn = |(module, _): (String, File)| {
            format!(
                "module {} was unloaded, and its hooks with it: later calls are not counted\n  \
                 --follow-reload keeps counting across reloads",
                module.escape_debug()
            )
        };
        gone.map(warn).collect()
    }
}
