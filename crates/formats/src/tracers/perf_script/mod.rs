//! The output of `perf script`, as the profile that its perf.data would give.

mod line;

use kflame_profile::{Frame, FrameKind, Metric, NodeId, SourceLine, UNKNOWN, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use self::line::{Header, Line};
use super::frames::{self, Printed, Room};
use super::words::Times;
use super::{Reader, Strays};
use crate::limits::Bounded;
use crate::{Opened, ReadError};

/// Whether a sample has a time and a place, or most lines have either.
pub fn starts(head: &[&str]) -> bool {
    let (mut lines, mut fitting, mut follows_time) = (0, 0, false);
    for text in head {
        let (has_time, place) = match line::parse(text) {
            Line::Blank | Line::Comment | Line::Source(..) => continue,
            Line::Record(_) => (true, None),
            Line::Frame(place) => (false, Some(place)),
            Line::Header(header) => (header.time.is_some(), header.place),
        };
        let is_sure = place.is_some_and(|it| it.has_offset || it.object.is_some());
        if is_sure && (has_time || follows_time) {
            return true;
        }
        let is_named = place.is_some_and(|it| it.is_symbol() && !it.name.is_empty());
        // An indented column of numbers and names is not enough.
        // A program's addresses are relative to its file, but lie at the end of perf's `\t%16x`.
        let is_aligned = matches!(text.as_bytes().get(..18), Some([b'\t', .., digit, b' ']) if digit.is_ascii_hexdigit());
        let is_code = is_aligned || place.is_some_and(|it| it.address >= Some(1 << 24));
        lines += 1;
        fitting += usize::from(has_time || is_sure || (is_named && is_code));
        follows_time = has_time;
    }
    fitting * 3 > lines
}

#[derive(Default)]
struct Sample {
    has_header: bool,
    task: Option<Frame>,
    time: Option<u64>,
    period: Option<u64>,
    event: Option<String>,
    /// Innermost first, with their addresses.
    frames: Vec<(Frame, Option<u64>)>,
    has_chain: bool,
    room: Room,
    /// Its first line and that line's number, while that may be any other text.
    doubtful: Option<(String, u64)>,
}

#[derive(Default)]
pub struct Samples {
    tree: Bounded,
    sample: Sample,
    /// A first chain without a header. The samples after it show whether it lost its start.
    headless: Option<Sample>,
    /// The metrics of each event, by their names.
    metrics: FxHashMap<(Option<String>, &'static str), usize>,
    outermost: FxHashSet<Frame>,
    has_frames: bool,
    /// Whether each frame of a chain has had its file, and whether each has had its offset.
    usual_fields: Option<[bool; 2]>,
    /// The last one was the first to lack either.
    is_last_frame_cut: bool,
    times: Times,
    strays: Strays,
    warnings: Vec<String>,
}

impl Reader for Samples {
    fn line(&mut self, text: &str, number: u64) -> Result<(), ReadError> {
        match line::parse(text) {
            Line::Comment => {}
            Line::Blank => self.end_sample(NodeId::ROOT)?,
            Line::Record(lost) => {
                self.end_sample(NodeId::ROOT)?;
                let accounting = &mut self.tree.profile.accounting;
                accounting.lost = accounting.lost.saturating_add(lost);
            }
            Line::Frame(place) => {
                // With `-F +addr`, the header ends in the address of data.
                if !std::mem::replace(&mut self.sample.has_chain, true) {
                    self.sample.frames.clear();
                }
                let has_offset = place.has_offset || text.contains(UNKNOWN);
                let fields = [text.trim_ascii_end().ends_with(')'), has_offset];
                let before = self.usual_fields.unwrap_or(fields);
                let usual = [0, 1].map(|it| before[it] && fields[it]);
                (self.usual_fields, self.is_last_frame_cut) = (Some(usual), usual != before);
                self.sample.push(place, text)?;
            }
            Line::Source(place, is_inlined) => {
                self.sample.room.take(text)?;
                if let Some((frame, _)) = self.sample.frames.last_mut() {
                    frame.inlined |= is_inlined;
                    frame.source = place.map(|(file, line)| SourceLine {
                        file: file.into(),
                        line,
                    });
                }
            }
            Line::Header(header) => self.begin_sample(header, text, number)?,
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Opened, ReadError> {
        let mut root = self.root_of_last_sample();
        if self.is_last_frame_cut && self.sample.has_chain {
            self.sample.frames.pop();
            root = NodeId::CUT_ROOT;
        }
        self.end_sample(root)?;
        if let Some(only) = self.headless.take() {
            self.count(only, NodeId::ROOT)?;
        }
        if !self.has_frames {
            return Err(ReadError::OtherFormat {
                seems: "a list of events from perf or ftrace, with no stacks or functions",
                next_step: "record with `perf record -g`, or print with `perf script -F +ip,+sym`",
            });
        }
        let mut profile = self.tree.profile;
        profile.duration = self.times.duration();
        let accounting = &mut profile.accounting;
        accounting.backend = "perf".into();
        accounting.hits = accounting.counted.saturating_add(accounting.lost);
        let mut opened = Opened {
            profile,
            warnings: self.warnings,
            names_its_metrics: true,
        };
        self.strays.report("`perf script`", &mut opened);
        Ok(opened)
    }
}

impl Samples {
    fn begin_sample(&mut self, header: Header, text: &str, number: u64) -> Result<(), ReadError> {
        let is_doubtful = header.time.is_none() && header.place.is_none();
        // A chain ends in a blank line. Other text inside it, such as a warning, does not end it.
        if is_doubtful && self.sample.has_chain {
            self.strays.add(text, number);
            return Ok(());
        }
        self.end_sample(NodeId::ROOT)?;
        self.sample = Sample {
            has_header: true,
            task: (!header.task.is_empty()).then(|| Frame::marker(header.task)),
            time: header.time,
            period: header.period,
            event: header.event.map(Into::into),
            doubtful: is_doubtful.then(|| (text.into(), number)),
            ..Sample::default()
        };
        if !is_doubtful {
            self.strays.own_line();
        }
        header.place.map_or(Ok(()), |it| self.sample.push(it, text))
    }

    /// Pasted text often lacks its last blank line. So the last chain counts as cut only if it
    /// stops at a function that has had callers every time.
    fn root_of_last_sample(&self) -> NodeId {
        let last = self.sample.frames.last().filter(|_| self.sample.has_chain);
        let is_inner =
            |it: &Frame| !self.outermost.contains(it) && self.tree.profile.frames().contains(it);
        match last {
            Some((frame, _)) if is_inner(frame) => NodeId::CUT_ROOT,
            _ => NodeId::ROOT,
        }
    }

    fn end_sample(&mut self, root: NodeId) -> Result<(), ReadError> {
        let sample = std::mem::take(&mut self.sample);
        if sample.frames.is_empty() {
            if let Some((text, number)) = &sample.doubtful {
                self.strays.add(text, *number);
            }
            if sample.time.is_none() {
                return Ok(());
            }
        }
        let is_first = self.tree.profile.accounting.counted == 0;
        match self.headless.take() {
            None if is_first && !sample.has_header => {
                self.headless = Some(sample);
                return Ok(());
            }
            Some(first) if !sample.has_header => self.count(first, NodeId::ROOT)?,
            Some(_) => {
                let warning = "it starts inside a sample, which is left out";
                self.warnings.push(warning.into());
            }
            None => {}
        }
        self.count(sample, root)
    }

    fn count(&mut self, mut sample: Sample, root: NodeId) -> Result<(), ReadError> {
        if sample.doubtful.is_some() || !sample.has_header {
            self.strays.own_line();
        }
        self.times.add(sample.time);
        self.has_frames |= !sample.frames.is_empty();
        sample.place_inlined_frames();
        if let Some((frame, _)) = sample.frames.last()
            && !self.outermost.contains(frame)
        {
            self.outermost.insert(frame.clone());
        }
        let stack = sample.frames.into_iter().rev().map(|(frame, _)| frame);
        let node = frames::descend(&mut self.tree, root, sample.task.into_iter().chain(stack))?;
        for (name, value) in [("samples", Some(1)), ("period", sample.period)] {
            if let Some(value) = value {
                let metric = self.metric(sample.event.clone(), name)?;
                self.tree.profile.add(node, metric, value);
            }
        }
        self.tree.profile.accounting.counted += 1;
        Ok(())
    }

    fn metric(&mut self, event: Option<String>, name: &'static str) -> Result<usize, ReadError> {
        let key = (event, name);
        if let Some(&index) = self.metrics.get(&key) {
            return Ok(index);
        }
        let mut parts = key.0.iter().flat_map(|it| it.split([':', '/']));
        let unit = match (name, parts.next()) {
            ("period", Some("cpu-clock" | "task-clock")) => Unit::Nanoseconds,
            _ => Unit::Count,
        };
        let index = self.tree.add_metric(Metric {
            event: key.0.clone(),
            ..Metric::new(name, unit)
        })?;
        self.metrics.insert(key, index);
        Ok(index)
    }
}

impl Sample {
    fn push(&mut self, mut place: Printed, text: &str) -> Result<(), ReadError> {
        self.room.take(text)?;
        let inlined = place.object.take_if(|it| *it == "inlined").is_some();
        let mut frame = place.frame();
        frame.inlined = inlined;
        if frame.kind == FrameKind::User && text.ends_with("[unknown] ([unknown])") {
            frame.module = Some("unmapped".into());
        }
        frames::settle(std::slice::from_mut(&mut frame), FrameKind::Kernel);
        self.frames.push((frame, place.address));
        Ok(())
    }

    /// perf prints `(inlined)` in place of the file, which is that of the next frame at the same
    /// address. It says so too of a function whose symbol is an alias.
    fn place_inlined_frames(&mut self) {
        for index in (0..self.frames.len()).rev() {
            let (inner, outer) = self.frames.split_at_mut(index + 1);
            let (frame, address) = &mut inner[index];
            match outer.first() {
                Some((host, at)) if frame.inlined && at == address => {
                    (frame.kind, frame.module) = (host.kind, host.module.clone());
                }
                _ => frame.inlined = false,
            }
        }
    }
}
