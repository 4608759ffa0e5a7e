//! Loads and attaches the programs that hold the generated filter.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr;

use kflame_filter::Insn;
use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys as sys;

use crate::bpf::{LoadTarget, Loaded, Parts, Placeholder, owned_fd};
use crate::error::{During, Error};
use crate::hook::link;

pub(super) const TEMPLATES: [&str; 3] = [ENTER, EXIT, SWEEP];
const ENTER: &str = "kflame_enter";
const EXIT: &str = "kflame_exit";
const SWEEP: &str = "kflame_sweep";

pub(super) struct Programs {
    links: Vec<OwnedFd>,
    hooked: [OwnedFd; 2],
    sweep: OwnedFd,
}

impl Programs {
    pub fn attach(
        kernel: &Kernel,
        object: &Loaded,
        filter: Option<&[Insn]>,
    ) -> Result<Self, Error> {
        let filter = filter.map(|code| (Placeholder::Filter, code));
        let parts = Parts {
            prologue: &[],
            functions: filter.as_slice(),
        };
        let load = |name, target| {
            let loaded = object.template(name).load(&parts, target);
            loaded.during("load the system call programs")
        };
        let tracepoint = LoadTarget {
            program_type: sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
            ..Default::default()
        };
        let iterator = LoadTarget {
            program_type: sys::BPF_PROG_TYPE_TRACING,
            attach_type: sys::BPF_TRACE_ITER,
            btf_id: kernel.btf()?.function("bpf_iter_task").unwrap_or(0),
            module_btf: None,
        };
        let (enter, exit) = (load(ENTER, tracepoint)?, load(EXIT, tracepoint)?);
        Ok(Self {
            sweep: load(SWEEP, iterator)?,
            links: vec![hook(&exit, "sys_exit")?, hook(&enter, "sys_enter")?],
            hooked: [enter, exit],
        })
    }

    /// Has the calls that are under way sent as they are.
    pub fn sweep(&self) -> Result<(), Error> {
        let run = || {
            let program = self.sweep.as_raw_fd();
            // SAFETY: the options may be null.
            let link = owned_fd(unsafe {
                sys::bpf_link_create(program, 0, sys::BPF_TRACE_ITER, ptr::null())
            })?;
            // SAFETY: it takes no pointers.
            let mut tasks =
                File::from(owned_fd(unsafe { sys::bpf_iter_create(link.as_raw_fd()) })?);
            loop {
                // The kernel pauses after a million tasks that print nothing.
                match io::Read::read(&mut tasks, &mut [0; 8]) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result.map(drop),
                }
            }
        };
        run().during("list the calls that are still under way")
    }

    pub fn detach(&mut self) {
        self.links.clear();
    }

    pub fn missed(&self) -> Option<u64> {
        self.hooked.iter().map(link::program_misses).sum()
    }
}

fn hook(program: &OwnedFd, tracepoint: &str) -> Result<OwnedFd, Error> {
    link::raw_tracepoint(program, Some(tracepoint)).during("attach to the system call tracepoints")
}
