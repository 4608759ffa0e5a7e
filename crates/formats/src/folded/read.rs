use std::cell::Cell;
use std::io::BufRead;

use kflame_profile::text::counted;
use kflame_profile::{Comparison, FrameId, FrameKind, Metric, NO_STACK, NodeId, Normalise, Unit};
use rustc_hash::FxHashMap;

use super::count::{BadCount, Count};
use super::evidence::Evidence;
use super::{frames, lines};
use crate::input::lines::{for_each, quote};
use crate::limits::{self, Bounded};
use crate::{Opened, ReadError, names};

const REPORTED_LINES: usize = 5;

/// The later count, which most files have alone, and then the earlier one.
type Counts = [Count; 2];

/// `input` is all of the text, and `head` a copy of its start.
pub fn read(
    head: &[u8],
    input: &mut dyn BufRead,
    is_cut: &Cell<bool>,
) -> Result<Opened, ReadError> {
    let marks_kernel = memchr::memmem::find(head, frames::KERNEL_SUFFIX.as_bytes()).is_some();
    let mut reader = Reader {
        tree: Bounded::new(),
        unmarked: match marks_kernel {
            true => FrameKind::User,
            false => FrameKind::Kernel,
        },
        frames: FxHashMap::default(),
        counts: FxHashMap::default(),
        undecided: FxHashMap::default(),
        first_with_one_count: None,
        lines: 0,
        lines_with_two_counts: 0,
        bad_lines: 0,
        complaints: Vec::new(),
        evidence: Evidence::default(),
    };
    for_each(input, is_cut, |line, number| reader.line(line, number))?;
    if reader.lines == 0 && is_cut.get() {
        return Err(ReadError::CutOff);
    }
    reader.evidence.verdict()?;
    reader.finish()
}

struct Reader {
    tree: Bounded,
    unmarked: FrameKind,
    frames: FxHashMap<Box<[u8]>, FrameId>,
    counts: FxHashMap<NodeId, Counts>,
    /// While every line has had two numbers, the first may be a count or the end of a name. So the
    /// innermost frames wait here as text, by their callers, with that number still on them.
    undecided: FxHashMap<(NodeId, Box<[u8]>), Counts>,
    first_with_one_count: Option<u64>,
    lines: u64,
    lines_with_two_counts: u64,
    bad_lines: u64,
    complaints: Vec<String>,
    evidence: Evidence,
}

impl Reader {
    fn line(&mut self, line: &[u8], number: u64) -> Result<(), ReadError> {
        if str::from_utf8(line).is_err() {
            return Err(ReadError::NotText(Some(number)));
        }
        let Some(line) = lines::content(line) else {
            return Ok(());
        };
        self.evidence.weigh(line, number)?;
        let last = match lines::split_count(line) {
            Ok(last) => last,
            Err(fault) => {
                self.complain(line, number, fault);
                return Ok(());
            }
        };
        self.lines += 1;
        limits::DEPTH.check(memchr::memchr_iter(b';', last.text).count() + 1)?;
        let (mut caller, mut start) = (NodeId::ROOT, 0);
        for end in memchr::memchr_iter(b';', last.text) {
            let frame = last.text[start..end].trim_ascii();
            if start > 0 || !frame.is_empty() {
                caller = self.child(caller, frame)?;
            }
            start = end + 1;
        }

        let innermost = &last.text[start..];
        // In `worker 3<TAB>12` the tab alone ends the name.
        let first = lines::split_count(innermost).ok();
        let first = first.filter(|first| first.follows_tab || !last.follows_tab);
        self.lines_with_two_counts += u64::from(first.is_some());
        match (first, self.first_with_one_count) {
            (Some(first), None) => self.put_off(caller, innermost, [last.count, first.count]),
            _ => {
                self.first_with_one_count.get_or_insert(number);
                self.add(caller, innermost, [last.count, Count::default()])
            }
        }
    }

    fn put_off(&mut self, caller: NodeId, text: &[u8], counts: Counts) -> Result<(), ReadError> {
        let held = self.undecided.len();
        add_counts(
            self.undecided.entry((caller, text.into())).or_default(),
            counts,
        );
        if self.undecided.len() > held {
            self.tree.reserve_text(text.len())?;
        }
        limits::NODES.check(self.undecided.len())
    }

    fn add(&mut self, caller: NodeId, innermost: &[u8], counts: Counts) -> Result<(), ReadError> {
        let node = match innermost.trim_ascii() {
            [] => caller,
            text if caller == NodeId::ROOT && text == NO_STACK.as_bytes() => caller,
            text => self.child(caller, text)?,
        };
        add_counts(self.counts.entry(node).or_default(), counts);
        Ok(())
    }

    fn child(&mut self, caller: NodeId, text: &[u8]) -> Result<NodeId, ReadError> {
        if let Some(&frame) = self.frames.get(text) {
            return self.tree.child(caller, frame);
        }
        self.tree.reserve_text(text.len())?;
        let name = match text {
            [] => names::UNNAMED.into(),
            _ => String::from_utf8_lossy(text),
        };
        let frame = self.tree.intern(frames::parse(&name, self.unmarked))?;
        self.frames.insert(text.into(), frame);
        self.tree.child(caller, frame)
    }

    fn complain(&mut self, line: &[u8], number: u64, fault: BadCount) {
        self.bad_lines += 1;
        if self.complaints.len() < REPORTED_LINES {
            let quote = quote(&String::from_utf8_lossy(line));
            self.complaints
                .push(format!("line {number} {fault}: {quote}"));
        }
    }

    fn finish(mut self) -> Result<Opened, ReadError> {
        let is_comparison = self.first_with_one_count.is_none();
        for ((caller, text), counts) in std::mem::take(&mut self.undecided) {
            match lines::split_count(&text) {
                Ok(first) if is_comparison => self.add(caller, first.text, counts)?,
                _ => self.add(caller, &text, [counts[0], Count::default()])?,
            }
        }
        let mut warnings = self.warnings();
        let unit = self.unit(&mut warnings);
        let mut profile = self.tree.profile;
        profile.accounting.damaged_files = (self.bad_lines > 0).into();
        profile.add_metric(Metric::new("count", unit));
        if is_comparison {
            profile.add_metric(Metric::new("count before", unit));
            profile.comparison = Some(Comparison {
                normalise: Normalise::None,
                scales: vec![1.0],
            });
        }
        for (node, counts) in self.counts {
            for (metric, count) in counts.iter().enumerate().take(profile.metrics().len()) {
                profile.add(node, metric, count.value(unit));
            }
        }
        Ok(Opened {
            profile,
            warnings,
            names_its_metrics: false,
        })
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.complaints.clone();
        if self.bad_lines > 0 {
            let all = counted(self.lines + self.bad_lines, "line");
            warnings.push(format!("left out {} of {all}", self.bad_lines));
        }
        if let Some(number) = self.first_with_one_count
            && self.lines_with_two_counts * 5 >= self.lines * 4
        {
            warnings.push(format!(
                "most lines end in two numbers, but line {number} does not, so this is not read \
                 as a comparison and the first number is taken as part of a name"
            ));
        }
        warnings
    }

    fn unit(&self, warnings: &mut Vec<String>) -> Unit {
        let mut totals = Counts::default();
        (self.counts.values()).for_each(|&counts| add_counts(&mut totals, counts));
        let fit = |unit| totals.iter().all(|total| total.fits(unit));
        if !self.counts.values().flatten().all(|count| count.is_whole()) {
            if fit(Unit::Millionths) {
                return Unit::Millionths;
            }
            warnings.push("the counts are too large to keep fractions, and are rounded".into());
        }
        if !fit(Unit::Count) {
            warnings.push(crate::OVERFLOW_WARNING.into());
        }
        Unit::Count
    }
}

fn add_counts(sums: &mut Counts, counts: Counts) {
    sums[0].add(counts[0]);
    sums[1].add(counts[1]);
}
