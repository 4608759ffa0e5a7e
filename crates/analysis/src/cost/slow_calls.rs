//! The flight recorder's memory: the slowest calls, within a fixed budget.

use std::collections::BTreeMap;
use std::time::Duration;

use kflame_capture::SlowCall;
use kflame_formats::trace_event;
use kflame_profile::Unit;
use kflame_profile::text::{amount, counted, grouped};

use crate::Findings;

/// Makes a file of about 25 MB.
const MAX_SLICES: usize = 200_000;

/// Above every real one. All idle tasks have the id 0, and so have those outside the PID namespace.
/// A task whose spans overlap needs more than one track, too.
const FIRST_MADE_UP_TID: u32 = 1 << 22;

pub struct SlowCalls {
    threshold: Duration,
    /// By length, and then by order of arrival.
    calls: BTreeMap<(u64, u64), SlowCall>,
    slices: usize,
    seen: u64,
}

impl SlowCalls {
    pub fn new(threshold: Duration) -> Self {
        Self {
            threshold,
            calls: BTreeMap::new(),
            slices: 0,
            seen: 0,
        }
    }

    /// Over the budget, the quickest calls make room.
    pub fn add(&mut self, call: SlowCall) {
        let outermost = call.slices.first();
        let length = outermost.map_or(0, |slice| slice.end_ns.saturating_sub(slice.start_ns));
        self.seen += 1;
        self.slices += call.slices.len();
        self.calls.insert((length, self.seen), call);
        while self.slices > MAX_SLICES
            && let Some((_, quickest)) = self.calls.pop_first()
        {
            self.slices -= quickest.slices.len();
        }
    }

    pub fn add_to(&self, findings: &mut Findings) {
        findings.add_to_summary("slow_calls", self.seen);
        findings.add_to_summary("slow_calls_kept", self.kept());
        findings.lines.push(self.describe());
        findings.timeline = self.timeline();
    }

    fn kept(&self) -> u64 {
        self.calls.len() as u64
    }

    fn describe(&self) -> String {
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

    fn timeline(&self) -> Vec<u8> {
        let mut calls: Vec<_> = self.calls.values().collect();
        calls.sort_by_key(|call| call.slices.first().map(|slice| slice.start_ns));
        let (mut tracks, mut made_up) =
            (BTreeMap::<_, Vec<(u32, u64)>>::new(), FIRST_MADE_UP_TID..);
        let events = calls.into_iter().flat_map(|call| {
            let (start_ns, end_ns) = call
                .slices
                .first()
                .map_or((0, 0), |it| (it.start_ns, it.end_ns));
            let own = tracks
                .entry((call.tid, (call.tid == 0).then_some(&call.comm)))
                .or_default();
            let tid = match own
                .iter_mut()
                .find(|(_, busy_until)| *busy_until <= start_ns)
            {
                Some((tid, busy_until)) => {
                    *busy_until = end_ns;
                    *tid
                }
                None => {
                    let real = Some(call.tid).filter(|&it| it != 0 && own.is_empty());
                    let tid = real.or_else(|| made_up.next()).unwrap_or_default();
                    own.push((tid, end_ns));
                    tid
                }
            };
            call.slices
                .iter()
                .enumerate()
                .map(move |(index, slice)| trace_event::Slice {
                    pid: call.pid,
                    tid,
                    thread: &call.comm,
                    name: &slice.name,
                    start_ns: slice.start_ns,
                    end_ns: slice.end_ns,
                    asleep: slice.asleep,
                    cut: call.cut && index == 0,
                })
        });
        let mut bytes = Vec::new();
        trace_event::write(events, &mut bytes).expect("memory takes every write");
        bytes
    }
}

#[cfg(test)]
#[path = "../../../../tests/perfetto/mod.rs"]
mod perfetto;

#[cfg(test)]
mod tests {
    use kflame_capture::Slice;

    use super::*;

    fn call(tid: u32, comm: &str, slices: usize, end_ns: u64) -> SlowCall {
        let slice = Slice {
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
            slices: vec![slice; slices],
            cut: false,
        }
    }

    #[test]
    fn each_idle_cpu_has_a_track_of_its_own() {
        let mut slow = SlowCalls::new(Duration::ZERO);
        for comm in ["swapper/0", "swapper/1", "swapper/0"] {
            slow.add(call(0, comm, 1, 0));
        }
        let file = String::from_utf8(slow.timeline()).unwrap();
        let tracks = ["swapper/0", "swapper/1"].map(|it| file.matches(it).count());
        assert_eq!(tracks, [1, 1], "{file}");
    }

    #[test]
    fn spans_that_overlap_are_on_different_tracks() {
        let mut slow = SlowCalls::new(Duration::ZERO);
        [10, 20]
            .into_iter()
            .for_each(|end| slow.add(call(7, "task", 1, end)));
        let file = String::from_utf8(slow.timeline()).unwrap();
        assert!(file.contains(&FIRST_MADE_UP_TID.to_string()), "{file}");
    }

    #[test]
    fn perfetto_shows_nested_calls_and_overlapping_spans() {
        const DAY: u64 = 86_400_000_000_000;
        for uptime in [0, 900 * DAY] {
            let (mut slow, mut expected) = (SlowCalls::new(Duration::ZERO), Vec::new());
            let mut add = |tid, parts: &[(u32, u64, u64)]| {
                let mut call = call(tid, "task", 0, 0);
                for &(depth, start, end) in parts {
                    let name = format!("\"{}\"", expected.len());
                    expected.push((name.clone(), depth, end - start));
                    call.slices.push(Slice {
                        name,
                        start_ns: uptime + start,
                        end_ns: uptime + end,
                        depth,
                        asleep: depth == 2,
                    });
                }
                slow.add(call);
            };
            for start in (0..100).map(|it| 1 + it * 1009) {
                let nested = [
                    (0, 0, 1009),
                    (1, 0, 333),
                    (2, 0, 333),
                    (1, 333, 1009),
                    (2, 700, 1009),
                ];
                add(
                    7,
                    &nested.map(|(depth, from, to)| (depth, start + from, start + to)),
                );
                for tid in [0, 8] {
                    add(tid, &[(0, start, start + 2500)]);
                }
            }
            let Some(seen) = perfetto::slices(&slow.timeline()) else {
                return;
            };
            let seen = seen.into_iter().map(|it| (it.2, it.1, it.4));
            let mut seen = Vec::from_iter(seen);
            seen.sort();
            expected.sort();
            assert_eq!(seen, expected, "at {uptime}");
        }
    }

    #[test]
    fn the_slowest_calls_stay_when_memory_is_full() {
        let mut slow = SlowCalls::new(Duration::from_nanos(5));
        for end_ns in [30, 10, 40, 20] {
            slow.add(call(1, "task", MAX_SLICES / 2, end_ns));
        }
        assert!(slow.calls.keys().map(|key| key.0).eq([30, 40]));
        assert_eq!(
            slow.describe(),
            "kept the slowest 2 of 4 calls slower than 5 ns for the timeline"
        );
    }
}
