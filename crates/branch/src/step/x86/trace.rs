//! Writes what the tasks do as a perf.data, with a ring of BTS records for each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::time::Duration;

use kflame_perfdata::records::Mode;
use kflame_perfdata::write::{AuxBuffer, CodeMapping, Event, Stamp, Writer, field, flag};
use rustix::time::{ClockId, clock_gettime};

use super::process::{Region, name_of};
use super::ptrace::Tracee;
use crate::recording::TraceInfo;

/// The kernel numbers such PMUs as it finds them, so any number will do.
const PMU: u32 = 8;
const RECORD_BYTES: usize = 24;
/// A buffer has one time for all its branches, so it is kept short.
const LONGEST_BUFFER: Duration = Duration::from_millis(1);

type Out<'a> = Writer<BufWriter<&'a File>>;

pub struct Trace<'a> {
    /// After a failure nothing more is written.
    writer: io::Result<Out<'a>>,
    /// By tid.
    rings: BTreeMap<u32, Ring>,
    build_ids: BTreeMap<Vec<u8>, Vec<u8>>,
    time: u64,
    last_flush: u64,
    pub tasks: u32,
    pub branches: u64,
}

struct Ring {
    pid: u32,
    parent: u32,
    name: Vec<u8>,
    next: AuxBuffer,
    records: Vec<u8>,
}

impl<'a> Trace<'a> {
    pub fn new(out: &'a File, command_line: &[&[u8]]) -> io::Result<Self> {
        let mut event = Event::new("intel_bts//u", PMU, 0);
        event.flags |= flag::EXCLUDE_KERNEL;
        event.sample_type &= !field::CPU;
        let mut writer = Writer::new(BufWriter::new(out), vec![event])?;
        let kernel = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}"));
        let [host, release] = ["hostname", "osrelease"].map(|it| kernel(it).unwrap_or_default());
        writer.set_machine("x86_64", host.trim_end(), release.trim_end());
        writer.set_command_line(command_line);
        // The time stamp counter is said to count the recording's nanoseconds.
        let (shift, multiplier, zero, has_zero, is_snapshot) = (0, 1, 0, 1, 0);
        let words = [PMU.into(), shift, multiplier, zero, has_zero, is_snapshot];
        writer.auxtrace_info(TraceInfo::INTEL_BTS, &words)?;
        Ok(Self {
            writer: Ok(writer),
            rings: BTreeMap::new(),
            build_ids: BTreeMap::new(),
            time: 0,
            last_flush: 0,
            tasks: 0,
            branches: 0,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_err()
    }

    /// With no parent, the task has just called exec.
    pub fn begin(&mut self, task: Tracee, pid: u32, parent: Option<u32>) {
        let next = AuxBuffer {
            ring: self.tasks,
            tid: Some(task.0),
            ..AuxBuffer::default()
        };
        let ring = self.rings.entry(task.0).or_insert_with(|| Ring {
            pid,
            parent: parent.unwrap_or(pid),
            name: Vec::new(),
            next,
            records: Vec::new(),
        });
        self.tasks += u32::from(ring.next.ring == next.ring);
        if let Some(parent) = parent {
            self.stamped(task, |out, stamp| out.fork(stamp, (parent, parent)));
        }
        self.name(task, parent.is_none());
        self.stamped(task, Writer::itrace_start);
    }

    pub fn end(&mut self, task: Tracee) {
        self.name(task, false);
        if let Some(parent) = self.rings.get(&task.0).map(|it| it.parent) {
            self.stamped(task, |out, stamp| out.exit(stamp, (parent, parent)));
        }
        self.rings.remove(&task.0);
    }

    /// Writes the task's name, if that is news.
    pub fn name(&mut self, task: Tracee, is_exec: bool) {
        if let (Some(ring), Some(name)) = (self.rings.get_mut(&task.0), name_of(task))
            && (is_exec || ring.name != name)
        {
            ring.name.clone_from(&name);
            self.stamped(task, |out, stamp| out.comm(stamp, &name, is_exec));
        }
    }

    pub fn map(&mut self, task: Tracee, region: Region, build_id: Vec<u8>) {
        let mapping = CodeMapping {
            mode: Mode::User,
            start: region.addresses.start,
            bytes: region.addresses.end - region.addresses.start,
            offset: region.offset,
            path: &region.path,
            build_id: &build_id,
            device: region.device,
            inode: region.inode,
        };
        self.stamped(task, |out, stamp| out.mmap2(stamp, &mapping));
        if !build_id.is_empty() && region.path.starts_with(b"/") {
            self.build_ids.insert(region.path, build_id);
        }
    }

    pub fn branch(&mut self, task: Tracee, from: u64, to: u64) {
        if let Some(ring) = self.rings.get_mut(&task.0) {
            (ring.records).extend([from, to, 0].map(u64::to_le_bytes).as_flattened());
            self.branches += 1;
        }
    }

    pub fn flush_if_due(&mut self) {
        if self.now() - self.last_flush >= LONGEST_BUFFER.as_nanos() as u64 {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.last_flush = self.now();
        for ring in self.rings.values_mut().filter(|it| !it.records.is_empty()) {
            // perf 6.1 skips the last record of a buffer, and every reader skips one of zeros.
            ring.records.extend([0; RECORD_BYTES]);
            ring.next.reference = self.last_flush;
            attempt(&mut self.writer, |it| it.auxtrace(ring.next, &ring.records));
            ring.next.ring_offset += ring.records.len() as u64;
            ring.records.clear();
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        let mut writer = self.writer?;
        for (path, id) in &self.build_ids {
            writer.add_build_id(Mode::User, path, id)?;
        }
        writer.finish().map(drop)
    }

    /// The branches so far come before the record, since it can change what they mean.
    fn stamped(&mut self, task: Tracee, write: impl FnOnce(&mut Out<'a>, Stamp) -> io::Result<()>) {
        self.flush();
        let stamp = Stamp {
            pid: self.rings.get(&task.0).map_or(task.0, |it| it.pid),
            tid: task.0,
            time: self.now(),
            ..Stamp::default()
        };
        attempt(&mut self.writer, |it| write(it, stamp));
    }

    /// CLOCK_MONOTONIC_RAW, which keeps pace with perf's clock, but never the same twice.
    fn now(&mut self) -> u64 {
        let now = clock_gettime(ClockId::MonotonicRaw);
        let now = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        self.time = now.max(self.time + 1);
        self.time
    }
}

fn attempt<T>(writer: &mut io::Result<T>, write: impl FnOnce(&mut T) -> io::Result<()>) {
    if let Ok(Err(error)) = writer.as_mut().map(write) {
        *writer = Err(error);
    }
}
