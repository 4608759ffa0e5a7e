//! Reads a stepped program's trace, with kflame and with perf.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::process::Command;

use kflame_branch::decode;
use kflame_branch::flow::{Event, Exit, Kind};
use kflame_branch::recording::{Names, Recording};
use kflame_branch::step::Stepped;
use kflame_perfdata::Options;

/// From, to and perf's name for the kind, by tid.
type Branches = BTreeMap<u32, Vec<(u64, u64, String)>>;

pub struct Replay {
    pub recording: Recording,
    pub names: Names,
    pub instructions: u64,
}

/// Checks that the trace is whole, has each step, and has the same branches for perf.
pub fn checked(data: &Path, stepped: &Stepped) -> Replay {
    let (recording, names) = Recording::open(data, &Options::default()).unwrap();
    assert!(recording.damage.is_none() && recording.index.damaged_records == 0);
    assert_eq!(stepped.warnings, [""; 0]);
    let mut events = Vec::new();
    decode::replay(&recording, &mut events).unwrap();
    let (mut ours, mut tid, mut ran, mut now) = (Branches::new(), 0, 0, 0);
    // A task can be interrupted just before a system call, which BTS cannot tell from making it.
    let mut doubtful = 0;
    let mut last_calls = BTreeMap::new();
    for event in events {
        let mut add = |from, to, kind: &str| {
            (ours.entry(tid).or_default()).push((from, to, kind.into()));
        };
        match event {
            Event::Task(task) => tid = task.tid,
            Event::Time(time) => assert!(std::mem::replace(&mut now, time) <= time),
            Event::Run { instructions, .. } => ran += u64::from(instructions),
            Event::Branch { exit, to } => add(exit.from, to, name_of(exit)),
            Event::Leave(exit) => {
                add(exit.from, 0, "tr end");
                last_calls.insert(tid, Some(exit).filter(|it| it.kind == Kind::SystemCall));
            }
            Event::Enter { to } => {
                add(0, to, "tr strt");
                let call = last_calls.remove(&tid).flatten();
                doubtful += u64::from(call.is_some_and(|it| it.next != to));
            }
            Event::Gap(gap) => panic!("task {tid} has a gap: {gap:?}"),
            Event::Space(_) => {}
        }
    }
    doubtful += last_calls.values().flatten().count() as u64;
    let steps = stepped.instructions;
    assert!(
        (steps..=steps + doubtful).contains(&ran),
        "{ran} instructions in {steps} steps"
    );
    let count = ours.values().map(|it| it.len() as u64).sum::<u64>();
    assert_eq!(count, stepped.branches);
    if let Some(theirs) = by_perf(data) {
        assert!(ours.keys().eq(theirs.keys()));
        for (ours, theirs) in ours.values().zip(theirs.values()) {
            assert_eq!(ours.iter().zip(theirs).find(|it| it.0 != it.1), None);
            assert_eq!(ours.len(), theirs.len());
        }
    }
    Replay {
        recording,
        names,
        instructions: ran,
    }
}

fn name_of(exit: Exit) -> &'static str {
    match exit.kind {
        Kind::Call => "call",
        Kind::Return => "return",
        Kind::Jump => "jmp",
        kind => panic!("{kind:?} within user code at {:#x}", exit.from),
    }
}

fn by_perf(data: &Path) -> Option<Branches> {
    let mut perf = Command::new("perf");
    perf.args(["script", "--itrace=be", "-F", "tid,flags,ip,addr", "-i"]);
    let Ok(output) = perf.arg(data).output() else {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "perf is missing");
        eprintln!("skipped: the comparison with perf, which is missing");
        return None;
    };
    assert!(output.status.success(), "{output:?}");
    let mut branches = Branches::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let [tid, kind @ .., from, "=>", to] = &words[..] else {
            panic!("perf printed: {line}");
        };
        let [from, to] = [from, to].map(|it| u64::from_str_radix(it, 16).unwrap());
        let kind = kind.join(" ").replace("jcc", "jmp");
        (branches.entry(tid.parse().unwrap()).or_default()).push((from, to, kind));
    }
    Some(branches)
}
