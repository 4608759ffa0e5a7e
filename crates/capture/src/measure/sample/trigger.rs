//! The perf events that run the sampling program.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use libbpf_rs::libbpf_sys as sys;

use crate::bpf::{Mapping, page_size};
use crate::counter::open_on_cpu;
use crate::hotplug::{enabled_and_running, read_with_times};

pub(super) const IOC_ENABLE: u32 = 0x2400;
pub(super) const IOC_DISABLE: u32 = 0x2401;
const IOC_SET_BPF: u32 = 0x4004_2408;
/// PERF_RECORD_THROTTLE, and the PERF_RECORD_UNTHROTTLE that follows it.
const BYTES_PER_THROTTLING: u64 = 2 * 32;

/// One event on one CPU.
pub(super) struct Trigger {
    /// The event's control page and one page of records.
    buffer: Mapping,
    event: File,
    pub period: u64,
}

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
        let buffer = Mapping::read_only(event.as_fd(), 2 * page_size())?;
        Ok(Self {
            buffer,
            event,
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
        let head = offset_of!(sys::perf_event_mmap_page, data_head);
        let written = self.buffer.u64(head).load(Relaxed);
        written.div_ceil(BYTES_PER_THROTTLING)
    }
}

pub(super) fn control(event: &impl AsRawFd, request: u32, argument: i32) -> io::Result<()> {
    // SAFETY: each of these requests takes a plain number.
    match unsafe { libc::ioctl(event.as_raw_fd(), request as _, argument as libc::c_long) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
