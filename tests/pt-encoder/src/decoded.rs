//! The instructions that kflame, or perf, finds in a trace.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kflame_branch::decode::replay;
use kflame_branch::disassembly::Instruction;
use kflame_branch::flow::{Event, Gap, Space};
use kflame_branch::recording::Recording;
use kflame_perfdata::Options;

/// For each thread, the addresses that it ran between one gap and the next.
pub type Spans = BTreeMap<u32, Vec<Vec<u64>>>;

#[derive(Default)]
pub struct Decoded {
    pub spans: Spans,
    pub gaps: Vec<Gap>,
}

/// A recording's flow, and the instructions of its runs.
pub(crate) struct Flow {
    recording: Recording,
    known: HashMap<(Space, u64), Instruction>,
}

impl Flow {
    pub fn read(path: &Path) -> Result<(Self, Vec<Event>)> {
        let (recording, _) = Recording::open(path, &Options::default())?;
        let mut events = Vec::new();
        replay(&recording, &mut events)?;
        let known = HashMap::new();
        Ok((Self { recording, known }, events))
    }

    /// Those of an [`Event::Run`], each with its address. Other events have none.
    pub fn instructions(&mut self, space: Space, event: Event) -> Result<Vec<(u64, Instruction)>> {
        let Event::Run {
            start: mut ip,
            end,
            instructions,
        } = event
        else {
            return Ok(Vec::new());
        };
        let mut run = Vec::new();
        for _ in 0..instructions {
            let known = self.known.get(&(space, ip)).copied();
            let instruction = known.or_else(|| self.recording.instruction(space, ip));
            let instruction = instruction.with_context(|| format!("no code at {ip:#x}"))?;
            self.known.insert((space, ip), instruction);
            run.push((ip, instruction));
            ip += u64::from(instruction.length);
        }
        ensure!(ip == end, "{event:x?} really ends at {ip:#x}");
        Ok(run)
    }
}

impl Decoded {
    pub fn by_kflame(path: &Path) -> Result<Self> {
        let (mut flow, events) = Flow::read(path)?;
        let (mut decoded, mut tid, mut space) = (Self::default(), 0, Space::default());
        for event in events {
            match event {
                Event::Task(task) => tid = task.tid,
                Event::Space(new) => space = new,
                Event::Gap(gap) => decoded.gap(tid, gap),
                _ => {
                    (flow.instructions(space, event)?.iter()).for_each(|it| decoded.ran(tid, it.0))
                }
            }
        }
        Ok(decoded)
    }

    pub fn by_perf(path: &Path) -> Result<Self> {
        let mut perf = Command::new("perf");
        perf.args(["script", "--itrace=i1ie", "-F", "tid,ip", "-i"]);
        let output = perf.arg(path).output().context("cannot run perf")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "perf failed: {complaint}");
        let mut decoded = Self::default();
        for line in String::from_utf8(output.stdout)?.lines() {
            if let Some((_, rest)) = line.split_once(" tid ") {
                let tid: i32 = rest.split(' ').next().unwrap_or(rest).parse()?;
                let gap = match line.contains("Overflow packet") {
                    true => Gap::Overflow,
                    false => Gap::Undecodable,
                };
                decoded.gap(tid as u32, gap);
            } else {
                let words = line.trim().split_once(' ');
                let (tid, ip) = words.with_context(|| format!("perf printed {line:?}"))?;
                let tid: i32 = tid.parse()?;
                decoded.ran(tid as u32, u64::from_str_radix(ip.trim(), 16)?);
            }
        }
        Ok(decoded)
    }

    pub(crate) fn ran(&mut self, tid: u32, ip: u64) {
        let spans = self.spans.entry(tid).or_default();
        match spans.last_mut() {
            Some(span) => span.push(ip),
            None => spans.push(vec![ip]),
        }
    }

    pub(crate) fn gap(&mut self, tid: u32, gap: Gap) {
        self.spans.entry(tid).or_default().push(Vec::new());
        self.gaps.push(gap);
    }

    /// Where it first differs from the truth, if it does.
    pub fn difference_from(&self, truth: &Self) -> Option<String> {
        let shape = |it: &Self| {
            let lengths = |spans: &[Vec<u64>]| Vec::from_iter(spans.iter().map(Vec::len));
            let threads = it.spans.iter().map(|(tid, spans)| (tid, lengths(spans)));
            format!("{:?}, gaps {:x?}", BTreeMap::from_iter(threads), it.gaps)
        };
        let (found, expected) = (shape(self), shape(truth));
        let shapes = format!("found {found:.600}\nexpected {expected}");
        for (tid, spans) in &truth.spans {
            for (ours, theirs) in self.spans.get(tid).into_iter().flatten().zip(spans) {
                if ours != theirs {
                    let same = ours
                        .iter()
                        .zip(theirs)
                        .take_while(|it| it.0 == it.1)
                        .count();
                    let near = |all: &[u64]| {
                        let near = all.iter().skip(same.saturating_sub(3)).take(6);
                        format!("{:x?}", Vec::from_iter(near))
                    };
                    let (ours, theirs) = (near(ours), near(theirs));
                    return Some(format!(
                        "thread {tid}, after {same} of a span: {ours}, not {theirs}\n{shapes}"
                    ));
                }
            }
        }
        (found != expected).then_some(shapes)
    }
}
