//! The tracers that are compared, and one run of the workload under one of them.

use std::fmt;
use std::path::Path;

use anyhow::Result;

use super::Place;
use super::case::{ALL_FRAMES, Case};
use super::stats::{self, Stats};
use super::workload::{Timing, Workload};
use crate::bench::peer;

/// No packet is null, so the program ends after its first test.
const REJECT_ALL: &[&str] = &["--where", "skb == 0"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// The hook with a program that does next to nothing
    Floor,
    /// bpftrace, by each of its hooks
    Bpftrace,
    /// perf record -g
    Perf,
    /// kflame as it comes
    Kflame,
    /// kflame with other backends and transports
    Options,
}

pub struct Tracer {
    pub depth: u8,
    tool: Tool,
}

#[derive(Clone, Copy)]
enum Tool {
    Kflame { options: &'static [&'static str] },
    Bpftrace { hook: &'static str },
    Perf,
}

impl Tracer {
    pub fn all(case: Case, place: Place) -> Vec<Self> {
        let hooks: &[&str] = match place {
            Place::Guest => &["kprobe", peer::fentry_and_fexit().0],
            Place::Native => &["tracepoint"],
        };
        let mut tools: Vec<_> = hooks.iter().map(|&hook| Tool::Bpftrace { hook }).collect();
        let mut variants: Vec<&[&str]> = vec![&[]];
        if place == Place::Guest {
            variants.push(&["--backend", "fentry"]);
        }
        if case == Case::OneStack {
            tools.push(Tool::Perf);
            variants.extend([&["--unwind", "kernel"][..], &["--transport", "rows"]]);
        }
        tools.extend(variants.into_iter().map(|options| Tool::Kflame { options }));

        let mut tracers = Vec::new();
        if matches!(case, Case::OneStack | Case::TwoCpus) {
            let (depth, options) = (case.depths()[0], REJECT_ALL);
            let tool = Tool::Kflame { options };
            tracers.push(Self { depth, tool });
        }
        for depth in case.depths() {
            tracers.extend(tools.iter().map(|&tool| Self { depth, tool }));
        }
        tracers
    }

    pub fn kind(&self) -> Kind {
        match self.tool {
            Tool::Kflame { options: [] } => Kind::Kflame,
            Tool::Kflame {
                options: REJECT_ALL,
            } => Kind::Floor,
            Tool::Kflame { .. } => Kind::Options,
            Tool::Bpftrace { .. } => Kind::Bpftrace,
            Tool::Perf => Kind::Perf,
        }
    }

    /// fentry is left out, since it loses calls where the kernel preempts.
    pub fn is_exact_peer(&self) -> bool {
        matches!(self.tool, Tool::Bpftrace { hook } if hook != peer::fentry_and_fexit().0)
    }

    pub fn trace(
        &self,
        case: Case,
        place: Place,
        programs: &Path,
        workload: &mut Workload,
    ) -> Result<(Timing, Stats)> {
        let (pid, function) = (workload.pid().to_string(), case.function());
        match self.tool {
            Tool::Kflame { options } => {
                let target: &[&str] = match place {
                    Place::Guest => &[function],
                    Place::Native => &["tp:net_dev_queue", "--pid", &pid],
                };
                let depth = self.depth.to_string();
                stats::kflame(
                    programs,
                    &[target, &["-n", &depth], options].concat(),
                    workload,
                )
            }
            Tool::Bpftrace { hook } => {
                let probe = match place {
                    Place::Guest => format!("{hook}:{function}"),
                    Place::Native => format!("{hook}:net:net_dev_queue /pid == {pid}/"),
                };
                stats::bpftrace(&format!("{probe} {{ {} }}", self.action()), workload)
            }
            Tool::Perf => match place {
                Place::Guest => stats::perf_by_kprobe(function, self.depth, workload),
                Place::Native => stats::perf("net:net_dev_queue", self.depth, workload),
            },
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
            _ if self.kind() == Kind::Floor => "the empty hook".into(),
            Tool::Kflame { options } => format!("kflame -n {} {}", self.depth, options.join(" ")),
            Tool::Bpftrace { hook } => format!("bpftrace {hook} {}", self.action()),
            Tool::Perf => format!("perf record -g, max-stack={}", self.depth),
        };
        f.pad(name.trim_end())
    }
}
