//! Where a recording's trace lies, and the records that tell how to read it.

use std::ops::Range;

use kflame_perfdata::records::{Header, Mode, Record, Sample, call_chain, kind};

pub use kflame_perfdata::records::Origin;

/// A piece of trace that perf copied from one CPU's or one thread's ring.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// In the perf.data. A file that was cut off may end sooner.
    pub bytes: Range<u64>,
    /// Counts all that was written to the ring before it.
    pub ring_offset: u64,
    /// The CPU's time stamp counter when perf copied it, or 0.
    pub reference: u64,
    pub ring: u32,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
}

/// The record `AUXTRACE_INFO`.
#[derive(Clone, Debug)]
pub struct TraceInfo {
    pub kind: u32,
    pub words: Vec<u64>,
}

/// Turns a time stamp counter into the recording's nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    shift: u32,
    multiplier: u64,
    zero: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Note {
    /// 0 if the recording has no times.
    pub time: u64,
    pub origin: Origin,
    pub kind: NoteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    TraceStarts {
        pid: u32,
        tid: u32,
    },
    SwitchIn,
    /// A recording of whole CPUs gives the pid and tid of the next task.
    SwitchOut {
        next: Option<(u32, u32)>,
    },
    /// The ring filled up at this offset, and trace was lost there.
    Truncated {
        ring_offset: u64,
    },
    /// Some records are missing, perhaps switches.
    LostRecords,
}

/// A sample that was taken while the trace ran.
#[derive(Clone, Debug)]
pub struct StackSample {
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub period: u64,
    /// Innermost first.
    pub kernel: Box<[u64]>,
    /// As much of the user stack as perf found.
    pub user: Box<[u64]>,
    /// The user instruction that was interrupted, if the sample says.
    pub user_ip: Option<u64>,
}

#[derive(Default)]
pub struct Index {
    pub(crate) info: Option<TraceInfo>,
    /// In the order of the file.
    pub(crate) buffers: Vec<Buffer>,
    /// In time order, as are the samples.
    pub(crate) notes: Vec<Note>,
    /// Only those beside a trace.
    pub samples: Vec<StackSample>,
    /// How many samples have a branch stack.
    pub(crate) branch_stacks: u64,
    pub damaged_records: u64,
}

impl TraceInfo {
    pub const INTEL_PT: u32 = 1;
    pub const INTEL_BTS: u32 = 2;

    /// Both of Intel's kinds start with the PMU's type, and then this.
    pub(crate) fn clock(&self) -> Option<Clock> {
        let &[_, shift, multiplier, zero, has_zero, ..] = &self.words[..] else {
            return None;
        };
        (has_zero != 0 && multiplier != 0 && shift < 64).then_some(Clock {
            shift: shift as u32,
            multiplier,
            zero,
        })
    }
}

impl Clock {
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let scaled = (u128::from(ticks) * u128::from(self.multiplier)) >> self.shift;
        self.zero.wrapping_add(scaled as u64)
    }
}

impl Index {
    /// `None` if the record is damaged.
    pub(super) fn add(&mut self, header: &Header, record: &Record) -> Option<()> {
        const IS_OUT: u16 = 1 << 13;
        const TRUNCATED: u64 = 1;
        let known = |id: u32| Some(id).filter(|&it| it != u32::MAX);
        let (mut body, is_out) = (record.body, record.misc & IS_OUT != 0);
        let kind = match record.kind {
            kind::AUXTRACE_INFO => {
                let (kind, _) = (body.u32()?, body.u32()?);
                let words = body.words().collect();
                self.info = Some(TraceInfo { kind, words });
                return Some(());
            }
            kind::AUXTRACE => {
                let (size, ring_offset, reference) = (body.u64()?, body.u64()?, body.u64()?);
                self.buffers.push(Buffer {
                    bytes: record.attached_at..record.attached_at.checked_add(size)?,
                    ring_offset,
                    reference,
                    ring: body.u32()?,
                    tid: known(body.u32()?),
                    cpu: known(body.u32()?),
                });
                return Some(());
            }
            kind::SAMPLE => return self.add_sample(header, record),
            kind::ITRACE_START => NoteKind::TraceStarts {
                pid: body.u32()?,
                tid: body.u32()?,
            },
            kind::SWITCH | kind::SWITCH_CPU_WIDE if !is_out => NoteKind::SwitchIn,
            kind::SWITCH => NoteKind::SwitchOut { next: None },
            kind::SWITCH_CPU_WIDE => NoteKind::SwitchOut {
                next: Some((body.u32()?, body.u32()?)),
            },
            kind::AUX => match (body.u64()?, body.u64()?, body.u64()?) {
                (offset, size, flags) if flags & TRUNCATED != 0 => NoteKind::Truncated {
                    ring_offset: offset.checked_add(size)?,
                },
                _ => return Some(()),
            },
            kind::LOST => NoteKind::LostRecords,
            _ => return Some(()),
        };
        self.notes.push(Note {
            time: record.time(&header.events).unwrap_or(0),
            origin: record.origin(&header.events)?,
            kind,
        });
        Some(())
    }

    fn add_sample(&mut self, header: &Header, record: &Record) -> Option<()> {
        let sample = Sample::parse(record, &header.events)?;
        self.branch_stacks += u64::from(!sample.branch_stack.rest.is_empty());
        if self.info.is_some() {
            let mut chain = Vec::new();
            call_chain(
                &sample,
                &header.events.attributes()[sample.event],
                &mut chain,
            );
            let of = |mode| {
                chain
                    .iter()
                    .filter(move |it| it.mode == mode)
                    .map(|it| it.address)
            };
            self.samples.push(StackSample {
                event: sample.event,
                pid: sample.pid,
                tid: sample.tid,
                time: sample.time.unwrap_or(0),
                period: sample.period,
                kernel: of(Mode::Kernel).collect(),
                user: of(Mode::User).collect(),
                user_ip: of(Mode::User).next(),
            });
        }
        Some(())
    }
}
