//! Which source can do what was asked, on this machine.

use std::fmt;

use anyhow::bail;
use clap::ValueEnum;

use super::hardware::{BranchStack, Hardware};
use crate::CpuList;

/// What the user has asked for, in the terms of `kflame branches record`.
pub struct Request {
    pub source: Source,
    pub follows_command: bool,
    pub cpu: Option<CpuList>,
    pub kernel_only: bool,
    pub user_only: bool,
    pub buffer: Option<u32>,
    pub hertz: u32,
    /// The rate was given, and is not just the default.
    pub has_frequency: bool,
    pub is_snapshot: bool,
}

/// The fault lies in the request, and not in the machine.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub(super) String);

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The first of pt, bts, lbr and step that can do what is asked
    Auto,
    /// Intel Processor Trace: every branch, with times
    Pt,
    /// Intel Branch Trace Store: every branch of one thread, slowly
    Bts,
    /// Samples that hold the last few branches, on Intel and AMD
    Lbr,
    /// Samples that hold the open user calls, by Intel's call-stack mode
    LbrCalls,
    /// Single steps with ptrace: every user branch, very slowly, on any x86-64 machine
    Step,
    /// No branches, only stacks by a timer: for --snapshot-on in a virtual machine
    Timer,
}

const BEST_FIRST: [Source; 4] = [Source::Pt, Source::Bts, Source::Lbr, Source::Step];

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}

impl Source {
    /// Whether it gives every branch, and not samples.
    pub fn is_trace(self) -> bool {
        matches!(self, Self::Pt | Self::Bts | Self::Step)
    }

    /// What was asked that it cannot do on any machine.
    fn conflict(self, request: &Request) -> Option<&'static str> {
        Some(match self {
            Self::Bts | Self::Step if !request.follows_command => {
                "it can only follow a COMMAND, without --all or --cpu"
            }
            Self::Step | Self::LbrCalls if request.kernel_only => {
                "it sees only user space, so --kernel-only leaves nothing"
            }
            Self::Step if request.is_snapshot => "it has no buffer for --snapshot-on to overwrite",
            Self::Step if request.buffer.is_some() => "it has no buffer for --buffer to size",
            _ if self.is_trace() && request.has_frequency => {
                "it records every branch, so it takes no --frequency"
            }
            _ => return None,
        })
    }

    /// What it needs that this machine lacks.
    fn lack(self, request: &Request, hardware: &Hardware) -> Option<&'static str> {
        let stack = hardware.branch_stack;
        Some(match self {
            Self::Step if cfg!(target_arch = "x86_64") => return None,
            Self::Step => "it runs only on x86-64",
            Self::Pt if !hardware.has_pt => "this machine shows no Intel PT",
            Self::Bts if !hardware.has_bts => "this machine shows no Intel BTS",
            Self::Lbr if stack.is_none() => "this machine shows no LBR or AMD branch stack",
            Self::Lbr if stack == Some(BranchStack::AmdBrs) && request.has_frequency => {
                "this processor samples branches by count, so it takes no --frequency"
            }
            Self::LbrCalls if stack != Some(BranchStack::IntelLbr) => {
                "this machine shows no Intel LBR"
            }
            _ if hardware.perf.is_none() => {
                "`perf` is not in PATH (install linux-perf on Debian, linux-tools-generic on Ubuntu, or perf)"
            }
            _ => return None,
        })
    }

    fn obstacle(self, request: &Request, hardware: &Hardware) -> Option<&'static str> {
        self.lack(request, hardware)
            .or_else(|| self.conflict(request))
    }
}

pub fn choose(request: &Request, hardware: &Hardware) -> anyhow::Result<Source> {
    let (source, others) = (request.source, alternatives(request, hardware));
    if source != Source::Auto {
        let refusal = |why| format!("cannot record with {source}: {why}{others}");
        return match (source.conflict(request), source.lack(request, hardware)) {
            (Some(why), _) => bail!(BadRequest(refusal(why))),
            (None, Some(why)) => bail!(refusal(why)),
            (None, None) => Ok(source),
        };
    }
    let mut passed_over = String::new();
    for source in BEST_FIRST {
        let Some(why) = source.obstacle(request, hardware) else {
            log::info!(
                "note: --source auto chose {source}, the best that can record this here{passed_over}"
            );
            return Ok(source);
        };
        passed_over += &format!("\n  not {source}: {why}");
    }
    bail!("no source of branches can record this here{passed_over}{others}")
}

fn alternatives(request: &Request, hardware: &Hardware) -> String {
    let mut sources = BEST_FIRST.into_iter().chain([Source::Timer]);
    match sources.find(|source| source.obstacle(request, hardware).is_none()) {
        Some(Source::Timer) => {
            "\n  --source timer can, with sampled stacks in place of branches".into()
        }
        Some(source) => format!("\n  --source {source} can record this here"),
        None if !cfg!(target_arch = "x86_64") => {
            "\n  with perf installed, --source timer records sampled stacks".into()
        }
        None => "\n  `--source step -- COMMAND` needs neither perf nor hardware".into(),
    }
}
