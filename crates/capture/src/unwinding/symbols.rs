//! Asks the kernel for the few addresses that unwinding needs.

use std::io;
use std::os::fd::AsRawFd;

use libbpf_rs::libbpf_sys as sys;
use libbpf_rs::{MapCore, MapFlags};

use crate::bpf::types::kernel_symbols;
use crate::bpf::{LoadTarget, Parts, Plain, Unloaded};
use crate::error::{During, Error};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/symbols.bpf.o"));
const PROGRAM: &str = "kflame_symbols";
const TASK: &str = "look up the kernel's symbols";

pub(super) fn look_up() -> Result<kernel_symbols, Error> {
    let object = Unloaded::open(OBJECT)?.load(&[PROGRAM])?;
    let target = LoadTarget::of_type(sys::BPF_PROG_TYPE_SYSCALL);
    let program = object.template(PROGRAM).load(&Parts::default(), target);
    let program = program.during(TASK)?;
    let mut options = sys::bpf_test_run_opts {
        sz: size_of::<sys::bpf_test_run_opts>() as _,
        ..Default::default()
    };
    // SAFETY: the options name no buffers.
    let status = unsafe { sys::bpf_prog_test_run_opts(program.as_raw_fd(), &mut options) };
    if status < 0 {
        return Err(io::Error::from_raw_os_error(-status)).during(TASK);
    }
    let found = object.map(".data.found").lookup(&[0; 4], MapFlags::ANY);
    let found = found.during(TASK)?.unwrap_or_default();
    Ok(Plain::split_from(&found).unwrap_or_default().0)
}
