//! A `perf record` that runs beside COMMAND, and takes orders through its control pipe.

use std::fmt;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, set_parent_process_death_signal};

const MOST_LINES: usize = 24;
/// Progress, and a count that is off whenever only some of the buffers are overwritten.
const HARMLESS: [&str; 3] = [
    "[ perf record:",
    "Events disabled",
    "libperf: Miscounted nr_mmaps",
];

/// Dropping it ends perf.
pub struct Perf {
    child: Child,
    pub control: Control,
    listener: Option<JoinHandle<Said>>,
}

#[derive(Clone)]
pub struct Control(Arc<Mutex<(PipeWriter, BufReader<PipeReader>)>>);

/// What perf printed, apart from its progress. It is shown as indented lines that follow another.
#[derive(Default)]
pub struct Said(Vec<String>);

impl Perf {
    /// Returns once perf is recording into `output`. `ended` is called when it has gone.
    pub fn start(
        command: Command,
        options: &[String],
        output: &Path,
        ended: impl FnOnce() + Send + 'static,
    ) -> anyhow::Result<Self> {
        let program = PathBuf::from(command.get_program());
        let perf = Self::spawn(command, options, output, ended)
            .with_context(|| format!("cannot run `{}`", program.display()))?;
        if !perf.control.order("ping") {
            let said = perf.finish();
            let advice = match rustix::process::geteuid().is_root() {
                true => {
                    "kflame needs perf 5.12 or later, and tracing hardware that nothing else is using"
                }
                false => "run kflame with sudo; it needs perf 5.12 or later",
            };
            let options = options.join(" ");
            bail!("`perf record {options}` did not start{said}\n  {advice}");
        }
        Ok(perf)
    }

    fn spawn(
        mut command: Command,
        options: &[String],
        output: &Path,
        ended: impl FnOnce() + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (their_orders, orders) = io::pipe()?;
        let (answers, their_answers) = io::pipe()?;
        let (messages, their_messages) = io::pipe()?;
        let passed = [their_orders.as_raw_fd(), their_answers.as_raw_fd()];
        command
            .arg("record")
            .args(options)
            .arg(format!("--control=fd:{},{}", passed[0], passed[1]))
            .arg("-o")
            .args(output.file_name())
            .current_dir(output.parent().unwrap_or(output))
            .stdin(Stdio::null())
            .stdout(their_messages.try_clone()?)
            .stderr(their_messages)
            // Out of reach of Ctrl-C, which is kflame's to act on.
            .process_group(0);
        // SAFETY: the closure only makes system calls, on descriptors that outlive the spawn.
        unsafe {
            command.pre_exec(move || {
                for descriptor in passed {
                    fcntl_setfd(BorrowedFd::borrow_raw(descriptor), FdFlags::empty())?;
                }
                // If kflame is killed, perf must not go on until the disk is full.
                Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
            });
        }
        Ok(Self {
            child: command.spawn()?,
            control: Control(Arc::new(Mutex::new((orders, BufReader::new(answers))))),
            listener: Some(thread::spawn(move || {
                let said = Said::read(messages);
                ended();
                said
            })),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until perf has written all that it has.
    pub fn finish(mut self) -> Said {
        self.stop()
    }

    fn stop(&mut self) -> Said {
        let Some(listener) = self.listener.take() else {
            return Said::default();
        };
        self.control.order("stop");
        // Its status may have been collected with COMMAND's. The file tells how it went.
        let _ = self.child.wait();
        listener.join().unwrap_or_default()
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Control {
    /// Waits until perf has obeyed. Gives false if it has ended.
    pub fn order(&self, order: &str) -> bool {
        self.0.lock().is_ok_and(|mut pipes| {
            let (orders, answers) = &mut *pipes;
            orders.write_all(format!("{order}\n").as_bytes()).is_ok()
                && answers
                    .skip_until(b'\n')
                    .is_ok_and(|bytes| bytes > "\0".len())
        })
    }
}

impl Said {
    fn read(messages: PipeReader) -> Self {
        let mut lines = Vec::new();
        for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).trim().to_owned();
            let is_harmless = HARMLESS.iter().any(|start| line.starts_with(start));
            if !line.is_empty() && !is_harmless && lines.len() < MOST_LINES {
                lines.push(line);
            }
        }
        Self(lines)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Said {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|line| write!(f, "\n  perf: {line}"))
    }
}
