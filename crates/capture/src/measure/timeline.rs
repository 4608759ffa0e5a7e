//! Turns the marks of a slow call into slices.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use crate::bpf::types::{mark, mark_kind, serials, timeline_header};
use crate::bpf::{Loaded, Mapping, Plain, until_nul};
use crate::error::Error;

/// Bounds the memory of calls that nobody has taken yet.
const MOST_WAITING_SLICES: usize = 1 << 20;

/// An outermost call that took longer than the threshold.
#[derive(Clone, Debug)]
pub struct SlowCall {
    pub pid: u32,
    pub tid: u32,
    pub comm: String,
    /// In the order of their starts, so the call itself comes first.
    pub slices: Vec<Slice>,
    /// There was no room for its later slices, and those that were open then last to its end.
    pub cut: bool,
}

/// A hooked call, or time off the CPU. Its times are by `CLOCK_MONOTONIC`, probes included.
#[derive(Clone, Debug)]
pub struct Slice {
    pub name: String,
    pub start_ns: u64,
    pub end_ns: u64,
    pub depth: u32,
    pub asleep: bool,
}

pub(super) struct Recorder {
    /// By hook.
    names: Vec<String>,
    waiting: Vec<SlowCall>,
    waiting_slices: usize,
    dropped: u64,
    serials: Mapping,
    /// Takes the calls in place of `waiting`.
    pub listener: Option<Box<dyn FnMut(SlowCall) + Send>>,
}

impl Recorder {
    pub fn new(object: &Loaded, names: Vec<String>) -> Result<Self, Error> {
        Ok(Self {
            names,
            waiting: Vec::new(),
            waiting_slices: 0,
            dropped: 0,
            serials: object.mapping(".data.serials")?,
            listener: None,
        })
    }

    pub fn warning(&self) -> Option<String> {
        let no_room = self.serials.u64(offset_of!(serials, lost_events));
        let lost = no_room.load(Relaxed) + self.dropped;
        (lost > 0).then(|| {
            format!("the timelines of {lost} slow calls found no room\n  raise --slower-than")
        })
    }

    pub fn take(&mut self) -> Vec<SlowCall> {
        self.waiting_slices = 0;
        std::mem::take(&mut self.waiting)
    }

    pub fn read_record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = timeline_header::split_from(bytes) else {
            return;
        };
        if self.waiting_slices > MOST_WAITING_SLICES {
            self.dropped += 1;
            return;
        }
        let marks = body.chunks_exact(size_of::<mark>());
        let cut = marks.len() < header.marks as usize;
        let (mut slices, mut open) = (Vec::<Slice>::new(), Vec::<usize>::new());
        for (mark, _) in marks.filter_map(mark::split_from) {
            let name = match mark_kind(mark.kind) {
                mark_kind::MARK_ENTER => self.names.get(mark.hook as usize).cloned(),
                mark_kind::MARK_SLEEP => Some("[asleep]".to_owned()),
                _ => {
                    if let Some(innermost) = open.pop() {
                        slices[innermost].end_ns = mark.time_ns;
                    }
                    continue;
                }
            };
            slices.push(Slice {
                name: name.unwrap_or_default(),
                start_ns: mark.time_ns,
                end_ns: header.end_ns,
                depth: open.len() as u32,
                asleep: mark.kind == mark_kind::MARK_SLEEP.0,
            });
            open.push(slices.len() - 1);
        }
        let call = SlowCall {
            pid: header.pid,
            tid: header.tid,
            comm: String::from_utf8_lossy(until_nul(&header.comm)).into_owned(),
            slices,
            cut,
        };
        if let Some(listener) = &mut self.listener {
            return listener(call);
        }
        self.waiting_slices += call.slices.len();
        self.waiting.push(call);
    }
}
