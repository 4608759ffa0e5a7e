//! The memory of an array map or a perf event, which the kernel changes while it is being read.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

pub(crate) struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: the memory is only ever reached through atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn writable(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        Self::new(file, bytes, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// Its atomics allow only relaxed loads.
    pub fn read_only(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        Self::new(file, bytes, libc::PROT_READ)
    }

    fn new(file: BorrowedFd<'_>, bytes: usize, access: i32) -> io::Result<Self> {
        let (fd, flags) = (file.as_raw_fd(), libc::MAP_SHARED);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, fd, 0) };
        match NonNull::new(start.cast()) {
            Some(start) if start.as_ptr() != libc::MAP_FAILED.cast() => Ok(Self { start, bytes }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn u64(&self, offset: usize) -> &AtomicU64 {
        self.atomic(offset)
    }

    pub fn u32(&self, offset: usize) -> &AtomicU32 {
        self.atomic(offset)
    }

    pub fn u16(&self, offset: usize) -> &AtomicU16 {
        self.atomic(offset)
    }

    fn atomic<T>(&self, offset: usize) -> &T {
        assert!(offset.is_multiple_of(size_of::<T>()) && offset + size_of::<T>() <= self.bytes);
        // SAFETY: it is aligned and inside the mapping, and T is an atomic integer.
        unsafe { self.start.add(offset).cast().as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every reference into the mapping borrowed `self`.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
