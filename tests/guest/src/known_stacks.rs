//! Fault injection into a running kflame's remembered stacks.
//!
//! The constants follow `struct step` in crates/capture/bpf/step.h.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr, slice};

use crate::bpf;
use crate::process::Process;

/// The start of the table, which is ample for a few stacks.
const MAPPED_BYTES: usize = 1 << 16;
/// The `op` of a leaf.
const STEP_COUNT: u16 = 1;

/// The `known_stacks` map of one kflame.
pub struct KnownStacks(*mut libc::c_void);

impl KnownStacks {
    pub fn of(kflame: &Process) -> Self {
        let map = bpf::map_of(kflame, "known_stacks");
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, map.as_raw_fd());
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                MAPPED_BYTES,
                access,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        assert!(
            start != libc::MAP_FAILED,
            "cannot map the known stacks: {}",
            io::Error::last_os_error()
        );
        Self(start)
    }

    /// The counters of the remembered stacks, in the order of their second hits.
    pub fn counters(&self) -> Vec<u32> {
        let counters: BTreeSet<u32> = self.leaves().map(counter_in).collect();
        counters.into_iter().collect()
    }

    /// Makes the hits of one remembered stack move another's counter.
    pub fn misdirect(&self, from: u32, to: u32) {
        for leaf in self.leaves().filter(|leaf| counter_in(leaf) == from) {
            leaf.fetch_xor(u64::from(from ^ to), SeqCst);
        }
    }

    /// Each leaf's counter.
    fn leaves(&self) -> impl Iterator<Item = &AtomicU64> {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as self.
        let words: &[AtomicU64] =
            unsafe { slice::from_raw_parts(self.0.cast(), MAPPED_BYTES / size_of::<u64>()) };
        let leaves = words
            .chunks(2)
            .filter(|it| (it[1].load(SeqCst) >> 32) as u16 == STEP_COUNT);
        leaves.map(|step| &step[0])
    }
}

fn counter_in(leaf: &AtomicU64) -> u32 {
    leaf.load(SeqCst) as u32
}

impl Drop for KnownStacks {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `of` made, and nothing borrows it.
        unsafe { libc::munmap(self.0, MAPPED_BYTES) };
    }
}
