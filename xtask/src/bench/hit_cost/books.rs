//! One run of the workload under a tracer that counts stacks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::workload::{Timing, Workload};
use crate::bench::gate;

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
    let args = [&["callers", "-o", "stacks.folded"], args].concat();
    let traced = gate::kflame(programs, &args, || workload.run())?;
    Ok((traced.work, kflame_books(&traced.result)?))
}

/// Runs the workload under a bpftrace program that counts stacks.
pub fn bpftrace(program: &str, workload: &mut Workload) -> Result<(Timing, Books)> {
    let traced = gate::bpftrace(program, || workload.run())?;
    Ok((traced.work, bpftrace_books(&traced.result)))
}

fn kflame_books(summary: &Value) -> Result<Books> {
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
