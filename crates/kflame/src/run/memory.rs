//! The bound on a capture's memory.
//!
//! Each new stack, name and value of `--by` takes room in a capture's tables, in the profile and in
//! the views' copies of it, and none can be dropped without loss. So the whole is watched, whatever
//! has grown, and a run that reaches the bound ends with all that it has counted.

use std::fs;

use crate::args::{OutputArgs, RunArgs};

const SERVING_BYTES: u64 = 4 << 30;
/// Tables double as they grow, and the last collection and the outputs take copies. Together they
/// have been seen to take three and a half times the growth at which the run was ended.
const HEADROOM: u64 = 4;

pub struct MemoryBound {
    at_start: u64,
    most_growth: u64,
}

impl MemoryBound {
    /// Only a server with no set end is meant to run unattended, so only it has one by default.
    pub fn bytes_for(output: &OutputArgs, run: &RunArgs) -> Option<u64> {
        let is_endless = output.serve.is_some() && run.duration.is_none() && !run.has_command();
        let half = || kibibytes("/proc/meminfo", &["MemTotal:"]).map(|it| it * 1024 / 2);
        let default = || half().map_or(SERVING_BYTES, |it| it.min(SERVING_BYTES));
        output.max_memory.or_else(|| is_endless.then(default))
    }

    /// Growth is counted from now.
    pub fn start(most_growth: u64) -> Option<Self> {
        let at_start = in_use()?;
        Some(Self {
            at_start,
            most_growth,
        })
    }

    /// What to tell the user, if it has been reached.
    pub fn check(&self) -> Option<String> {
        (in_use()?.saturating_sub(self.at_start) > self.most_growth / HEADROOM).then(|| {
            format!(
                "the run was ended so that it can be saved within {} MiB; all that it counted is kept\n  \
                 raise --max-memory, lower --depth, or split by something that has fewer values",
                self.most_growth >> 20
            )
        })
    }
}

/// Without mapped files, which the kernel can take back, and BPF maps, which have a fixed size.
fn in_use() -> Option<u64> {
    kibibytes("/proc/self/status", &["RssAnon:", "VmSwap:"]).map(|it| it * 1024)
}

/// The sum of some lines of a file in /proc.
fn kibibytes(path: &str, keys: &[&str]) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let values = text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|it| keys.contains(it))?;
        words.next()?.parse::<u64>().ok()
    });
    values.reduce(u64::saturating_add)
}
