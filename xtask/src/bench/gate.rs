//! Doing some work while a tracer is attached.
//!
//! Each tracer runs `cat` on a FIFO as its command. So the FIFO gets a reader once the tracer has
//! attached, and closing it ends the tracer.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::process::{self, Run, Tethered};

const GATE: &str = "gate";

pub struct Traced<T, R> {
    pub work: T,
    pub result: R,
    /// From the tracer's start until it ran its command.
    pub attaching: Duration,
    /// From the command's end until the tracer's.
    pub detaching: Duration,
}

/// Does `work` under `kflame ARGS`. The result is its summary.
pub fn kflame<T>(
    programs: &Path,
    args: &[&str],
    work: impl FnOnce() -> Result<T>,
) -> Result<Traced<T, Value>> {
    let mut kflame = Command::new(programs.join("kflame"));
    kflame.args(args);
    kflame.args(["--summary", "summary.json", "--", "/bin/cat", GATE]);
    trace(kflame, work, |folder| {
        serde_json::from_slice(&fs::read(folder.join("summary.json"))?)
            .context("cannot read kflame's summary")
    })
}

/// Does `work` under a bpftrace program. The result is its output.
pub fn bpftrace<T>(program: &str, work: impl FnOnce() -> Result<T>) -> Result<Traced<T, String>> {
    let mut bpftrace = super::peer::bpftrace();
    bpftrace.args(["-e", program, "-c", &format!("/bin/cat {GATE}")]);
    trace(bpftrace, work, |folder| {
        Ok(fs::read_to_string(folder.join("stdout"))?)
    })
}

/// Does `work` under `perf record ARGS`. The result is perf's count of each kind of record.
pub fn perf_record<T>(
    args: &[&str],
    work: impl FnOnce() -> Result<T>,
) -> Result<Traced<T, String>> {
    let mut perf = process::command("perf");
    perf.args(["record", "--no-buildid", "--no-bpf-event", "-m", "16M"]);
    perf.args(args)
        .args(["-o", "perf.data", "--", "/bin/cat", GATE]);
    trace(perf, work, |folder| {
        let mut report = process::command("perf");
        report.args(["report", "--stats", "-i"]);
        report.arg(folder.join("perf.data")).read()
    })
}

fn trace<T, R>(
    mut tracer: Command,
    work: impl FnOnce() -> Result<T>,
    read: impl FnOnce(&Path) -> Result<R>,
) -> Result<Traced<T, R>> {
    let folder = tempfile::tempdir()?;
    let file = |name| folder.path().join(name);
    Command::new("mkfifo").arg(file(GATE)).run()?;
    let started = Instant::now();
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
    let attaching = started.elapsed();
    let work = work()?;
    let ended = Instant::now();
    drop(gate);
    let status = tool.0.wait()?;
    ensure!(status.success(), "{status}: {}", complaint().trim());
    let detaching = ended.elapsed();
    Ok(Traced {
        work,
        result: read(folder.path())?,
        attaching,
        detaching,
    })
}
