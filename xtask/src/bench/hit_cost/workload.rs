//! Driving kflame-bench-load, which makes the hits and times them.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::process::Tethered;

pub struct Plan {
    pub load: &'static str,
    pub batches: u32,
    /// How many a batch has. In most loads a round is one hit, such as a packet.
    pub rounds: u32,
}

/// What one round took, over one or more runs of the workload.
#[derive(Default)]
pub struct Timing {
    /// Every round, those of the warm-up too.
    pub sent: u64,
    fastest: Vec<f64>,
    means: Vec<f64>,
}

impl Timing {
    pub fn add(&mut self, other: Timing) {
        self.sent += other.sent;
        self.fastest.extend(other.fastest);
        self.means.extend(other.means);
    }

    /// In the fastest batch of all.
    pub fn fastest(&self) -> f64 {
        self.fastest.iter().copied().fold(f64::NAN, f64::min)
    }

    /// What a round takes beyond the baseline's: in the fastest batch, and in the mean.
    pub fn added_to(&self, baseline: &Timing) -> (f64, f64) {
        (
            self.fastest() - baseline.fastest(),
            self.mean() - baseline.mean(),
        )
    }

    /// Over all the batches of the fastest run.
    pub fn mean(&self) -> f64 {
        self.means.iter().copied().fold(f64::NAN, f64::min)
    }
}

pub struct Workload {
    process: Tethered,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Workload {
    pub fn start(programs: &Path, plan: Plan) -> Result<Self> {
        let mut process = Tethered::spawn(
            Command::new(programs.join("kflame-bench-load"))
                .arg(plan.load)
                .args([plan.batches.to_string(), plan.rounds.to_string()])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        )?;
        let requests = process.0.stdin.take().context("no pipe to the workload")?;
        let replies = process
            .0
            .stdout
            .take()
            .context("no pipe from the workload")?;
        Ok(Self {
            process,
            requests,
            replies: BufReader::new(replies),
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn run(&mut self) -> Result<Timing> {
        let mut reply = String::new();
        if writeln!(self.requests).is_ok() {
            self.replies.read_line(&mut reply)?;
        }
        let [sent, fastest, mean] = reply.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("the workload ended without a result");
        };
        Ok(Timing {
            sent: sent.parse()?,
            fastest: vec![fastest.parse()?],
            means: vec![mean.parse()?],
        })
    }
}
