//! Which source can do what was asked, on this machine.

use std::fmt;

use clap::ValueEnum;

use super::Args;
use super::machine::{BranchStack, Machine};
use crate::{console, exit};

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
    fn conflict(self, args: &Args) -> Option<&'static str> {
        Some(match self {
            Self::Bts | Self::Step if !args.follows_command() => {
                "it can only follow a COMMAND, without --all or --cpu"
            }
            Self::Step | Self::LbrCalls if args.kernel_only => {
                "it sees only user space, so --kernel-only leaves nothing"
            }
            Self::Step if !args.snapshot_on.is_empty() => {
                "it has no buffer for --snapshot-on to overwrite"
            }
            Self::Step if args.buffer.is_some() => "it has no buffer for --buffer to size",
            _ if self.is_trace() && args.frequency.is_some() => {
                "it records every branch, so it takes no --frequency"
            }
            _ => return None,
        })
    }

    /// What it needs that this machine lacks.
    fn lack(self, args: &Args, machine: &Machine) -> Option<&'static str> {
        let stack = machine.branch_stack;
        Some(match self {
            Self::Step if cfg!(target_arch = "x86_64") => return None,
            Self::Step => "it runs only on x86-64",
            Self::Pt if !machine.has_pt => "this machine shows no Intel PT",
            Self::Bts if !machine.has_bts => "this machine shows no Intel BTS",
            Self::Lbr if stack.is_none() => "this machine shows no LBR or AMD branch stack",
            Self::Lbr if stack == Some(BranchStack::AmdBrs) && args.frequency.is_some() => {
                "this processor samples branches by count, so it takes no --frequency"
            }
            Self::LbrCalls if stack != Some(BranchStack::IntelLbr) => {
                "this machine shows no Intel LBR"
            }
            _ if machine.perf.is_none() => {
                "`perf` is not in PATH (install linux-perf on Debian, linux-tools-generic on Ubuntu, or perf)"
            }
            _ => return None,
        })
    }

    fn obstacle(self, args: &Args, machine: &Machine) -> Option<&'static str> {
        self.lack(args, machine).or_else(|| self.conflict(args))
    }
}

pub fn choose(args: &Args, machine: &Machine) -> anyhow::Result<Source> {
    let refusal = |kind: exit::Kind, text: String| kind.error(text + &alternatives(args, machine));
    let source = args.source;
    if source != Source::Auto {
        let conflict = source.conflict(args).map(|why| (exit::Kind::Usage, why));
        return match conflict.or(source
            .lack(args, machine)
            .map(|why| (exit::Kind::Failure, why)))
        {
            Some((kind, why)) => Err(refusal(kind, format!("cannot record with {source}: {why}"))),
            None => Ok(source),
        };
    }
    let mut passed_over = String::new();
    for source in BEST_FIRST {
        let Some(why) = source.obstacle(args, machine) else {
            console::note(&format!(
                "--source auto chose {source}, the best that can record this here{passed_over}"
            ));
            return Ok(source);
        };
        passed_over += &format!("\n  not {source}: {why}");
    }
    let text = format!("no source of branches can record this here{passed_over}");
    Err(refusal(exit::Kind::Failure, text))
}

fn alternatives(args: &Args, machine: &Machine) -> String {
    let mut sources = BEST_FIRST.into_iter().chain([Source::Timer]);
    match sources.find(|source| source.obstacle(args, machine).is_none()) {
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
