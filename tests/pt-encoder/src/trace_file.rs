//! A perf.data of Intel PT, as `perf record` writes it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

use kflame_branch::recording::TraceInfo;
use kflame_perfdata::records::{Mode, field};
use kflame_perfdata::write::{AuxBuffer, CodeMapping, Event, Stamp, Writer, flag};

use crate::side_band::SideBand;
use crate::tracer::{CORE_RATIO, MTC_BIT, Settings, TICKS_PER_CRYSTAL, Tracer};

/// The index of the event that takes samples, if there is one.
pub const TIMER: usize = 1;
pub const TIMER_PERIOD: u64 = 1000;
/// Where the kernel of a recording with samples starts.
pub const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;
const PMU: u32 = 8;
/// The recording's time when the time stamp counter was 0.
const EPOCH: u64 = 1_000_000_000;

/// The bits of the event's configuration.
mod config {
    pub const PT: u64 = 1;
    pub const CYC: u64 = 1 << 1;
    pub const MTC: u64 = 1 << 9;
    pub const TSC: u64 = 1 << 10;
    pub const NO_RETURN_COMPRESSION: u64 = 1 << 11;
    pub const BRANCH: u64 = 1 << 13;
    pub const MTC_PERIOD_SHIFT: u64 = 14;
}

#[derive(Clone, Copy)]
pub struct Contents {
    pub settings: Settings,
    pub is_per_cpu: bool,
    /// Or else only user code.
    pub is_kernel: bool,
    pub has_samples: bool,
}

pub struct TraceFile {
    pub writer: Writer<BufWriter<File>>,
}

/// One CPU's or one thread's buffer, and what fills it.
pub struct Ring {
    pub tracer: Tracer,
    /// Where the next piece starts.
    next: AuxBuffer,
}

impl Ring {
    pub fn new(settings: Settings, number: u32, tid: Option<u32>) -> Self {
        Self {
            tracer: Tracer::new(settings),
            next: AuxBuffer {
                ring: number,
                tid,
                cpu: tid.is_none().then_some(number),
                ..AuxBuffer::default()
            },
        }
    }

    /// For a record that a task, given by pid and tid, causes now.
    pub fn stamp(&self, (pid, tid): (u32, u32)) -> Stamp {
        Stamp {
            pid,
            tid,
            time: nanoseconds(self.tracer.ticks()),
            cpu: self.next.cpu.unwrap_or(0),
            event: 0,
        }
    }

    fn unwritten(&self) -> &[u8] {
        &self.tracer.bytes()[self.next.ring_offset as usize..]
    }
}

fn nanoseconds(ticks: u64) -> u64 {
    EPOCH + ticks / 2
}

impl TraceFile {
    pub fn create(path: &Path, contents: Contents) -> io::Result<Self> {
        use config::{BRANCH, CYC, MTC, MTC_PERIOD_SHIFT, NO_RETURN_COMPRESSION, PT, TSC};
        const SOFTWARE: u32 = 1;
        const CPU_WIDE_SWITCHES: u64 = 3;
        let mut bits = PT | MTC | TSC | BRANCH | MTC_BIT << MTC_PERIOD_SHIFT;
        if !contents.settings.compress_returns {
            bits |= NO_RETURN_COMPRESSION;
        }
        let mut trace = Event::new("intel_pt//", PMU, bits);
        trace.flags |= match contents.is_kernel {
            true => flag::EXCLUDE_USER | flag::KSYMBOL,
            false => flag::EXCLUDE_KERNEL,
        };
        if contents.is_per_cpu {
            trace.flags |= flag::CONTEXT_SWITCH;
        }
        let mut timer = Event::new("cpu-clock", SOFTWARE, 0);
        timer.sample_period = TIMER_PERIOD;
        timer.sample_type |= field::PERIOD | field::CALLCHAIN;
        timer.flags = flag::SAMPLE_ID_ALL;
        let events = [trace]
            .into_iter()
            .chain(contents.has_samples.then_some(timer));

        let mut writer = Writer::new(BufWriter::new(File::create(path)?), events.collect())?;
        writer.set_machine("x86_64", "encoded", "0");
        let is_per_cpu = u64::from(contents.is_per_cpu);
        let (shift, multiplier, has_epoch, are_snapshots, filter_bytes) = (1, 1, 1, 0, 0);
        let words = [
            &[PMU.into(), shift, multiplier, EPOCH, has_epoch][..],
            &[TSC, NO_RETURN_COMPRESSION],
            &[is_per_cpu * CPU_WIDE_SWITCHES, are_snapshots, is_per_cpu],
            &[MTC, 0xf << MTC_PERIOD_SHIFT, TICKS_PER_CRYSTAL, 1],
            &[CYC, CORE_RATIO.into(), filter_bytes],
        ];
        writer.auxtrace_info(TraceInfo::INTEL_PT, &words.concat())?;
        Ok(Self { writer })
    }

    pub fn map_kernel(&mut self) -> io::Result<()> {
        let kernel = CodeMapping {
            mode: Mode::Kernel,
            start: KERNEL_TEXT,
            bytes: 16 << 20,
            offset: KERNEL_TEXT,
            path: b"[kernel.kallsyms]_text",
            build_id: &[],
            device: (0, 0),
            inode: 0,
        };
        self.writer.mmap2(Stamp::default(), &kernel)
    }

    pub fn side_band(&mut self, record: &SideBand, ticks: u64) -> io::Result<()> {
        // What was there before the recording began has no time.
        let stamp = Stamp {
            time: nanoseconds(ticks) * u64::from(record.stamp.time != 0),
            ..record.stamp
        };
        (self.writer).stamped(stamp, record.kind, record.misc, &record.body)
    }

    /// Copies out all that the ring holds, if that is this much. It ends with a whole packet.
    pub fn drain(&mut self, ring: &mut Ring, bytes: usize) -> io::Result<()> {
        if ring.unwritten().len() >= bytes {
            ring.next.reference = ring.tracer.ticks();
            self.writer.auxtrace(ring.next, ring.unwritten())?;
            ring.next.ring_offset = ring.tracer.bytes().len() as u64;
        }
        Ok(())
    }

    pub fn finish(mut self, rings: &mut [Ring]) -> io::Result<()> {
        for ring in rings {
            ring.tracer.switch_off();
            self.drain(ring, 1)?;
        }
        self.writer.finish().map(drop)
    }
}
