//! Decides whether frames gain inlined functions and source lines, and from which files.

mod origins;
mod saved;
pub mod text;

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use kflame_kernel::Kernel;
use kflame_objects::inlines::{DebugFiles, Origin, has_any_vmlinux};
pub use kflame_objects::inlines::{Expander, Innermost};
use kflame_perfdata::RecordedKernel;
use kflame_profile::Profile;

use self::origins::{Recorded, Running};
pub use self::saved::Additions;
use crate::args::{OutputArgs, When};
use crate::console;

/// `--inlines`, `--lines` and `--vmlinux`, taken together with the outputs.
pub struct Wish {
    when: When,
    vmlinux: Option<PathBuf>,
}

impl Wish {
    /// Installing a debug package must not change text that `scripts_read`.
    pub fn new(args: &OutputArgs, scripts_read: bool) -> Self {
        Self {
            when: match args.inlines {
                When::Auto if args.lines => When::Always,
                When::Auto if scripts_read && args.vmlinux.is_none() => When::Never,
                when => when,
            },
            vmlinux: args.vmlinux.clone(),
        }
    }

    /// For a command without `--inlines`, where debug files are used only on request.
    pub fn on_request(lines: bool, vmlinux: Option<&Path>) -> Self {
        Self {
            when: match lines || vmlinux.is_some() {
                true => When::Always,
                false => When::Never,
            },
            vmlinux: vmlinux.map(Into::into),
        }
    }

    /// `None` if no debug file will be used. Otherwise the frames must come with offsets.
    pub fn for_running(
        &self,
        kernel: &Kernel,
        innermost: Innermost,
        keep_offsets: bool,
    ) -> anyhow::Result<Option<Expander>> {
        let files = self.running_files(kernel)?;
        Ok(files.map(|files| Expander::new(files, innermost, keep_offsets)))
    }

    /// The same for a stream of stacks, which would be lost while the vmlinux was parsed.
    pub fn for_stream(
        &self,
        kernel: &Kernel,
        keep_offsets: bool,
    ) -> anyhow::Result<Option<Expander>> {
        let mut files = self.running_files(kernel)?;
        files.iter_mut().for_each(DebugFiles::prepare);
        Ok(files.map(|files| Expander::new(files, Innermost::Calling, keep_offsets)))
    }

    fn running_files(&self, kernel: &Kernel) -> anyhow::Result<Option<DebugFiles>> {
        if !self.may_apply(None) {
            return Ok(None);
        }
        self.files(Running::with_symbols(kernel)?, Path::new("/"))
    }

    /// Whether debug files might be used, as far as can be told before the kernel is known.
    pub fn may_apply(&self, symfs: Option<&Path>) -> bool {
        match self.when {
            When::Auto => self.vmlinux.is_some() || has_any_vmlinux(root(symfs)),
            When::Always => true,
            When::Never => false,
        }
    }

    /// `raw` is a recording that was read with offsets.
    pub fn expand_recorded(
        &self,
        raw: &Profile,
        kernel: RecordedKernel,
        symfs: Option<&Path>,
        keep_offsets: bool,
    ) -> anyhow::Result<Profile> {
        // No file fits an unknown kernel, so that only the offsets go.
        let no_files = || DebugFiles::new(Box::new(Recorded::default()), root(symfs));
        let files = self.files(Recorded(kernel), root(symfs))?;
        let files = files.unwrap_or_else(no_files);
        let mut shown = Profile::new(raw.metrics().to_vec());
        let mut expander = Expander::new(files, Innermost::Sampled, keep_offsets);
        update(&mut expander, raw, &mut shown);
        Ok(shown)
    }

    fn files(
        &self,
        origin: impl Origin + 'static,
        root: &Path,
    ) -> anyhow::Result<Option<DebugFiles>> {
        let whose = origin.name().to_owned();
        let mut files = DebugFiles::new(Box::new(origin), root);
        if let Some(path) = &self.vmlinux {
            use_vmlinux(&mut files, path, &whose)?;
        } else if let Err(refusals) = files.use_installed_vmlinux() {
            if self.when == When::Auto {
                return Ok(None);
            }
            refusals.iter().for_each(|it| console::note(it));
            console::note(&format!(
                "found no vmlinux of {whose}, so only modules with debug files get lines\n  \
                 install its debug package, or name one with --vmlinux"
            ));
        }
        if self.when == When::Always {
            files.add_build_folder(Path::new("."));
        }
        Ok(Some(files))
    }
}

/// Gives frames no lines, but notes what a saved profile needs to gain them later.
pub fn without_files(kernel: &Kernel, innermost: Innermost, keep_offsets: bool) -> Expander {
    let files = DebugFiles::none(Box::new(Running::new(kernel)));
    Expander::new(files, innermost, keep_offsets)
}

/// All the debug files that there are, for a command that was asked for a line.
pub fn of_running(kernel: &Kernel, vmlinux: Option<&Path>) -> anyhow::Result<DebugFiles> {
    let origin = Running::with_symbols(kernel)?;
    let whose = origin.name().to_owned();
    let mut files = DebugFiles::new(Box::new(origin), Path::new("/"));
    match vmlinux {
        Some(path) => use_vmlinux(&mut files, path, &whose)?,
        None => _ = files.use_installed_vmlinux(),
    }
    files.add_build_folder(Path::new("."));
    Ok(files)
}

fn use_vmlinux(files: &mut DebugFiles, path: &Path, whose: &str) -> anyhow::Result<()> {
    files.use_vmlinux(path).map_err(|cause| {
        anyhow!(
            "cannot use {}: {cause}\n  --vmlinux takes the uncompressed vmlinux of {whose}",
            path.display()
        )
    })
}

/// Brings `shown` up to date with `raw`, and warns of debug files that failed.
pub fn update(expander: &mut Expander, raw: &Profile, shown: &mut Profile) {
    expander.update(raw, shown);
    warn(expander);
}

pub fn warn(expander: &mut Expander) {
    let warnings = expander.take_warnings();
    warnings.iter().for_each(|it| console::warn(it));
}

fn root(symfs: Option<&Path>) -> &Path {
    symfs.unwrap_or(Path::new("/"))
}
