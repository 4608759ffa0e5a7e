//! Running a command in an emulated machine that sees the host's files.

mod console;
mod initramfs;
mod qemu;
mod userland;
mod watch;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::arch::X86_64;
use crate::kernel::Kernel;
use crate::paths;
use crate::trixie::Tools;
pub use watch::DeferInterrupts;

/// The guest's folder of the programs that it was given.
pub const PROGRAMS: &str = "/run/guest/bin";

pub struct Guest<'a> {
    kernel: &'a Kernel,
    /// Put on the guest's PATH.
    programs: &'a [PathBuf],
    /// Put in $KFLAME_TEST_MODULES.
    pub test_modules: Vec<PathBuf>,
    /// The value of QEMU's `-cpu`.
    pub model: &'static str,
    pub cpus: u8,
    /// One CPU, whose clock counts instructions.
    pub icount: bool,
    /// Goes without what is slowest to emulate, and is less like a real machine for it.
    pub quick: bool,
    /// More for the kernel's command line.
    pub append: String,
    /// More for QEMU's.
    pub qemu_arguments: Vec<String>,
    pub timeout: Option<Duration>,
    /// The host's side of $KFLAME_OUT.
    pub out: PathBuf,
    /// A file for the command's output, in place of xtask's own.
    pub log: Option<PathBuf>,
}

impl<'a> Guest<'a> {
    pub fn new(kernel: &'a Kernel, programs: &'a [PathBuf]) -> Self {
        Self {
            kernel,
            programs,
            test_modules: Vec::new(),
            model: kernel.arch.default_cpu(),
            cpus: 2,
            icount: false,
            quick: false,
            append: String::new(),
            qemu_arguments: Vec::new(),
            timeout: None,
            out: paths::default_out(),
            log: None,
        }
    }

    /// As `run`, but any exit status other than 0 is an error, which says that `what` failed.
    pub fn run_checked(&self, what: &str, command: &[&str]) -> Result<()> {
        let status = self.run(command)?;
        ensure!(status == 0, "{what} failed (exit status {status})");
        Ok(())
    }

    /// Boots, runs `command` (a shell if it is empty) and returns its exit status.
    /// Trouble in the guest's kernel is an error.
    pub fn run(&self, command: &[impl AsRef<str>]) -> Result<u8> {
        ensure!(X86_64.is_host(), "guests need an x86-64 machine");
        let interactive = command.is_empty();
        ensure!(
            !interactive || std::io::stdin().is_terminal(),
            "a shell needs a terminal\n  give a command: cargo xtask vm -- COMMAND"
        );
        let out = paths::folder(&self.out)?;
        let arch = self.kernel.arch;
        let emulator = Tools::get(arch.qemu, &[arch.qemu])?;
        let userland = userland::get(arch)?;
        // Dropped last, so that an interrupted run ends only after it has cleaned up.
        let _interrupts = DeferInterrupts::new();
        let run = tempfile::Builder::new()
            .prefix("kflame-guest-")
            .tempdir()
            .context("cannot create a temporary folder")?;
        let command: Vec<_> = command.iter().map(AsRef::as_ref).collect();
        initramfs::write(self, userland.as_deref(), &command, run.path())?;
        let _tpm = arch
            .tpm_device
            .map(|_| qemu::start_tpm(run.path()))
            .transpose()?;
        let qemu = qemu::start(self, &emulator, interactive, run.path(), &out)?;
        watch::until_done(qemu, run.path(), self.timeout, self.log.as_deref())
    }
}
