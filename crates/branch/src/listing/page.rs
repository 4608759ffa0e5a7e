//! What both listings print: whose lines follow, when they ran, and the gaps between them.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

use crate::flow::{Gap, Task};
use crate::follow::{Now, cause_of};
use kflame_profile::text::{printable, printable_json};
use serde_json::Value;

use super::selection::{Selection, Selector};

#[derive(Default)]
struct Thread {
    /// The cause of the first gap since its last line.
    gap: Option<&'static str>,
    /// The last gap that was printed since then.
    printed_gap: Option<String>,
}

pub struct Page {
    pub selector: Selector,
    pub is_json: bool,
    /// Follow the trace to its end even if the reader leaves.
    pub outlasts_reader: bool,
    out: BufWriter<StdoutLock<'static>>,
    error: Option<io::Error>,
    threads: Vec<Thread>,
    /// The task and the program that the last heading named.
    heading: Option<(Task, u32)>,
    /// What starts each line, and the task and time that it is for.
    start: (String, Option<(Task, Option<u64>)>),
    entries: u64,
}

pub struct Seconds(pub u64);

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}.{:09}",
            self.0 / 1_000_000_000,
            self.0 % 1_000_000_000
        )
    }
}

pub fn json(value: impl Into<Value>) -> String {
    printable_json(&value.into().to_string())
}

impl Page {
    pub fn new(selection: Selection, is_json: bool) -> Self {
        Self {
            selector: Selector::new(selection),
            is_json,
            outlasts_reader: false,
            out: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            error: None,
            threads: Vec::new(),
            heading: None,
            start: Default::default(),
            entries: 0,
        }
    }

    /// A call or an instruction: its text, or its JSON fields.
    pub fn entry(&mut self, now: &Now, body: impl Display) {
        self.entries += 1;
        let gap = std::mem::take(now.own(&mut self.threads)).gap;
        match (self.is_json, gap) {
            (false, _) => self.line(now, body),
            (true, None) => self.line(now, format_args!("{body}}}")),
            (true, Some(it)) => self.line(now, format_args!(r#"{body},"after_gap":"{it}"}}"#)),
        }
    }

    /// A line that only text has.
    pub fn remark(&mut self, now: &Now, body: impl Display) {
        if !self.is_json {
            self.line(now, body);
        }
    }

    pub fn gap(&mut self, now: &Now, gap: Gap) {
        now.own(&mut self.threads).gap.get_or_insert(cause_of(gap));
        if self.is_json || self.selector.top(now).is_none() {
            return;
        }
        let mut text = format!("[gap: {}", cause_of(gap));
        if let Gap::MissingCode { address } = gap {
            text += &match now.functions.recording.mapping(now.space, address) {
                Some(it) => format!(
                    " in {}",
                    now.functions.names().machine().image(it.image).name()
                ),
                None => format!(" at {address:#x}"),
            };
        }
        let before = now.own(&mut self.threads).printed_gap.replace(text.clone());
        if before.as_ref() != Some(&text) {
            self.line(now, format_args!("{}]", printable(&text)));
        }
    }

    pub fn is_closed(&self) -> bool {
        self.error.is_some()
    }

    pub fn is_done(&self) -> bool {
        let goes_on = |it: &io::Error| self.outlasts_reader && it.kind() == ErrorKind::BrokenPipe;
        !self.error.as_ref().is_none_or(goes_on)
    }

    /// How many entries there were, or `None` if the reader has seen enough.
    pub fn finish(mut self) -> io::Result<Option<u64>> {
        match self.error.take().or_else(|| self.out.flush().err()) {
            None => Ok(Some(self.entries)),
            Some(error) if error.kind() == ErrorKind::BrokenPipe => Ok(None),
            Some(error) => Err(error),
        }
    }

    fn line(&mut self, now: &Now, body: impl Display) {
        if self.error.is_none() {
            self.error = self.write(now, body).err();
        }
    }

    fn write(&mut self, now: &Now, body: impl Display) -> io::Result<()> {
        let Task { pid, tid, cpu } = now.task;
        let (pid, tid) = (pid as i32, tid as i32);
        let heading = Some((now.task, now.space.program));
        if !self.is_json && std::mem::replace(&mut self.heading, heading) != heading {
            let cpu = cpu.map_or_else(String::new, |it| format!(", CPU {it}"));
            let name = now.task_name();
            writeln!(
                self.out,
                "== {} (pid {pid}, tid {tid}{cpu})",
                printable(&name)
            )?;
        }
        if self.start.1.replace((now.task, now.time)) != self.start.1 {
            self.start.0 = match (self.is_json, now.time) {
                (true, time) => {
                    let (cpu, time) = (json(cpu), json(time));
                    format!(r#"{{"pid":{pid},"tid":{tid},"cpu":{cpu},"time_ns":{time},"#)
                }
                (false, Some(time)) => format!("{tid:>7} {}  ", Seconds(time)),
                (false, None) => format!("{tid:>7}  "),
            };
        }
        writeln!(self.out, "{}{body}", self.start.0)
    }
}
