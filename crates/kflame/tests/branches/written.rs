//! What single steps cannot give: branch stacks, and BTS as hardware cuts it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::process::Command;

use kflame_perfdata::records::{Mode, kind};
use kflame_perfdata::write::{AuxBuffer, CodeMapping, Event, SampleFields, Stamp, Writer, field};
use kflame_pt_encoder::{Execution, Layout, encode};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::common::printed;
use crate::{Folder, total};

/// `outer` from its call to its return, one branch to a word. `-` is code that is not traced.
const BRANCHES: [&str; 8] = [
    "->_start",
    "_start>outer",
    "outer>leaf",
    "return_at>outer_back",
    "outer_back>tail",
    "tail>leaf",
    "return_at>tail_back",
    "tail_back>start_back",
];
const CALLS: &str = "0?_start 1:outer 2:leaf 2:tail 3:leaf";
const RECORD_BYTES: u64 = 24;

struct Script<'a> {
    folder: &'a Folder,
    writer: Writer<File>,
    labels: HashMap<String, u64>,
    stamp: Stamp,
}

impl<'a> Script<'a> {
    fn new(folder: &'a Folder, branch_sample_type: u64) -> Self {
        let mut timer = Event::new("cycles", 0, 0);
        timer.sample_type |= field::PERIOD | field::CALLCHAIN | field::BRANCH_STACK;
        timer.branch_sample_type = branch_sample_type;
        let file = File::create(folder.path("trace")).unwrap();
        let mut script = Self {
            folder,
            writer: Writer::new(file, vec![timer]).unwrap(),
            labels: HashMap::from([("-".into(), 0)]),
            stamp: Stamp {
                pid: 7,
                tid: 7,
                ..Stamp::default()
            },
        };
        script.exec("chain", 0x40_0000);
        script
    }

    fn bts(folder: &'a Folder, are_snapshots: bool) -> Self {
        let mut script = Self::new(folder, 0);
        let words = [9, 0, 1, 0, 1, are_snapshots.into()];
        script.writer.auxtrace_info(2, &words).unwrap();
        let stamp = script.tick();
        script.writer.itrace_start(stamp).unwrap();
        script
    }

    fn tick(&mut self) -> Stamp {
        self.stamp.time += 1000;
        self.stamp
    }

    fn exec(&mut self, name: &str, start: u64) {
        for line in printed(Command::new("nm").arg(self.folder.path(name))).lines() {
            let address = u64::from_str_radix(&line[..16], 16).unwrap();
            self.labels.insert(line[19..].into(), address);
        }
        let (stamp, path) = (self.tick(), format!("/{name}"));
        let mapping = CodeMapping {
            mode: Mode::User,
            start,
            bytes: 0x2000,
            offset: 0,
            path: path.as_bytes(),
            build_id: &[],
            device: (0, 0),
            inode: 0,
        };
        self.writer.comm(stamp, name.as_bytes(), true).unwrap();
        self.writer.mmap2(stamp, &mapping).unwrap();
    }

    fn records(&self, branches: &[&str]) -> Vec<[u64; 3]> {
        let pairs = branches.iter().map(|it| it.rsplit_once('>').unwrap());
        Vec::from_iter(pairs.map(|(from, to)| [self.labels[from], self.labels[to], 0]))
    }

    /// `position` counts records.
    fn put(&mut self, tid: u32, position: u64, records: &[[u64; 3]]) {
        let buffer = AuxBuffer {
            ring_offset: position * RECORD_BYTES,
            reference: self.tick().time,
            ring: tid,
            tid: Some(tid),
            cpu: None,
        };
        let bytes = records
            .as_flattened()
            .iter()
            .flat_map(|it| it.to_le_bytes());
        self.writer
            .auxtrace(buffer, &Vec::from_iter(bytes))
            .unwrap();
    }

    fn buffer(&mut self, tid: u32, range: std::ops::Range<usize>) {
        self.put(tid, range.start as u64, &self.records(&BRANCHES[range]));
    }

    fn sample(&mut self, label: &str, branches: &[&str]) {
        let (stamp, mut stack) = (self.tick(), self.records(branches));
        stack.reverse();
        let sample = SampleFields {
            mode: Mode::User,
            ip: self.labels[label],
            period: 5,
            call_chain: &[],
            branch_stack: &stack,
        };
        self.writer.sample(stamp, &sample).unwrap();
    }

    fn finish(self) {
        self.writer.finish().unwrap();
    }
}

#[test]
fn a_task_goes_on_across_buffers_and_other_tasks() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    let other = Stamp {
        tid: 8,
        ..script.tick()
    };
    script.writer.fork(other, (7, 7)).unwrap();
    for start in 0..BRANCHES.len() {
        [7, 8]
            .into_iter()
            .for_each(|tid| script.buffer(tid, start..start + 1));
    }
    script.finish();
    assert_eq!(folder.calls("trace --symfs . --tid 7"), CALLS);
    assert_eq!(folder.calls("trace --symfs . --tid 8"), CALLS);
    let (text, _) = folder.run("branches calls trace --symfs . --tid 7 --time 0.000012,");
    assert!(
        text.contains("outer [chain]  (called earlier)\n") && !text.contains("not seen"),
        "{text}"
    );
}

#[test]
fn a_summary_is_whole_even_if_the_reader_leaves() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    // Far more lines than are buffered, so that the pipe breaks early on.
    let records = script.records(&BRANCHES);
    (1..=5000).for_each(|tid| script.put(tid, 0, &records));
    script.finish();
    for listing in ["calls", "insns"] {
        let command = format!("branches {listing} trace --symfs . --summary");
        folder.run(&format!("{command} whole"));
        let (_, writer) = std::io::pipe().unwrap();
        let mut cut_off = folder.command(&format!("{command} {listing}"));
        assert!(cut_off.stdout(writer).output().unwrap().status.success());
        let summary = folder.json(listing);
        assert_eq!(summary, folder.json("whole"));
        assert!(summary["trace"]["threads"] == 5000 && summary["every"] == 1);
    }
}

#[test]
fn what_follows_lost_data_hangs_under_a_gap_and_the_callers_that_are_found() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    script.buffer(7, 0..3);
    let (stamp, truncated) = (
        script.tick(),
        [0, 3 * RECORD_BYTES, 1].map(u64::to_le_bytes),
    );
    (script
        .writer
        .stamped(stamp, kind::AUX, 0, truncated.as_flattened()))
    .unwrap();
    script.buffer(7, 6..8);
    script.finish();
    assert_eq!(
        folder.calls("trace --symfs ."),
        "0?_start 1:outer 2:leaf 0!leaf 0?tail 0?_start"
    );
    assert_eq!(
        folder.folded("view trace --symfs . --summary s --timeline t"),
        [
            "chain;[gap];_start;tail 1",
            "chain;[gap];_start;tail;leaf 1",
            "chain;_start 1",
            "chain;_start;outer 1",
        ]
    );
    let summary = folder.json("s");
    assert!(summary["gaps"] == 1 && summary["trace"]["gaps"]["lost_data"] == 1);
    if let Some(seen) = folder.in_perfetto("t") {
        assert_eq!(
            seen,
            "0:_start 1:outer 2:leaf 0:[gap] 0:_start 1:tail 2:leaf"
        );
    }
}

#[test]
fn snapshots_that_overlap_count_once_and_others_have_a_gap() {
    let folder = Folder::new();
    let after_gap = "0?_start 1:outer 2:leaf 2:tail 0!leaf 0?tail 0?_start";
    for (second, calls) in [(2, CALLS), (6, after_gap)] {
        let mut script = Script::bts(&folder, true);
        script.buffer(7, 0..5);
        script.buffer(7, second..8);
        script.finish();
        assert_eq!(folder.calls("trace --symfs ."), calls);
    }
}

#[test]
fn an_exec_within_a_buffer_starts_a_new_stack() {
    let folder = Folder::new();
    folder.build("next", 0x80_0000);
    let mut script = Script::bts(&folder, false);
    let mut records = script.records(&["->_start", "_start>outer", "outer>leaf", "return_at>-"]);
    script.exec("next", 0x80_0000);
    records.extend(script.records(&BRANCHES));
    script.put(7, 0, &records);
    script.finish();
    assert_eq!(
        folder.calls("trace --symfs ."),
        format!("0?_start 1:outer 2:leaf {CALLS}")
    );
    let stacks = folder.folded("view trace --symfs .");
    assert!(
        stacks.contains(&"chain;_start;outer;leaf 1".into()),
        "{stacks:?}"
    );
    assert!(
        stacks.contains(&"next;_start [next] 1".into()),
        "{stacks:?}"
    );
}

#[test]
fn samples_get_the_chain_at_their_address_and_none_is_dropped() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    for label in ["tail_back", "leaf", "return_at", "exit_at"] {
        script.sample(label, &[]);
    }
    let branches = [
        &BRANCHES[..6],
        &["return_at>-", "->return_at"],
        &BRANCHES[6..],
    ]
    .concat();
    script.put(7, 0, &script.records(&branches));
    script.finish();
    assert_eq!(
        folder.folded("view trace --symfs . --metric period"),
        [
            "chain;[gap];leaf 5",
            "chain;_start 5",
            "chain;_start;outer;tail 5",
            "chain;_start;outer;tail;leaf 5",
        ]
    );
    assert_eq!(
        folder.folded("view trace --symfs . --metric calls").len(),
        4
    );
}

#[test]
fn each_branch_stack_is_a_short_trace() {
    const ANY: u64 = 1 << 3;
    const CALL_STACK: u64 = 1 << 11;
    let folder = Folder::new();
    let mut script = Script::new(&folder, ANY);
    script.sample("leaf", &BRANCHES[3..6]);
    script.finish();
    assert_eq!(folder.folded("view trace --symfs ."), ["chain;leaf 1"]);
    assert_eq!(
        folder.folded("view trace --symfs . --metric instructions"),
        [
            "chain;[gap];outer 1",
            "chain;[gap];outer;leaf 1",
            "chain;[gap];outer;tail 1"
        ]
    );

    let mut script = Script::new(&folder, CALL_STACK);
    script.sample("leaf", &BRANCHES[1..3]);
    script.sample("leaf", &["_start>outer", "tail>leaf"]);
    script.finish();
    assert_eq!(
        folder.calls("trace --symfs ."),
        "0!_start 1:outer 2:leaf 0!_start 1:outer 2:tail 3:leaf"
    );
}

#[test]
fn a_doubled_newest_entry_is_one_branch_unless_it_closes_a_loop() {
    const ANY: u64 = 1 << 3;
    let folder = Folder::new();
    let view = |branches: &[&str]| {
        let mut script = Script::new(&folder, ANY);
        script.sample("leaf", branches);
        script.finish();
        let stacks = folder.folded("view trace --symfs . --metric calls --summary s");
        (stacks, folder.json("s")["trace"].clone())
    };
    let (plain, _) = view(&BRANCHES[1..6]);
    let (doubled, trace) = view(&[&BRANCHES[1..6], &BRANCHES[5..6]].concat());
    assert_eq!(doubled, plain);
    assert_eq!(trace["gaps"], serde_json::json!({"not_recorded": 1}));

    // The first of three turns is seen only from its branch.
    assert_eq!(view(&["again_at>spin"; 3]).1["instructions"], 5);
}

#[test]
fn a_damaged_file_gives_what_it_holds_or_an_error() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    script.sample("leaf", &[]);
    script.buffer(7, 0..8);
    drop(script);
    let whole = fs::read(folder.path("trace")).unwrap();
    let cut = folder.feed("branches calls --symfs .", &whole[..whole.len() - 100]);
    let [out, error] = [cut.stdout, cut.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(
        out.contains("leaf") && !out.contains("tail") && error.contains("warning"),
        "{out}{error}"
    );

    for at in (0..whole.len()).step_by(13) {
        let mut bytes = whole.clone();
        bytes[at..].iter_mut().take(8).for_each(|it| *it = 0xff);
        let command = ["view --symfs . --timeline t", "branches insns --symfs ."][at % 2];
        let output = folder.feed(command, &bytes);
        assert!(
            matches!(output.status.code(), Some(0 | 1)),
            "at {at}: {output:?}"
        );
    }
}

#[test]
fn any_branches_give_a_graph_that_adds_up_and_slices_that_nest() {
    let folder = Folder::new();
    let mut script = Script::bts(&folder, false);
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for position in 0..2000 {
        let start = random.next_u32() as usize % BRANCHES.len();
        let end = BRANCHES
            .len()
            .min(start + 1 + random.next_u32() as usize % 6);
        let records = script.records(&BRANCHES[start..end]);
        script.put(7, 8 * position, &records);
    }
    script.finish();
    for metric in ["instructions", "calls"] {
        let stacks = folder.folded(&format!(
            "view trace --symfs . --metric {metric} --summary s --timeline t"
        ));
        assert_eq!(folder.json("s")["trace"][metric], total(&stacks));
    }
    let mut slices = folder.slices("t");
    assert!(slices.len() > 2000);
    folder.in_perfetto("t");
    slices.sort_unstable_by_key(|&(start, length)| (start, std::cmp::Reverse(length)));
    let mut ends = Vec::new();
    for (start, length) in slices {
        ends.retain(|&it| it > start);
        assert!(ends.iter().all(|&it| it >= start + length), "at {start}");
        ends.push(start + length);
    }
}

#[test]
fn the_time_of_a_pt_trace_is_shared_among_its_frames() {
    let folder = crate::stepped::recorded();
    let execution = Execution::read(&folder.path("trace")).unwrap();
    let layout = Layout {
        cpus: Some(2),
        longest_slice: 4,
        ..Layout::default()
    };
    encode(&execution, &layout, &folder.path("pt")).unwrap();
    let stacks = folder.folded("view pt --metric time --summary s --timeline t");
    let total = total(&stacks);
    let span = folder.json("s")["duration_ns"].as_u64().unwrap();
    assert!(stacks.len() > 3 && total < span, "{stacks:?} in {span}");
    let slices = folder.slices("t");
    assert!(
        slices.len() == 6 && slices[5].1 >= total,
        "{slices:?} {total}"
    );
    if let Some(seen) = folder.in_perfetto("t") {
        assert_eq!(seen, "0:_start 1:outer 2:leaf 2:tail 3:leaf 1:leaf");
    }
}
