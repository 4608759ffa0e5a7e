//! Turns the marks of a slow call into spans.

use crate::bpf::types::{mark, mark_kind, timeline_header};
use crate::bpf::{Plain, until_nul};

/// Bounds the memory of calls that nobody has taken yet.
const MOST_WAITING_SPANS: usize = 1 << 20;

/// An outermost call that took longer than the threshold.
#[derive(Clone, Debug)]
pub struct SlowCall {
    pub pid: u32,
    pub tid: u32,
    pub comm: String,
    /// In the order of their starts, so the call itself comes first.
    pub spans: Vec<Span>,
    /// There was no room for its later spans, and those that were open then last to its end.
    pub cut: bool,
}

/// A hooked call, or time off the CPU. Its times are by `CLOCK_MONOTONIC`, probes included.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub start_ns: u64,
    pub end_ns: u64,
    pub depth: u32,
    pub asleep: bool,
}

#[derive(Default)]
pub(super) struct Recorder {
    /// By hook.
    names: Vec<String>,
    waiting: Vec<SlowCall>,
    waiting_spans: usize,
    dropped: u64,
    /// Takes the calls in place of `waiting`.
    pub listener: Option<Box<dyn FnMut(SlowCall) + Send>>,
}

impl Recorder {
    pub fn new(names: Vec<String>) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn take(&mut self) -> Vec<SlowCall> {
        self.waiting_spans = 0;
        std::mem::take(&mut self.waiting)
    }

    pub fn read_record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = timeline_header::split_from(bytes) else {
            return;
        };
        if self.waiting_spans > MOST_WAITING_SPANS {
            self.dropped += 1;
            return;
        }
        let marks = body.chunks_exact(size_of::<mark>());
        let cut = marks.len() < header.marks as usize;
        let (mut spans, mut open) = (Vec::<Span>::new(), Vec::<usize>::new());
        for (mark, _) in marks.filter_map(mark::split_from) {
            let name = match mark_kind(mark.kind) {
                mark_kind::MARK_ENTER => self.names.get(mark.hook as usize).cloned(),
                mark_kind::MARK_SLEEP => Some("[asleep]".to_owned()),
                _ => {
                    if let Some(innermost) = open.pop() {
                        spans[innermost].end_ns = mark.time_ns;
                    }
                    continue;
                }
            };
            spans.push(Span {
                name: name.unwrap_or_default(),
                start_ns: mark.time_ns,
                end_ns: header.end_ns,
                depth: open.len() as u32,
                asleep: mark.kind == mark_kind::MARK_SLEEP.0,
            });
            open.push(spans.len() - 1);
        }
        let call = SlowCall {
            pid: header.pid,
            tid: header.tid,
            comm: String::from_utf8_lossy(until_nul(&header.comm)).into_owned(),
            spans,
            cut,
        };
        if let Some(listener) = &mut self.listener {
            return listener(call);
        }
        self.waiting_spans += call.spans.len();
        self.waiting.push(call);
    }
}
