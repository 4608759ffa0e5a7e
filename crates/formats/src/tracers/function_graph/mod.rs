//! The log of ftrace's function_graph tracer, from tracefs or `trace-cmd report`, as the profile
//! that `kflame cost` would give.

mod calls;
mod line;
mod tasks;

use kflame_profile::text::counted;
use kflame_profile::{CallCost, FrameId, FrameKind, Metric, Profile, Unit};

use self::calls::{Calls, Step, WALL};
use self::line::{Line, Mark};
use self::tasks::{Event, Tasks};
use super::frames::Printed;
use super::words::Times;
use super::{Reader, Strays};
use crate::{Opened, ReadError};

pub const NAME: &str = "function_graph";

/// Without its heading or a column, a log cannot be told from C.
pub fn starts(head: &[&str]) -> bool {
    head.iter().any(|text| match line::parse(text) {
        Line::Call(columns, Mark::Exit(_)) => columns.duration.is_some(),
        Line::Call(columns, _) => columns.duration.or(columns.cpu).is_some(),
        _ => text.trim_ascii() == "# tracer: function_graph",
    })
}

#[derive(Default)]
pub struct Log {
    tasks: Tasks,
    /// Whether calls have had columns. After that, a line without any is not the tracer's.
    has_columns: bool,
    has_heading: bool,
    has_entry: bool,
    /// Whether a call has followed an entry, and whether any has been indented.
    has_nesting: bool,
    has_depth: bool,
    lost_events: u64,
    times: Times,
    strays: Strays,
}

impl Reader for Log {
    fn line(&mut self, text: &str, number: u64) -> Result<(), ReadError> {
        match line::parse(text) {
            Line::Call(columns, mark) => {
                let has_columns =
                    columns.has_duration_column || columns.cpu.or(columns.pid).is_some();
                self.has_columns |= has_columns;
                // A duration is padded, so text that starts with one may have lost its first digits.
                let is_cut = number == 1
                    && columns.cpu.or(columns.pid).is_none()
                    && columns.time.is_none()
                    && text.starts_with(|c: char| c == '.' || c.is_ascii_digit());
                if is_cut || (!has_columns && (self.has_columns || !self.has_heading)) {
                    self.strays.add(text, number);
                    return Ok(());
                }
                self.strays.own_line();
                self.times.add(columns.time);
                self.has_depth |= columns.depth > 0;
                self.has_nesting |= self.has_entry && matches!(mark, Mark::Leaf(_));
                self.has_entry = matches!(mark, Mark::Entry(_));
                let mark = match mark {
                    Mark::Entry(it) => Mark::Entry(self.intern(it)?),
                    Mark::Leaf(it) => Mark::Leaf(self.intern(it)?),
                    Mark::Exit(it) => Mark::Exit(it.map(|it| self.intern(it)).transpose()?),
                };
                let step = Step {
                    mark,
                    depth: columns.depth,
                    duration: columns.duration,
                };
                let cpu = columns.cpu.unwrap_or(0);
                self.tasks.add(cpu, Event::Step(columns.pid, step))?;
            }
            Line::Switch { cpu, from, to } => self.tasks.add(cpu, Event::Switch { from, to })?,
            Line::Lost { cpu, events } => {
                self.lost_events = self.lost_events.saturating_add(events);
                self.tasks.add(cpu, Event::Lost)?;
            }
            Line::Ignored => self.has_heading |= text.ends_with(NAME),
            Line::Stray => self.strays.add(text, number),
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Opened, ReadError> {
        let calls = self.tasks.finish()?;
        let refuse = |seems, next_step| Err(ReadError::OtherFormat { seems, next_step });
        if calls.entered == 0 && calls.without_entry > 0 {
            return refuse(
                "a function_graph log of returns alone",
                "record it with `tracing_thresh` at 0",
            );
        } else if calls.entered == 0 {
            return refuse(
                "a function_graph log with no calls",
                "check `tracing_on` and `set_graph_function`, and that the functions ran",
            );
        } else if self.has_nesting && !self.has_depth && calls.gaps > 0 {
            return refuse(
                "a function_graph log that has lost its indentation",
                "that shows who called whom, so get the log as a file",
            );
        }
        let warnings = warnings(&calls, self.lost_events);
        let mut profile = profile(calls)?;
        profile.duration = self.times.duration();
        let mut opened = Opened {
            profile,
            warnings,
            names_its_metrics: true,
        };
        self.strays.report(NAME, &mut opened);
        Ok(opened)
    }
}

impl Log {
    fn intern(&mut self, function: Printed) -> Result<FrameId, ReadError> {
        let mut frame = function.frame();
        if frame.kind != FrameKind::Bpf {
            frame.kind = FrameKind::Kernel;
        }
        self.tasks.calls.tree.intern_counting_text(frame)
    }
}

fn warnings(calls: &Calls, lost_events: u64) -> Vec<String> {
    let mut warnings = Vec::new();
    if lost_events > 0 {
        let events = counted(lost_events, "event");
        warnings.push(format!("ftrace lost {events}; raise `buffer_size_kb`"));
    }
    if calls.without_entry > 0 {
        let calls = counted(calls.without_entry, "call");
        warnings.push(format!("left out {calls} whose entry is not in the log"));
    }
    if calls.without_exit > 0 {
        let calls = counted(calls.without_exit, "call");
        warnings.push(format!(
            "for {calls} whose return is not in the log, only the callees' time is counted"
        ));
    }
    warnings
}

fn profile(mut calls: Calls) -> Result<Profile, ReadError> {
    let wall = (calls.timed > 0).then(|| Metric::new(WALL, Unit::Nanoseconds));
    let wall = wall.map(|it| calls.tree.add_metric(it)).transpose()?;
    let count = calls.tree.add_metric(Metric::count("calls"))?;
    let mut profile = calls.tree.profile;
    for (node, [time, entered]) in calls.values {
        profile.add(node, count, entered);
        if let Some(wall) = wall {
            profile.add(node, wall, time);
        }
    }
    if wall.is_some() {
        let named = calls.costs.into_iter().map(|(function, cost)| CallCost {
            function: profile.frame(function).label(),
            metric: WALL.into(),
            every: 1,
            ..cost
        });
        let mut costs: Vec<_> = named.collect();
        costs.sort_by(|a, b| a.function.cmp(&b.function));
        profile.call_costs = costs;
    }
    let accounting = &mut profile.accounting;
    (accounting.hits, accounting.counted) = (calls.entered, calls.entered);
    accounting.gaps = calls.gaps;
    accounting.backend = NAME.into();
    Ok(profile)
}
