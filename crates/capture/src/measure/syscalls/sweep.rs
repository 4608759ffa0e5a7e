//! The task iterator that sends the calls which are still under way at the end.

use std::io;
use std::os::fd::OwnedFd;

use kflame_filter::Insn;
use kflame_kernel::Kernel;

use crate::bpf::{LoadTarget, Loaded, Parts, Placeholder, iterate};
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
        let iterator = LoadTarget::iterator(kernel.btf()?.function("bpf_iter_task").unwrap_or(0));
        let loaded = object.template(TEMPLATE).load(&parts, iterator);
        loaded.during("load the system call programs").map(Self)
    }

    pub fn run(&self) -> Result<(), Error> {
        let run = || {
            let mut tasks = iterate(&self.0)?;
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
