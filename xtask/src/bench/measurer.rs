//! xtask starts itself again where the measuring is done: in a guest, or in new namespaces.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{NATIVE, peer};
use crate::arch::{Arch, X86_64};
use crate::guest::{Guest, PROGRAMS};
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
    pub fn kflame(&self) -> Result<&PathBuf> {
        let kflame = self.programs.iter().find(|path| path.ends_with("kflame"));
        kflame.context("kflame is not built")
    }

    /// Runs `xtask COMMAND guest|native FOLDER` in a place. The folder holds the programs, and a
    /// guest's clock counts instructions.
    pub fn at(&self, place: &str, command: &[&str]) -> Result<()> {
        match place {
            NATIVE => self.natively(command),
            kernel => self.in_guest(
                kernel,
                Clock::Instructions,
                &[command, &["guest", PROGRAMS]].concat(),
            ),
        }
    }

    /// Runs xtask with these arguments.
    pub fn in_guest(&self, kernel: &str, clock: Clock, arguments: &[&str]) -> Result<()> {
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
        command.extend(arguments);
        ensure!(
            guest.run(&command)? == 0,
            "the measurement failed on {}",
            kernel.release
        );
        Ok(())
    }

    fn natively(&self, command: &[&str]) -> Result<()> {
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
            .args(command)
            .arg("native")
            .arg(folder.path())
            .run()
    }
}
