//! The tracers that are compared, and one run of the workload under one of them.

use std::fmt;
use std::path::Path;

use anyhow::Result;

use super::Place;
use super::books::{self, Books};
use super::workload::{Timing, Workload};

/// The most frames that either tool keeps.
const ALL_FRAMES: u8 = 127;

pub struct Tracer {
    pub depth: u8,
    pub tool: Tool,
}

pub enum Tool {
    Kflame { options: &'static [&'static str] },
    Bpftrace { hook: &'static str },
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
        let pid = workload.pid().to_string();
        match self.tool {
            Tool::Kflame { options } => {
                let target: &[&str] = match place {
                    Place::Guest => &["loopback_xmit"],
                    Place::Native => &["tp:net_dev_queue", "--pid", &pid],
                };
                let depth = self.depth.to_string();
                books::kflame(
                    programs,
                    &[target, &["-n", &depth], options].concat(),
                    workload,
                )
            }
            Tool::Bpftrace { hook } => {
                let probe = match place {
                    Place::Guest => format!("{hook}:loopback_xmit"),
                    Place::Native => format!("{hook}:net:net_dev_queue /pid == {pid}/"),
                };
                books::bpftrace(&format!("{probe} {{ {} }}", self.action()), workload)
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
