//! One line of a function_graph log. Every column before the call is optional:
//!
//! ```text
//!  6.408381 |  0)  sh-149  |  d..1. | + 12.153 us |    tpm_transmit [tpm](chip=0x0) {
//!  sh-149  [000]  6.408381: funcgraph_entry:      + 12.153 us |    tpm_transmit() {
//! ```

use crate::tracers::frames::Printed;
use crate::tracers::words::{decimal, fixed_point, indent, time_stamp, words};

const TRACE_CMD_EVENTS: [&str; 3] = [
    "funcgraph_entry:",
    "funcgraph_exit:",
    "fgraph_retaddr_entry:",
];
/// They say how long a call took, from over 10 us to over a second.
const OVERHEAD_MARKS: [char; 7] = ['+', '!', '#', '*', '@', '$', ' '];
/// Two times, the task, the flags and the duration.
const MOST_COLUMNS: usize = 5;

pub enum Line<'a> {
    Call(Columns, Mark<Printed<'a>>),
    Switch {
        cpu: u64,
        from: u64,
        to: u64,
    },
    /// With the number of events, or 0 if that is not known.
    Lost {
        cpu: u64,
        events: u64,
    },
    /// A heading, a rule, an interrupt's arrow or another event.
    Ignored,
    Stray,
}

#[derive(Clone, Copy, Default)]
pub struct Columns {
    pub time: Option<u64>,
    pub cpu: Option<u64>,
    pub pid: Option<u64>,
    pub has_duration_column: bool,
    pub duration: Option<u64>,
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub enum Mark<F> {
    /// `f() {`
    Entry(F),
    /// `f();`
    Leaf(F),
    /// `}`, or `} /* f */`
    Exit(Option<F>),
}

pub fn parse(line: &str) -> Line<'_> {
    let line = without_console_time(line);
    let text = line.trim_ascii_start();
    if let Some(lost) = lost(text) {
        return lost;
    }
    let ignored = ["#", "---", "(Overruns:", "=> ", "cpus=", "CPU "];
    let is_ignored = text.is_empty() || ignored.iter().any(|it| text.starts_with(it));
    let mut columns = Columns::default();
    let start = line.split_once('|').map_or(line, |(start, _)| start);
    let mut rest = line;
    if let Some(stamp) = words(start).find(|it| time_stamp(it.text).is_some())
        && !start.contains("/*")
    {
        let event = words(stamp.after).next();
        let Some(event) = event.filter(|it| TRACE_CMD_EVENTS.contains(&it.text)) else {
            return Line::Ignored;
        };
        columns.time = time_stamp(stamp.text);
        task_and_cpu(&start[..start.len() - stamp.onwards.len()], &mut columns);
        rest = &line[start.len() - event.after.len()..];
    }
    let body = take_columns(rest, &mut columns);
    let margin = if columns.has_duration_column { 2 } else { 0 };
    columns.depth = indent(body).saturating_sub(margin) / 2;
    let body = body.trim_ascii_start();
    if let Some(mark) = mark(body) {
        return Line::Call(columns, mark);
    }
    let switch = body.split_once(" => ");
    match (columns.cpu, switch.map(|(from, to)| (pid(from), pid(to)))) {
        (Some(cpu), Some((Some(from), Some(to)))) if !body.starts_with("/*") => {
            Line::Switch { cpu, from, to }
        }
        _ if is_ignored || body.starts_with("/*") || body.contains("=========") => Line::Ignored,
        _ => Line::Stray,
    }
}

/// `ftrace_dump_on_oops` prints the log to the console.
fn without_console_time(line: &str) -> &str {
    let split = line.strip_prefix('[').and_then(|it| it.split_once("] "));
    let split = split.filter(|(time, _)| fixed_point(time.trim_ascii(), 9).is_some());
    split.map_or(line, |(_, rest)| rest)
}

/// `CPU:1 [LOST 12 EVENTS]`, trace-cmd's `CPU:1 [12 EVENTS DROPPED]`, or where the ring wrapped,
/// `##### CPU 1 buffer started ####`.
fn lost(text: &str) -> Option<Line<'static>> {
    let rest = text.strip_prefix("CPU:").filter(|it| it.contains("EVENTS"));
    let rest = rest.or(text.strip_prefix("##### CPU "))?;
    let mut numbers = rest.split([' ', '[']).filter_map(decimal);
    Some(Line::Lost {
        cpu: numbers.next()?,
        events: numbers.next().unwrap_or(0),
    })
}

/// From `comm-pid`.
fn pid(task: &str) -> Option<u64> {
    decimal(task.trim_ascii().rsplit_once('-')?.1)
}

/// From trace-cmd's `sh-170 [001] d..1.`, or with `-l` its `sh-170 1d..1.`.
fn task_and_cpu(text: &str, columns: &mut Columns) {
    let Some(task) = words(text).filter(|it| pid(it.text).is_some()).last() else {
        return;
    };
    columns.pid = pid(task.text);
    let cpu = task.after.split_once('[').map_or(task.after, |it| it.1);
    let mut digits = cpu.trim_ascii_start().split(|c: char| !c.is_ascii_digit());
    columns.cpu = digits.next().and_then(decimal);
}

/// Gives what follows the columns, with its indentation.
fn take_columns<'a>(mut rest: &'a str, columns: &mut Columns) -> &'a str {
    for _ in 0..=MOST_COLUMNS {
        let cpu = rest.split_once(')').filter(|_| columns.cpu.is_none());
        if let Some((cpu, after)) = cpu.and_then(|it| Some((decimal(it.0.trim_ascii())?, it.1))) {
            (columns.cpu, rest) = (Some(cpu), after);
            // The column before it was the time since the start, and no duration.
            (columns.has_duration_column, columns.duration) = (false, None);
        }
        let Some((column, after)) = rest.split_once('|') else {
            return rest;
        };
        let text = column.trim_ascii();
        let duration = text.strip_suffix(" us");
        let duration = duration.and_then(|it| fixed_point(it.trim_matches(OVERHEAD_MARKS), 3));
        let is_flags = || text.len() <= 6 && text.chars().all(|c| c == '.' || c.is_alphanumeric());
        if text.is_empty() || duration.is_some() {
            (columns.has_duration_column, columns.duration) = (true, duration);
        } else if columns.has_duration_column || text.starts_with("/*") {
            return rest;
        } else if let Some(time) = fixed_point(text, 9).filter(|_| columns.cpu.is_none()) {
            columns.time = Some(time);
        } else if let Some(pid) = pid(text) {
            columns.pid = Some(pid);
        } else if !is_flags() {
            return rest;
        }
        rest = after;
    }
    rest
}

/// Arguments, return values and return addresses are passed over.
fn mark(body: &str) -> Option<Mark<Printed<'_>>> {
    if let Some(rest) = body.strip_prefix('}') {
        let comment = rest.trim_ascii_start().strip_prefix("/* ");
        return Some(Mark::Exit(comment.and_then(function).map(|it| it.0)));
    }
    let (function, rest) = function(body)?;
    let arguments = rest.strip_prefix('(')?;
    let end = |mark| arguments.find(mark).unwrap_or(usize::MAX);
    match end(") {").cmp(&end(");")) {
        std::cmp::Ordering::Less => Some(Mark::Entry(function)),
        std::cmp::Ordering::Greater => Some(Mark::Leaf(function)),
        std::cmp::Ordering::Equal => None,
    }
}

/// The `name` or `name [module]` that starts the text, and what follows it.
fn function(text: &str) -> Option<(Printed<'_>, &str)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$');
    let mut end = text.find(|c| !is_name(c)).filter(|&it| it > 0)?;
    if text[end..].starts_with(" [") {
        end += text[end..].find(']')? + 1;
    }
    let (function, rest) = text.split_at(end);
    (!rest.starts_with('=')).then(|| (Printed::parse(None, function), rest))
}
