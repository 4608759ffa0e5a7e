//! xtask starts itself again where the measuring is done: in a guest, or in new namespaces.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::peer;
use crate::arch::{Arch, X86_64};
use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::process::{self, Run};
use crate::{cargo, packages, testdriver};

const TIMEOUT: Duration = Duration::from_secs(20 * 60);

pub struct Measurer {
    pub arch: &'static Arch,
    /// kflame and the workloads
    pub programs: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Instructions,
    Real,
}

impl Measurer {
    /// Runs xtask with these arguments.
    pub fn in_guest(
        &self,
        kernel: &str,
        clock: Clock,
        arguments: &[impl AsRef<str>],
    ) -> Result<()> {
        packages::require(&[packages::BOOT])?;
        let kernel = Kernel::get_for(self.arch, kernel)?;
        let xtask = match self.arch.is_host() {
            true => env::current_exe()?,
            false => cargo::xtask_for(self.arch)?,
        };
        let name = xtask.file_name().unwrap_or_default().to_string_lossy();
        let programs = [&self.programs[..], std::slice::from_ref(&xtask)].concat();
        let mut guest = Guest::new(&kernel, &programs);
        guest.icount = clock == Clock::Instructions;
        guest.timeout = Some(TIMEOUT);
        guest.test_modules = testdriver::build(&kernel)?;
        let peer = peer::prepare(self.arch, &kernel.release)?;
        let mut command = vec!["env", &peer, &name];
        command.extend(arguments.iter().map(AsRef::as_ref));
        ensure!(
            guest.run(&command)? == 0,
            "the measurement failed on {}",
            kernel.release
        );
        Ok(())
    }

    /// Runs xtask with the arguments that `arguments` makes of the programs' folder.
    pub fn natively(&self, arguments: impl FnOnce(&Path) -> Vec<String>) -> Result<()> {
        ensure!(
            self.arch.is_host(),
            "only guests have another processor: add --on 7.3"
        );
        // Copies, so that every round measures the same build.
        let folder = tempfile::tempdir_in(crate::paths::cache()?)?;
        for program in &self.programs {
            crate::paths::copy_into(program, folder.path())?;
        }
        process::as_root()?
            .arg(peer::prepare(&X86_64, &peer::running_release())?)
            .args(["unshare", "--net", "--mount"])
            .arg(env::current_exe()?)
            .args(arguments(folder.path()))
            .run()
    }
}
