//! The tracers that are compared, and one run of the workload under one of them.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Place;
use super::workload::{Timing, Workload};
use crate::process::{self, Run, Tethered};

/// The most frames that either tool keeps.
const ALL_FRAMES: u8 = 127;
/// Each tool runs `cat` on this FIFO as its command. So the FIFO gets a reader once the tool has
/// attached, and closing it ends the tool.
const GATE: &str = "gate";

pub struct Tracer {
    pub depth: u8,
    pub tool: Tool,
}

pub enum Tool {
    Kflame { options: &'static [&'static str] },
    Bpftrace { hook: &'static str },
}

/// A tracer's own account of a run.
#[derive(Default)]
pub struct Books {
    pub counted: u64,
    pub lost: u64,
    pub remembered: u64,
    pub backend: String,
}

impl Tracer {
    pub fn all(place: Place) -> Vec<Self> {
        let mut variants: Vec<&[&str]> =
            vec![&[], &["--unwind", "kernel"], &["--transport", "rows"]];
        let hooks: &[&str] = match place {
            Place::Guest => {
                variants.insert(1, &["--backend", "kprobe"]);
                &["kprobe", "kfunc"]
            }
            Place::Native => &["tracepoint"],
        };
        let mut tracers = Vec::new();
        for depth in [8, ALL_FRAMES] {
            let peers = hooks.iter().map(|&hook| Tool::Bpftrace { hook });
            let ours = variants.iter().map(|&options| Tool::Kflame { options });
            tracers.extend(peers.chain(ours).map(|tool| Self { depth, tool }));
        }
        tracers
    }

    pub fn is_peer(&self) -> bool {
        matches!(self.tool, Tool::Bpftrace { .. })
    }

    /// Whether this is kflame as it comes, which the target is for.
    pub fn has_target(&self) -> bool {
        matches!(self.tool, Tool::Kflame { options: [] })
    }

    pub fn trace(
        &self,
        place: Place,
        programs: &Path,
        workload: &mut Workload,
    ) -> Result<(Timing, Books)> {
        let folder = tempfile::tempdir()?;
        let file = |name| folder.path().join(name);
        Command::new("mkfifo").arg(file(GATE)).run()?;
        let mut tool = Tethered::spawn(
            self.command(place, programs, workload.pid())
                .current_dir(&folder)
                .stdin(Stdio::null())
                .stdout(File::create(file("stdout"))?)
                .stderr(File::create(file("stderr"))?),
        )?;
        let complaint = || fs::read_to_string(file("stderr")).unwrap_or_default();

        let mut options = File::options();
        options.write(true).custom_flags(libc::O_NONBLOCK);
        let gate = loop {
            match options.open(file(GATE)) {
                Ok(gate) => break gate,
                Err(_) if tool.ended()?.is_some() => bail!("{}", complaint().trim()),
                Err(_) => thread::sleep(Duration::from_millis(20)),
            }
        };
        let timing = workload.run()?;
        drop(gate);
        let status = tool.0.wait()?;
        ensure!(status.success(), "{status}: {}", complaint().trim());

        let books = match self.tool {
            Tool::Kflame { .. } => kflame_books(&fs::read_to_string(file("summary.json"))?)?,
            Tool::Bpftrace { .. } => bpftrace_books(&fs::read_to_string(file("stdout"))?),
        };
        Ok((timing, books))
    }

    fn command(&self, place: Place, programs: &Path, pid: u32) -> Command {
        match self.tool {
            Tool::Kflame { options } => {
                let mut kflame = Command::new(programs.join("kflame"));
                match place {
                    Place::Guest => kflame.args(["callers", "loopback_xmit"]),
                    Place::Native => {
                        kflame.args(["callers", "tp:net_dev_queue", "--pid", &pid.to_string()])
                    }
                };
                kflame.args(["-n", &self.depth.to_string()]).args(options);
                kflame.args(["-o", "stacks.folded", "--summary", "summary.json"]);
                kflame.args(["--", "/bin/cat", GATE]);
                kflame
            }
            Tool::Bpftrace { hook } => {
                let probe = match place {
                    Place::Guest => format!("{hook}:loopback_xmit"),
                    Place::Native => format!("{hook}:net:net_dev_queue /pid == {pid}/"),
                };
                let mut bpftrace = process::command("bpftrace");
                bpftrace.args(["-e", &format!("{probe} {{ {} }}", self.action())]);
                bpftrace.args(["-c", &format!("/bin/cat {GATE}")]);
                bpftrace
            }
        }
    }

    fn action(&self) -> String {
        match self.depth {
            ALL_FRAMES => "@[kstack] = count()".into(),
            depth => format!("@[kstack({depth})] = count()"),
        }
    }
}

impl fmt::Display for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = match self.tool {
            Tool::Kflame { options } => format!("kflame -n {} {}", self.depth, options.join(" ")),
            Tool::Bpftrace { hook } => format!("bpftrace {hook} {}", self.action()),
        };
        f.pad(name.trim_end())
    }
}

fn kflame_books(summary: &str) -> Result<Books> {
    let summary: Value = serde_json::from_str(summary).context("cannot read kflame's summary")?;
    let number = |name: &str| {
        summary[name]
            .as_u64()
            .with_context(|| format!("kflame's summary has no `{name}`"))
    };
    let (counted, lost) = (number("counted")?, number("lost")?);
    ensure!(
        number("hits")? == counted + lost,
        "the summary does not balance: {summary}"
    );
    Ok(Books {
        counted,
        lost,
        remembered: number("remembered")?,
        backend: summary["backend"].as_str().unwrap_or_default().to_owned(),
    })
}

/// A stack ends with the line `]: COUNT`. Hits whose unwinding failed, `@[]: COUNT`, do not count.
fn bpftrace_books(output: &str) -> Books {
    let count = |line: &str| line.strip_prefix("]: ")?.parse::<u64>().ok();
    Books {
        counted: output.lines().filter_map(count).sum(),
        ..Books::default()
    }
}
