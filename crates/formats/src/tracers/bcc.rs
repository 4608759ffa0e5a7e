//! The stacks that BCC's `profile`, `stackcount`, `offcputime` and `offwaketime` print:
//!
//! ```text
//!     vfs_read
//!     ksys_read
//!     -                cat (100)
//!         7
//! ```

use kflame_profile::{Frame, FrameKind, Metric, NodeId, Unit};

use super::Reader;
use super::frames::{self, Printed, Room};
use super::words::{decimal, indent};
use crate::limits::Bounded;
use crate::{Opened, ReadError};

pub const NAME: &str = "bcc";

/// As `kflame cost --wakers` marks it.
const WOKEN_BY: &str = "[woken by]";

enum Line<'a> {
    Frame(Printed<'a>),
    /// Between the kernel's frames and the program's.
    Delimiter,
    Task(&'a str),
    Waker(&'a str),
    /// Between the waker's frames and the sleeper's.
    Wakeup,
    Value(u64),
    Other,
}

fn parse(line: &str) -> Line<'_> {
    let text = line.trim_ascii_start();
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let rest = rest.trim_ascii_start();
    let (name, id) = text.rsplit_once(' ').unwrap_or_default();
    let has_id = |open, close| {
        let digits = id.strip_prefix(open).and_then(|it| it.strip_suffix(close));
        digits.and_then(decimal).is_some()
    };
    let task = rest
        .rsplit_once(' ')
        .filter(|(_, id)| decimal(id.trim_matches(['(', ')'])).is_some());
    let task = bare(task.map_or(rest, |(task, _)| task));
    // Selecting text often misses the first line's indentation.
    let is_name = || text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match (first, decimal(text)) {
        ("" | "^C", _) => Line::Other,
        (_, Some(value)) if indent(line) > 0 => Line::Value(value),
        _ if indent(line) == 0 && !is_name() => Line::Other,
        _ if text.ends_with("to end.") || text.ends_with(" secs.") => Line::Other,
        ("-" | "--", _) if rest.is_empty() => Line::Delimiter,
        ("-" | "--", _) if rest == first => Line::Wakeup,
        ("-", _) if has_id('(', ')') => Line::Task(task),
        ("target:", _) => Line::Task(task),
        ("waker:", _) => Line::Waker(task),
        _ if has_id('[', ']') => Line::Task(bare(name)),
        _ if text.starts_with("[Missed ") => Line::Frame(Printed::default()),
        _ => Line::Frame(Printed::parse_line(bare(text))),
    }
}

/// Some versions print Python's `b'name'`.
fn bare(text: &str) -> &str {
    let inside = text.strip_prefix("b'").and_then(|it| it.strip_suffix('\''));
    inside.unwrap_or(text)
}

/// Whether a value follows a task, or most lines are symbols with a value beneath them.
pub fn starts(head: &[&str]) -> bool {
    let (mut fitting, mut symbols, mut follows_task, mut last_indent) = (0, 0, false, 0);
    for text in head {
        let line = parse(text);
        match line {
            Line::Value(_) if follows_task && symbols > 0 => return true,
            Line::Value(_) if symbols > 0 && indent(text) > last_indent => fitting += symbols + 1,
            _ => {}
        }
        follows_task = matches!(line, Line::Task(_));
        last_indent = indent(text);
        symbols = match line {
            Line::Frame(frame) if frame.is_symbol() && !text.ends_with([':', ',']) => symbols + 1,
            Line::Delimiter | Line::Task(_) | Line::Waker(_) | Line::Wakeup => symbols,
            _ => 0,
        };
    }
    fitting * 2 > head.iter().filter(|it| !it.is_empty()).count()
}

#[derive(Default)]
struct Stack {
    /// Innermost first.
    frames: Vec<Frame>,
    /// Where the program's frames start, if a line said so.
    delimiter: Option<usize>,
    /// What goes inside them, innermost first.
    waker: Vec<Frame>,
    task: Option<Frame>,
    room: Room,
}

#[derive(Default)]
pub struct Stacks {
    tree: Bounded,
    stack: Stack,
    /// What the banner says that the values are, and what they are multiplied by.
    metric: Option<(Metric, u64)>,
    warnings: Vec<String>,
}

impl Reader for Stacks {
    fn line(&mut self, text: &str, _: u64) -> Result<(), ReadError> {
        let stack = &mut self.stack;
        stack.room.take(text)?;
        match parse(text) {
            Line::Frame(mut printed) => {
                let marked = printed.name.strip_suffix("_[k]");
                printed.name = bare(marked.unwrap_or(printed.name));
                let mut frame = printed.frame();
                if marked.is_some() {
                    frames::settle(std::slice::from_mut(&mut frame), FrameKind::Kernel);
                }
                stack.frames.push(frame);
            }
            Line::Delimiter => stack.delimiter = Some(stack.frames.len()),
            Line::Task(name) => stack.task = Some(Frame::marker(name)),
            Line::Waker(name) => stack.waker = vec![Frame::marker(name)],
            Line::Wakeup => {
                // The waker's frames are printed outermost first.
                stack.frames.reverse();
                stack.delimiter = stack.delimiter.map(|it| stack.frames.len() - it);
                let frames = stack.take_frames().into_iter().rev();
                stack.waker.extend(frames.chain([Frame::marker(WOKEN_BY)]));
            }
            Line::Value(value) => self.count(value)?,
            Line::Other => {
                self.stack = Stack::default();
                self.banner(text.trim_ascii_start());
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Opened, ReadError> {
        let mut profile = self.tree.profile;
        if profile.metrics().is_empty() {
            return Err(ReadError::CutOff);
        }
        if self.stack.frames.len() > 1 || self.stack.task.is_some() {
            let warning = "it ends inside a stack, which is left out";
            self.warnings.push(warning.into());
            profile.accounting.damaged_files = 1;
        }
        profile.accounting.backend = NAME.into();
        Ok(Opened {
            profile,
            warnings: self.warnings,
            names_its_metrics: self.metric.is_some(),
        })
    }
}

impl Stacks {
    fn banner(&mut self, text: &str) {
        if !self.tree.profile.metrics().is_empty() {
            return;
        }
        if text.starts_with("Sampling at ") {
            self.metric = Some((Metric::count("samples"), 1));
        } else if text.starts_with("Tracing ") && text.contains(" time (us) ") {
            self.metric = Some((Metric::new("sleep", Unit::Nanoseconds), 1000));
        }
    }

    fn count(&mut self, value: u64) -> Result<(), ReadError> {
        let (metric, factor) = (self.metric.clone()).unwrap_or((Metric::count("count"), 1));
        if self.tree.profile.metrics().is_empty() {
            self.tree.add_metric(metric)?;
        }
        let mut stack = std::mem::take(&mut self.stack);
        let frames = stack.take_frames();
        let frames = stack.waker.into_iter().chain(frames).chain(stack.task);
        let node = frames::descend(&mut self.tree, NodeId::ROOT, frames.rev())?;
        self.tree.profile.add(node, 0, value.saturating_mul(factor));
        Ok(())
    }
}

impl Stack {
    /// The kernel's frames come first, and mostly nothing marks their end.
    fn take_frames(&mut self) -> Vec<Frame> {
        let mut stack = std::mem::take(&mut self.frames);
        let entry = stack.iter().rposition(frames::is_kernel_entry);
        let end = self.delimiter.take().or(entry.map(|it| it + 1));
        let end = end.unwrap_or(match frames::side(&stack) {
            Some(FrameKind::User) => 0,
            _ => stack.len(),
        });
        frames::settle(&mut stack[..end], FrameKind::Kernel);
        frames::settle(&mut stack[end..], FrameKind::User);
        stack
    }
}
