//! The run loop of every command that prints a line for each hit.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use kflame_analysis::Findings;
use kflame_capture::{Capture, Progress};
use kflame_profile::Accounting;

use super::{Event, Lifetime, report};
use crate::args::RunArgs;
use crate::output::{SummaryFile, cannot_print};
use crate::{console, exit};

const BUFFER_BYTES: usize = 64 << 10;

/// Standard output, written in whole lines. A write that fails ends the run.
#[derive(Clone)]
pub struct Lines {
    buffer: Vec<u8>,
    failure: Arc<OnceLock<io::Error>>,
    events: Sender<Event>,
}

impl Lines {
    /// `write` appends one or more whole lines.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) {
        // Writing to memory cannot fail.
        let _ = write(&mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    /// Marks the place where events are missing.
    pub fn lost(&mut self, count: u64, json: bool) {
        self.push(|out| match json {
            true => writeln!(out, r#"{{"lost":{count}}}"#),
            false => writeln!(out, "[{count} lost]"),
        });
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() && self.failure.get().is_none() {
            let mut stdout = io::stdout().lock();
            if let Err(error) = stdout.write_all(&self.buffer).and_then(|()| stdout.flush()) {
                let _ = self.failure.set(error);
                let _ = self.events.send(Event::Done);
            }
        }
        self.buffer.clear();
    }
}

/// A run whose summary file and COMMAND have been checked, and that has attached nothing yet.
pub struct Streaming {
    lifetime: Lifetime,
    summary: Option<SummaryFile>,
    failure: Arc<OnceLock<io::Error>>,
}

impl Streaming {
    /// Must be called before any thread starts.
    pub fn prepare(
        run: &RunArgs,
        pid: Option<u32>,
        summary: Option<&Path>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            summary: SummaryFile::check(summary)?,
            lifetime: Lifetime::prepare(run, pid)?,
            failure: Arc::default(),
        })
    }

    pub fn lines(&self) -> Lines {
        Lines {
            buffer: Vec::new(),
            failure: Arc::clone(&self.failure),
            events: self.lifetime.sender.clone(),
        }
    }

    /// Attaches, prints until the run ends, and detaches. `finish` prints the rest once it has
    /// stopped, and `similar` names what else to try if there was no hit.
    pub fn run<S: Capture>(
        self,
        attach: impl FnOnce(&mut dyn Progress) -> anyhow::Result<S>,
        finish: impl FnOnce(&mut S) -> Accounting,
        similar: impl FnOnce() -> Vec<String>,
    ) -> anyhow::Result<ExitCode> {
        let mut stream = self.lifetime.attach(attach)?;
        console::say(&format!("attached to {}", stream.attached()));
        let mut running = self.lifetime.start(true)?;
        running.wait();
        let (duration, has_command) = (running.started().elapsed(), running.has_command());
        stream.stop();
        let accounting = finish(&mut stream);
        stream
            .take_warnings()
            .iter()
            .for_each(|it| console::warn(it));
        running.ask_command_to_end();

        let saved = self.summary.map_or(Ok(()), |file| {
            file.write(&accounting, duration, &Findings::default())
        });
        let code = running.finish();
        report::closing(&accounting, duration, None, similar, &stream.losses());
        let unwritten = self
            .failure
            .get()
            .filter(|it| it.kind() != io::ErrorKind::BrokenPipe);
        let unwritten = unwritten.map(cannot_print);
        let errors: Vec<_> = unwritten.into_iter().chain(saved.err()).collect();
        errors.iter().for_each(console::error);
        report::detach(stream);
        Ok(match errors.is_empty() {
            true => code,
            false => exit::Kind::Failure.code(has_command),
        })
    }
}
