//! The BPF programs that the kernel has loaded, whoever's they are.

mod attachments;
mod description;
mod links;

use std::io;
use std::os::fd::OwnedFd;

pub use attachments::attachments;
pub use description::Description;
use libbpf_rs::libbpf_sys as sys;

use crate::bpf::{info_of, owned_fd};
use crate::descriptors;
use crate::error::{During, Error};

/// The kernel counts and times every program's runs for as long as this, or its process, lives.
pub struct Statistics(#[expect(dead_code, reason = "only held")] OwnedFd);

impl Statistics {
    pub fn enable() -> Result<Self, Error> {
        // SAFETY: it takes a plain number.
        let enabled = owned_fd(unsafe { sys::bpf_enable_stats(sys::BPF_STATS_RUN_TIME) });
        as_root(enabled, "turn on BPF statistics").map(Self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    pub count: u64,
    pub nanoseconds: u64,
    /// Runs that the kernel skipped, since they would have nested.
    pub missed: u64,
}

impl Runs {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            nanoseconds: self.nanoseconds.saturating_sub(earlier.nanoseconds),
            missed: self.missed.saturating_sub(earlier.missed),
        }
    }
}

/// While this lives, the program stays loaded and keeps its addresses.
pub struct HeldProgram {
    pub id: u32,
    descriptor: OwnedFd,
}

impl HeldProgram {
    /// The ids of the loaded programs above this one, in order. Ids rise with each load.
    pub fn ids_after(id: u32) -> Result<Vec<u32>, Error> {
        as_root(
            ids_after(id, sys::bpf_prog_get_next_id),
            "list BPF programs",
        )
    }

    /// `None` if it has been unloaded.
    pub fn open(id: u32) -> Result<Option<Self>, Error> {
        // SAFETY: it takes a plain number.
        match owned_fd(unsafe { sys::bpf_prog_get_fd_by_id(id) }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => {
                let descriptor = as_root(opened, "open a BPF program")?;
                descriptors::allow_next_after(&descriptor);
                Ok(Some(Self { id, descriptor }))
            }
        }
    }

    /// All that the kernel has counted since the program was loaded.
    pub fn runs(&self) -> Result<Runs, Error> {
        let info = info_of::<sys::bpf_prog_info>(&self.descriptor);
        let info = info.during("read a BPF program's statistics")?;
        Ok(Runs {
            count: info.run_cnt,
            nanoseconds: info.run_time_ns,
            missed: info.recursion_misses,
        })
    }
}

fn ids_after(
    mut id: u32,
    next: unsafe extern "C" fn(u32, *mut u32) -> i32,
) -> io::Result<Vec<u32>> {
    let mut ids = Vec::new();
    loop {
        // SAFETY: each of libbpf's `get_next_id` functions writes one id there.
        match -unsafe { next(id, &mut id) } {
            0 => ids.push(id),
            libc::ENOENT => return Ok(ids),
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}

fn as_root<T>(result: io::Result<T>, action: &'static str) -> Result<T, Error> {
    match result {
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => Err(Error::NeedsAdmin(action)),
        other => other.during(action),
    }
}
