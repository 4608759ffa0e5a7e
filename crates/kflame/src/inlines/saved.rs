//! Lines, inlined functions and offsets for a profile that was saved without them.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use kflame_objects::build_id_in_hex;
use kflame_objects::inlines::{DebugFiles, add_lines};
use kflame_perfdata::RecordedKernel;
use kflame_profile::text::printable;
use kflame_profile::{KernelBuild, Profile};

use super::origins::Recorded;
use super::{Wish, root};
use crate::args::When;
use crate::console;

/// What the flags ask of saved profiles. Without a flag they stay as they are, since a debug
/// package that fits only one side of a comparison would make every function differ.
pub struct Additions {
    pub wish: Wish,
    pub symfs: Option<PathBuf>,
    pub offsets: bool,
}

impl Additions {
    /// Gives the flags that it has dealt with.
    pub fn apply(&self, profile: &mut Profile, name: &str) -> anyhow::Result<Vec<&'static str>> {
        let mut flags = Vec::new();
        let has_sites = (profile.by_site().frames().iter()).any(|it| it.site.is_some());
        if self.wish.is_explicit(has_sites && self.symfs.is_some()) {
            flags.extend(["--vmlinux", "--inlines"]);
            if has_sites {
                flags.push("--symfs");
                self.add_lines(profile, name)?;
            } else if profile.frames().iter().all(|it| it.source.is_none()) {
                console::warn(&format!(
                    "{name} cannot gain lines, since it keeps no offsets and build ids\n  \
                     record it again with this version of kflame, and save it with -o FILE.pb.gz"
                ));
            }
        }
        if self.offsets && has_sites {
            flags.push("--offsets");
            profile.replace_frames(|frame| {
                let mut frame = frame.clone();
                let kept = frame.site.as_ref().and_then(|it| it.place.offset());
                frame.offset = frame.offset.or(kept);
                vec![frame]
            });
        }
        Ok(flags)
    }

    fn add_lines(&self, profile: &mut Profile, name: &str) -> anyhow::Result<()> {
        let mut kernels = self.files(profile, name)?;
        let with_lines = profile.frames().iter().filter(|it| it.source.is_some());
        let had_lines: Vec<_> = with_lines.map(|it| it.module.clone()).collect();
        let mut missing = add_lines(profile, &mut kernels);
        let warnings = kernels.iter_mut().flat_map(DebugFiles::take_warnings);
        warnings.for_each(|it| console::warn(&it));

        missing.retain(|it| !had_lines.contains(it));
        if !missing.is_empty() {
            let names = missing.iter().map(|it| it.as_deref().unwrap_or("vmlinux"));
            console::note(&format!(
                "{name} has frames of builds whose debug files were not found, and those get no lines: {}\n  \
                 --vmlinux names the kernel's; modules are looked for beside it, in this folder and in --symfs DIR",
                printable(&Vec::from_iter(names).join(", "))
            ));
        }
        Ok(())
    }

    /// Those of each kernel in the profile. `--vmlinux` must fit one of them.
    fn files(&self, profile: &Profile, name: &str) -> anyhow::Result<Vec<DebugFiles>> {
        let mut origins: Vec<_> = profile.kernels.iter().map(origin).collect();
        if origins.is_empty() {
            origins.push(Recorded::default());
        }
        let (mut all, mut refusals) = (Vec::new(), Vec::new());
        for origin in origins {
            let release = printable(&origin.0.release).into_owned();
            let mut files = DebugFiles::new(Box::new(origin), root(self.symfs.as_deref()));
            let used = self.wish.vmlinux.as_ref().map(|it| files.use_vmlinux(it));
            if used != Some(Ok(())) {
                let _ = files.use_installed_vmlinux();
            }
            refusals.extend(used.and_then(Result::err).map(|cause| (cause, release)));
            for folder in self.symfs.as_deref().into_iter().chain([Path::new(".")]) {
                files.add_build_folder(folder);
            }
            all.push(files);
        }
        match (&self.wish.vmlinux, refusals.first()) {
            (Some(path), Some((cause, release))) if refusals.len() == all.len() => Err(anyhow!(
                "cannot use {} for {name}: {cause}\n  \
                 --vmlinux takes the uncompressed vmlinux of that very build of Linux {release}\n  \
                 for profiles of different builds, first give each its lines: \
                 kflame view FILE --vmlinux VMLINUX -o NEW.pb.gz",
                path.display()
            )),
            _ => Ok(all),
        }
    }
}

impl Wish {
    fn is_explicit(&self, has_symfs: bool) -> bool {
        match self.when {
            When::Auto => self.vmlinux.is_some() || has_symfs,
            when => when == When::Always,
        }
    }
}

fn origin(kernel: &KernelBuild) -> Recorded {
    // The release becomes part of paths, and comes from a file.
    let is_plain = |it: &&String| !it.contains('/') && *it != "..";
    let release = Some(&kernel.release).filter(is_plain);
    Recorded(RecordedKernel {
        release: release.cloned().unwrap_or_default(),
        build_id: build_id_in_hex(&kernel.build_id),
        ..RecordedKernel::default()
    })
}
