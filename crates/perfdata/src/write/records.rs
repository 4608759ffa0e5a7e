//! The layout of each kind of record that can be written.

use std::io::{self, Seek, Write};

use super::field::{BRANCH_STACK, CALLCHAIN, CPU, IDENTIFIER, IP, PERIOD, TID, TIME};
use super::{Fields, Writer, event};
use crate::records::{Mode, kind};

/// Who wrote a record, and when.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: u32,
    /// An index into the writer's events.
    pub event: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct CodeMapping<'a> {
    pub mode: Mode,
    pub start: u64,
    pub bytes: u64,
    pub offset: u64,
    pub path: &'a [u8],
    /// Empty if it has none. Then the device and the inode tell the file.
    pub build_id: &'a [u8],
    pub device: (u32, u32),
    pub inode: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct SampleFields<'a> {
    pub mode: Mode,
    pub ip: u64,
    pub period: u64,
    /// Innermost first, with perf's context markers.
    pub call_chain: &'a [u64],
    /// From, to and flags; newest first.
    pub branch_stack: &'a [[u64; 3]],
}

/// Where a piece of trace came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuxBuffer {
    /// Counts all that was written to the ring before it.
    pub ring_offset: u64,
    /// The time stamp counter when it was copied.
    pub reference: u64,
    /// perf wants small numbers, one for each CPU or thread.
    pub ring: u32,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
}

impl Stamp {
    fn task(&self) -> u64 {
        u64::from(self.pid) | u64::from(self.tid) << 32
    }
}

impl<W: Write + Seek> Writer<W> {
    /// A record of any of the kernel's kinds but a sample. Its body is a whole number of words.
    pub fn stamped(&mut self, stamp: Stamp, kind: u32, misc: u16, body: &[u8]) -> io::Result<()> {
        let ids = self.events[stamp.event].select(&[
            (TID, stamp.task()),
            (TIME, stamp.time),
            (CPU, stamp.cpu.into()),
            (IDENTIFIER, event::id(stamp.event)),
        ]);
        self.record(kind, misc, &Fields(body.into()).u64s(&ids).0)
    }

    pub fn comm(&mut self, stamp: Stamp, name: &[u8], is_exec: bool) -> io::Result<()> {
        let body = Fields::default().u64s(&[stamp.task()]).text(name);
        self.stamped(stamp, kind::COMM, u16::from(is_exec) << 13, &body.0)
    }

    /// The stamp is the new task's, and `parent` is a pid and a tid.
    pub fn fork(&mut self, stamp: Stamp, parent: (u32, u32)) -> io::Result<()> {
        self.task_record(kind::FORK, stamp, parent)
    }

    pub fn exit(&mut self, stamp: Stamp, parent: (u32, u32)) -> io::Result<()> {
        self.task_record(kind::EXIT, stamp, parent)
    }

    fn task_record(&mut self, kind: u32, stamp: Stamp, parent: (u32, u32)) -> io::Result<()> {
        let ids = Fields::default().u32s(&[stamp.pid, parent.0, stamp.tid, parent.1]);
        self.stamped(stamp, kind, 0, &ids.u64s(&[stamp.time]).0)
    }

    pub fn mmap2(&mut self, stamp: Stamp, it: &CodeMapping) -> io::Result<()> {
        const HAS_BUILD_ID: u16 = 1 << 14;
        const READ_AND_EXECUTE: u32 = 5;
        const PRIVATE: u32 = 2;
        let place = Fields::default().u64s(&[stamp.task(), it.start, it.bytes, it.offset]);
        let (body, misc) = match padded_build_id(it.build_id) {
            (_, 0) => {
                let device = place.u32s(&[it.device.0, it.device.1]);
                (device.u64s(&[it.inode, 0]), 0)
            }
            (id, size) => (place.u32s(&[size]).bytes(&id), HAS_BUILD_ID),
        };
        let body = body.u32s(&[READ_AND_EXECUTE, PRIVATE]).text(it.path);
        self.stamped(stamp, kind::MMAP2, misc | misc_of(it.mode), &body.0)
    }

    pub fn itrace_start(&mut self, stamp: Stamp) -> io::Result<()> {
        self.stamped(stamp, kind::ITRACE_START, 0, &stamp.task().to_le_bytes())
    }

    /// A recording of whole CPUs gives the pid and tid of the next or the previous task.
    pub fn switch(
        &mut self,
        stamp: Stamp,
        is_out: bool,
        other: Option<(u32, u32)>,
    ) -> io::Result<()> {
        let (kind, body) = match other {
            Some((pid, tid)) => (kind::SWITCH_CPU_WIDE, Fields::default().u32s(&[pid, tid])),
            None => (kind::SWITCH, Fields::default()),
        };
        self.stamped(stamp, kind, u16::from(is_out) << 13, &body.0)
    }

    /// A BPF program's code comes or goes.
    pub fn ksymbol(
        &mut self,
        stamp: Stamp,
        start: u64,
        bytes: u32,
        name: &[u8],
        is_removed: bool,
    ) -> io::Result<()> {
        const BPF: u32 = 1;
        let body = Fields::default().u64s(&[start]);
        let body = body.u32s(&[bytes, BPF | u32::from(is_removed) << 16]);
        self.stamped(stamp, kind::KSYMBOL, 0, &body.text(name).0)
    }

    pub fn sample(&mut self, stamp: Stamp, it: &SampleFields) -> io::Result<()> {
        let event = &self.events[stamp.event];
        let mut words = event.select(&[
            (IDENTIFIER, event::id(stamp.event)),
            (IP, it.ip),
            (TID, stamp.task()),
            (TIME, stamp.time),
            (CPU, stamp.cpu.into()),
            (PERIOD, it.period),
        ]);
        for (field, count, list) in [
            (CALLCHAIN, it.call_chain.len(), it.call_chain),
            (
                BRANCH_STACK,
                it.branch_stack.len(),
                it.branch_stack.as_flattened(),
            ),
        ] {
            if event.sample_type & field != 0 {
                words.push(count as u64);
                words.extend(list);
            }
        }
        let body = Fields::default().u64s(&words);
        self.record(kind::SAMPLE, misc_of(it.mode), &body.0)
    }

    /// It comes before any buffer.
    pub fn auxtrace_info(&mut self, trace_kind: u32, words: &[u64]) -> io::Result<()> {
        let body = Fields::default().u32s(&[trace_kind, 0]).u64s(words);
        self.record(kind::AUXTRACE_INFO, 0, &body.0)
    }

    /// As in perf, the trace is filled up to a whole word with zeros.
    pub fn auxtrace(&mut self, it: AuxBuffer, trace: &[u8]) -> io::Result<()> {
        let size = trace.len().next_multiple_of(8);
        let (tid, cpu) = (it.tid.unwrap_or(u32::MAX), it.cpu.unwrap_or(u32::MAX));
        let body = Fields::default().u64s(&[size as u64, it.ring_offset, it.reference]);
        let start = self.position;
        self.record(kind::AUXTRACE, 0, &body.u32s(&[it.ring, tid, cpu, 0]).0)?;
        self.buffers.push([start, self.position - start]);
        self.put(trace)?;
        self.put(&[0; 8][..size - trace.len()])
    }
}

pub(super) fn misc_of(mode: Mode) -> u16 {
    match mode {
        Mode::Other => 0,
        Mode::Kernel => 1,
        Mode::User => 2,
    }
}

/// As much of it as perf keeps, and how much that is.
pub(super) fn padded_build_id(id: &[u8]) -> ([u8; 20], u32) {
    let mut padded = [0; 20];
    let size = id.len().min(padded.len());
    padded[..size].copy_from_slice(&id[..size]);
    (padded, size as u32)
}
