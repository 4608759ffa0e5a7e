//! Fault injection into a running kflame's remembered stacks.
//!
//! The constants follow `struct turn` in crates/capture/bpf/shared.h.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr, slice};

use crate::bpf;
use crate::process::Process;

/// The start of the table, which is ample for a few stacks.
const MAPPED_BYTES: usize = 1 << 16;
/// A leaf's first word, which holds only `op`.
const TURN_COUNT: u64 = 1;

/// The `layouts` map of one kflame.
pub struct Layouts(*mut libc::c_void);

impl Layouts {
    pub fn of(kflame: &Process) -> Self {
        let map = bpf::map_of(kflame, "layouts");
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
            "cannot map the layouts: {}",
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
            leaf.fetch_xor(u64::from(from ^ to) << 32, SeqCst);
        }
    }

    /// Each leaf's second word.
    fn leaves(&self) -> impl Iterator<Item = &AtomicU64> {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as self.
        let words: &[AtomicU64] =
            unsafe { slice::from_raw_parts(self.0.cast(), MAPPED_BYTES / size_of::<u64>()) };
        let leaves = words
            .windows(2)
            .filter(|it| it[0].load(SeqCst) == TURN_COUNT);
        leaves.map(|turn| &turn[1])
    }
}

fn counter_in(leaf: &AtomicU64) -> u32 {
    (leaf.load(SeqCst) >> 32) as u32
}

impl Drop for Layouts {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `of` made, and nothing borrows it.
        unsafe { libc::munmap(self.0, MAPPED_BYTES) };
    }
}
