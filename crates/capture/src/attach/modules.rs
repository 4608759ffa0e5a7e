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

pub(super) fn pin_note(
    sites: &[Site],
    backends: &[Option<Backend>],
    offers_follow_reload: bool,
) -> Option<String> {
    let pinning = hooked_modules(sites, backends).filter(|&(_, it)| it != Backend::Kprobe);
    let pinned: BTreeMap<_, _> = pinning.collect();
    let (&module, &backend) = pinned.first_key_value()?;
    let others = match pinned.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let way_out = match offers_follow_reload && backend != Backend::Tracepoint {
        true => "; --follow-reload leaves it free",
        false => "",
    };
    Some(format!(
        "the {backend} hook pins module {}{others}: rmmod fails until kflame ends{way_out}",
        module.escape_debug()
    ))
}

/// Modules that only kprobes are on, each with a sysfs file that dies when it is unloaded.
pub(super) struct Unpinned {
    modules: Vec<(String, File)>,
    offers_follow_reload: bool,
}

impl Unpinned {
    pub fn watch(sites: &[Site], backends: &[Option<Backend>], offers_follow_reload: bool) -> Self {
        let kprobed = hooked_modules(sites, backends).filter(|&(_, it)| it == Backend::Kprobe);
        let modules: BTreeSet<_> = kprobed.map(|(module, _)| module).collect();
        let open = |module: &str| {
            let file = File::open(format!("/sys/module/{module}/initstate")).ok()?;
            Some((module.to_owned(), file))
        };
        Self {
            modules: modules.into_iter().filter_map(open).collect(),
            offers_follow_reload,
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        let way_out = match self.offers_follow_reload {
            true => "--follow-reload keeps counting across reloads",
            false => "load it, and run kflame again",
        };
        let gone = self
            .modules
            .extract_if(.., |(_, file)| file.read_at(&mut [0; 16], 0).is_err());
        let warn = |(module, _): (String, File)| {
            format!(
                "module {} was unloaded, and its hooks with it: later calls are not counted\n  \
                 {way_out}",
                module.escape_debug()
            )
        };
        gone.map(warn).collect()
    }
}

#[cfg(test)]
mod tests {
    use kflame_kernel::Function;

    use super::*;

    #[test]
    fn follow_reload_is_suggested_only_where_it_is_taken() {
        let sites = [Site::Function(Function {
            name: "probe".into(),
            module: Some("mydrv".into()),
            address: 0,
            namesake: None,
            offset: 0,
            unique_name: true,
            by_glob: false,
        })];
        for offers_follow_reload in [true, false] {
            let note = pin_note(&sites, &[Some(Backend::Fentry)], offers_follow_reload).unwrap();
            // Reading a folder fails, as reading an unloaded module's file does.
            let mut unpinned = Unpinned {
                modules: vec![("mydrv".into(), File::open("/").unwrap())],
                offers_follow_reload,
            };
            for text in [note, unpinned.take_warnings().concat()] {
                assert!(text.contains("module mydrv"), "{text}");
                assert_eq!(text.contains("--follow-reload"), offers_follow_reload);
            }
        }
    }
}
