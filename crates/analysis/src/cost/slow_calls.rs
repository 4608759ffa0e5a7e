//! The flight recorder's memory: the slowest calls, within a fixed budget.

use std::collections::BTreeMap;
use std::time::Duration;

use kflame_capture::SlowCall;
use kflame_formats::trace_event::{self, Slice};
use kflame_profile::Unit;
use kflame_profile::text::{amount, counted, grouped};

/// Makes a file of about 25 MB.
const MAX_SPANS: usize = 200_000;

/// Above every real one. All idle tasks have the id 0, and so have those outside the PID namespace.
const FIRST_MADE_UP_TID: u32 = 1 << 22;

pub struct SlowCalls {
    threshold: Duration,
    /// By length, and then by order of arrival.
    calls: BTreeMap<(u64, u64), SlowCall>,
    spans: usize,
    seen: u64,
}

impl SlowCalls {
    pub fn new(threshold: Duration) -> Self {
        Self {
            threshold,
            calls: BTreeMap::new(),
            spans: 0,
            seen: 0,
        }
    }

    /// Over the budget, the quickest calls make room.
    pub fn add(&mut self, call: SlowCall) {
        let outermost = call.spans.first();
        let length = outermost.map_or(0, |span| span.end_ns.saturating_sub(span.start_ns));
        self.seen += 1;
        self.spans += call.spans.len();
        self.calls.insert((length, self.seen), call);
        while self.spans > MAX_SPANS
            && let Some((_, quickest)) = self.calls.pop_first()
        {
            self.spans -= quickest.spans.len();
        }
    }

    pub fn seen(&self) -> u64 {
        self.seen
    }

    pub fn kept(&self) -> u64 {
        self.calls.len() as u64
    }

    pub fn describe(&self) -> String {
        let threshold = amount(self.threshold.as_nanos() as f64, Unit::Nanoseconds);
        let calls = format!("{} slower than {threshold}", counted(self.seen, "call"));
        let mut text = if self.kept() == self.seen {
            format!("kept {calls} for the timeline")
        } else {
            let kept = grouped(self.kept());
            format!("kept the slowest {kept} of {calls} for the timeline")
        };
        let cut = self.calls.values().filter(|call| call.cut).count();
        if cut > 0 {
            text += &format!(", {} cut short for lack of room", grouped(cut as u64));
        }
        text
    }

    pub fn timeline(&self) -> Vec<u8> {
        let mut calls: Vec<_> = self.calls.values().collect();
        calls.sort_by_key(|call| call.spans.first().map(|span| span.start_ns));
        let mut tracks_by_name = BTreeMap::new();
        let slices = calls.into_iter().flat_map(|call| {
            let next = FIRST_MADE_UP_TID + tracks_by_name.len() as u32;
            let tid = match call.tid {
                0 => *tracks_by_name.entry(&call.comm).or_insert(next),
                tid => tid,
            };
            call.spans
                .iter()
                .enumerate()
                .map(move |(index, span)| Slice {
                    pid: call.pid,
                    tid,
                    thread: &call.comm,
                    name: &span.name,
                    start_ns: span.start_ns,
                    end_ns: span.end_ns,
                    asleep: span.asleep,
                    cut: call.cut && index == 0,
                })
        });
        let mut bytes = Vec::new();
        trace_event::write(slices, &mut bytes).expect("memory takes every write");
        bytes
    }
}

#[cfg(test)]
mod tests {
    use kflame_capture::Span;

    use super::*;

    fn call(tid: u32, comm: &str, spans: usize, end_ns: u64) -> SlowCall {
        let span = Span {
            name: "f".into(),
            start_ns: 0,
            end_ns,
            depth: 0,
            asleep: false,
        };
        SlowCall {
            pid: tid,
            tid,
            comm: comm.into(),
            spans: vec![span; spans],
            cut: false,
        }
    }

    #[test]
    fn each_idle_cpu_has_a_track_of_its_own() {
        let mut slow = SlowCalls::new(Duration::ZERO);
        for comm in ["swapper/0", "swapper/1", "swapper/0"] {
            slow.add(call(0, comm, 1, 10));
        }
        let file = String::from_utf8(slow.timeline()).unwrap();
        let tracks = ["swapper/0", "swapper/1"].map(|it| file.matches(it).count());
        assert_eq!(tracks, [1, 1], "{file}");
    }

    #[test]
    fn the_slowest_calls_stay_when_memory_is_full() {
        let mut slow = SlowCalls::new(Duration::from_nanos(5));
        for end_ns in [30, 10, 40, 20] {
            slow.add(call(1, "task", MAX_SPANS / 2, end_ns));
        }
        assert!(slow.calls.keys().map(|key| key.0).eq([30, 40]));
        assert_eq!(
            slow.describe(),
            "kept the slowest 2 of 4 calls slower than 5 ns for the timeline"
        );
    }
}
