//! The perf events that run the sampling program.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libbpf_rs::libbpf_sys as sys;

use crate::bpf::page_size;
use crate::counter::open_on_cpu;
use crate::hotplug::{enabled_and_running, read_with_times};

pub(super) const IOC_ENABLE: u32 = 0x2400;
pub(super) const IOC_DISABLE: u32 = 0x2401;
const IOC_SET_BPF: u32 = 0x4004_2408;
/// PERF_RECORD_THROTTLE, and the PERF_RECORD_UNTHROTTLE that follows it.
const BYTES_PER_THROTTLING: u64 = 2 * 32;

/// One event on one CPU.
pub(super) struct Trigger {
    event: File,
    /// The event's control page and one page of records.
    buffer: *mut libc::c_void,
    pub period: u64,
}

// SAFETY: the buffer is only read, through an atomic.
unsafe impl Send for Trigger {}

impl Trigger {
    /// It starts disabled.
    pub fn open(
        mut attribute: sys::perf_event_attr,
        cpu: usize,
        period: u64,
        program: &OwnedFd,
    ) -> io::Result<Self> {
        attribute.__bindgen_anon_1.sample_period = period;
        attribute.set_disabled(1);
        let event = File::from(open_on_cpu(&mut read_with_times(attribute), cpu)?);
        control(&event, IOC_SET_BPF, program.as_raw_fd())?;
        // A read-only buffer is overwritten when full, so its head counts every record.
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let buffer = unsafe {
            let (access, fd) = (libc::PROT_READ, event.as_raw_fd());
            libc::mmap(
                ptr::null_mut(),
                buffer_bytes(),
                access,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        if buffer == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            event,
            buffer,
            period,
        })
    }

    pub fn set_enabled(&self, on: bool) -> io::Result<()> {
        control(&self.event, if on { IOC_ENABLE } else { IOC_DISABLE }, 0)
    }

    /// Whether it has had to take turns with other events on the PMU.
    pub fn is_multiplexed(&self) -> bool {
        enabled_and_running(&self.event).is_some_and(|(enabled, running)| running < enabled)
    }

    /// How often the kernel has paused the event for firing too fast.
    pub fn throttlings(&self) -> u64 {
        let page = self.buffer.cast::<sys::perf_event_mmap_page>();
        // SAFETY: the page is mapped, and a relaxed load of a word may read read-only memory.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*page).data_head).load(Relaxed) };
        head.div_ceil(BYTES_PER_THROTTLING)
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the mapping.
        unsafe { libc::munmap(self.buffer, buffer_bytes()) };
    }
}

/// The event that fires by the clock.
pub(super) fn timer() -> sys::perf_event_attr {
    sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    }
}

fn buffer_bytes() -> usize {
    2 * page_size()
}

pub(super) fn control(event: &impl AsRawFd, request: u32, argument: i32) -> io::Result<()> {
    // SAFETY: each of these requests takes a plain number.
    match unsafe { libc::ioctl(event.as_raw_fd(), request as _, argument as libc::c_long) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
