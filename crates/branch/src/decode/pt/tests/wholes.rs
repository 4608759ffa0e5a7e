//! What must hold for long traces, damaged ones, and a real one.

use std::path::Path;

use kflame_perfdata::Options;
use proptest::collection::vec;
use proptest::prelude::*;
use rustc_hash::FxHashMap;

use super::rig::{K, Rig, Trace, U, decode, print};
use crate::flow::{Event, Gap};
use crate::recording::Recording;

/// Two tasks alternate between loops, interrupts and calls of missing code.
fn busy(rig: &mut Rig, cpu: u32) -> Trace {
    (1..12).fold(Trace::default(), |trace, round| {
        let (time, task) = (1000 * u64::from(round), 1 + (round + cpu) % 2);
        rig.switch(cpu, time - 100, 3 - task, task);
        let trace = trace.psb(time, None).enable(U).tnt("TTTTTT");
        let trace = trace.fup(U + 1).tip(K + 0x40).tip(U + 1).tnt("TT");
        let trace = trace.psb(time + 50, Some(U + 1)).tip(U + 0x20);
        let trace = trace.tip(U + 0x5000).tnt("NT").tip(U + 0x22);
        trace.tip(U).tnt("TN").disable()
    })
}

/// Each task's events follow on from one another, as [`Event`] says.
fn check_continuity(events: &[Event]) {
    let (mut places, mut tid) = (FxHashMap::default(), None);
    for (index, &event) in events.iter().enumerate() {
        let (from, to) = match event {
            Event::Task(task) => {
                tid = Some(task.tid);
                continue;
            }
            Event::Space(_) | Event::Time(_) => continue,
            Event::Run { start, end, .. } => (Some(start), Some(end)),
            Event::Branch { exit, to } => (Some(exit.next), Some(to)),
            Event::Leave(exit) => (Some(exit.next), None),
            Event::Enter { to } => (None, Some(to)),
            Event::Gap(_) => (places.get(&tid).copied().flatten(), None),
        };
        let before = places.insert(tid, to).flatten();
        let last = &events[index.saturating_sub(12)..=index];
        assert_eq!(before, from, "{last:x?}");
    }
}

#[test]
fn the_flow_does_not_depend_on_how_the_work_is_shared() {
    let mut rig = Rig::new(false);
    let trace = busy(&mut rig, 0);
    rig.buffer(Some(0), 0, &trace.0);
    let (recording, _folder) = rig.open();
    let (whole, counts) = decode(&recording, 1, 1 << 20, usize::MAX);
    check_continuity(&whole);
    assert_eq!(print(&whole).matches("leave:SystemCall").count(), 11);
    for (segment_bytes, batch_events) in [(1, usize::MAX), (1, 3), (300, 10)] {
        let one = decode(&recording, 1, segment_bytes, batch_events);
        assert_eq!(decode(&recording, 4, segment_bytes, batch_events), one);
        assert_eq!((print(&one.0), &one.1), (print(&whole), &counts));
    }
}

proptest! {
    #[test]
    fn damage_never_breaks_the_flow(
        changes in vec((any::<usize>(), any::<u8>(), 0..3), 1..30),
        has_snapshots: bool,
    ) {
        let mut rig = Rig::new(has_snapshots);
        for cpu in 0..2 {
            let mut trace = busy(&mut rig, cpu).0;
            for &(place, byte, how) in &changes {
                let place = (place >> cpu) % trace.len();
                match how {
                    0 => trace[place] = byte,
                    1 => trace.insert(place, byte),
                    _ => drop(trace.remove(place)),
                }
            }
            let (first, second) = trace.split_at(changes[0].0 % trace.len());
            rig.buffer(Some(cpu), 0, first);
            rig.buffer(Some(cpu), first.len(), second);
        }
        let (recording, _folder) = rig.open();
        let decoded = decode(&recording, 1, 200, 50);
        check_continuity(&decoded.0);
        let again = decode(&recording, 3, 200, 50);
        let odd = again.0.iter().zip(&decoded.0).position(|it| it.0 != it.1);
        let around = odd.map(|at| [&again, &decoded].map(|it| &it.0[at.saturating_sub(4)..=at]));
        prop_assert!(again == decoded, "{around:x?}");
    }
}

#[test]
fn a_real_recording_has_its_known_packets_and_only_missing_code() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/perf");
    let path = data.join("perf.data.intel_pt-4.14");
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{path:?} is missing");
        return eprintln!("skipped: {} is missing", path.display());
    }
    let (recording, _) = Recording::open(&path, &Options::default()).unwrap();
    let (events, counts) = decode(&recording, 2, 4096, 1 << 18);
    let known = [
        ("TNT", 69_516),
        ("TIP", 12_039),
        ("MTC", 2_802),
        ("PIP", 441),
        ("FUP", 149),
        ("PSB", 10),
        ("switches", 152),
    ];
    assert!(known.iter().all(|it| counts.contains(it)), "{counts:?}");
    check_continuity(&events);
    let mut gaps = 0;
    for event in events {
        match event {
            Event::Gap(Gap::MissingCode { .. }) => gaps += 1,
            Event::Task(task) => assert_eq!(task.tid, 3174),
            Event::Gap(_) | Event::Run { .. } | Event::Branch { .. } => panic!("{event:?}"),
            _ => {}
        }
    }
    assert!(gaps > 0);
}
