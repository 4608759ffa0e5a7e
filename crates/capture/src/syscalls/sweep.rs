//! The task iterator that sends the calls which are still under way at the end.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr;

use kflame_filter::Insn;
use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys as sys;

use crate::bpf::{LoadTarget, Loaded, Parts, Placeholder, owned_fd};
use crate::error::{During, Error};

pub(super) const TEMPLATE: &str = "kflame_sweep";

pub(super) struct Sweep(OwnedFd);

impl Sweep {
    pub fn load(kernel: &Kernel, object: &Loaded, filter: Option<&[Insn]>) -> Result<Self, Error> {
        let filter = filter.map(|code| (Placeholder::Filter, code));
        let parts = Parts {
            prologue: &[],
            functions: filter.as_slice(),
        };
        let iterator = LoadTarget {
            attach_type: sys::BPF_TRACE_ITER,
            btf_id: kernel.btf()?.function("bpf_iter_task").unwrap_or(0),
            ..LoadTarget::of_type(sys::BPF_PROG_TYPE_TRACING)
        };
        let loaded = object.template(TEMPLATE).load(&parts, iterator);
        loaded.during("load the system call programs").map(Self)
    }

    pub fn run(&self) -> Result<(), Error> {
        let run = || {
            let program = self.0.as_raw_fd();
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
}
