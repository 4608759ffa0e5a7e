//! One run of the workload under a tracer.
//!
//! Each tracer runs `cat` on a FIFO as its command. So the FIFO gets a reader once the tracer has
//! attached, and closing it ends the tracer.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::workload::{Timing, Workload};
use crate::process::{self, Run, Tethered};

const GATE: &str = "gate";

/// A tracer's own account of a run.
#[derive(Default)]
pub struct Books {
    pub counted: u64,
    pub lost: u64,
    pub remembered: u64,
    pub backend: String,
}

/// Runs the workload under `kflame callers ARGS`.
pub fn kflame(programs: &Path, args: &[&str], workload: &mut Workload) -> Result<(Timing, Books)> {
    let mut kflame = Command::new(programs.join("kflame"));
    kflame.arg("callers").args(args);
    kflame.args(["-o", "stacks.folded", "--summary", "summary.json"]);
    kflame.args(["--", "/bin/cat", GATE]);
    let (timing, summary) = trace(kflame, "summary.json", workload)?;
    Ok((timing, kflame_books(&summary)?))
}

/// Runs the workload under a bpftrace program that counts stacks.
pub fn bpftrace(program: &str, workload: &mut Workload) -> Result<(Timing, Books)> {
    let mut bpftrace = process::command("bpftrace");
    bpftrace.args(["-e", program, "-c", &format!("/bin/cat {GATE}")]);
    let (timing, output) = trace(bpftrace, "stdout", workload)?;
    Ok((timing, bpftrace_books(&output)))
}

/// Also returns the text of `result`, a file that the tracer leaves.
fn trace(mut tracer: Command, result: &str, workload: &mut Workload) -> Result<(Timing, String)> {
    let folder = tempfile::tempdir()?;
    let file = |name| folder.path().join(name);
    Command::new("mkfifo").arg(file(GATE)).run()?;
    let mut tool = Tethered::spawn(
        tracer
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
    Ok((timing, fs::read_to_string(file(result))?))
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
