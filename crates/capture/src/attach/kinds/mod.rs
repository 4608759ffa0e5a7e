//! The kinds of hook, what each can miss, and the order in which they are tried.

mod fentry;
mod iterator;
mod kprobe;
mod kprobe_multi;
mod kprobe_session;
mod raw_tracepoint;
mod syscall_event;
mod trace_event;
mod tracefs_kprobe;

use std::cmp::Reverse;
use std::fmt;

use super::attacher::{Attacher, Request};
use super::programs::Role;
use super::refusal::Refusal;
use crate::options::Backend;

/// The cheapest for each hit comes first.
const KINDS: [&dyn Kind; 10] = [
    &fentry::Fentry,
    &kprobe_session::KprobeSession,
    &kprobe_multi::KprobeMulti,
    &kprobe::Kprobe,
    &tracefs_kprobe::TracefsKprobe,
    &raw_tracepoint::RawTracepoint,
    &iterator::TracepointIterator,
    &syscall_event::SyscallEvent,
    &trace_event::TraceEvent { of_syscalls: false },
    &trace_event::TraceEvent { of_syscalls: true },
];

/// Beyond this many functions, it takes seconds to hook them one by one.
const FEW_FUNCTIONS: usize = 16;

pub(super) trait Kind {
    fn backend(&self) -> Backend;

    /// It serves each hook that has a program in any of these. They are attached in this order, so
    /// that no return is seen before its entry could be.
    fn roles(&self) -> &'static [Role];

    /// Whether it takes this hook, given that the hook has such a program.
    fn suits(&self, _: &Request<'_>, _hook: usize) -> bool {
        true
    }

    /// What is wrong with it for this request, on this kernel. Every kind also misses a call in
    /// an interrupt that broke into a running probe.
    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw>;

    /// Whether `attach` takes many hooks at once, if they run the same programs.
    fn takes_batches(&self) -> bool {
        false
    }

    /// Attaches all of the hooks, or none.
    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal>;
}

/// From the slightest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    UncountedMisses,
    SlowToAttach,
    SlowToDetach,
    BlindToParts,
    HidesCallers,
    FewReturnSlots,
    Preemptible,
    DoubtfulBtf,
}

impl Flaw {
    pub fn loses_calls(self) -> bool {
        matches!(self, Self::FewReturnSlots | Self::Preemptible)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UncountedMisses => "this kernel does not count the calls that it misses",
            Self::SlowToAttach | Self::SlowToDetach => "it takes functions one by one",
            Self::BlindToParts => "it cannot tell when a call runs on into a `.part`",
            Self::HidesCallers => "its trampoline hides a caller from the frame-pointer unwinder",
            Self::FewReturnSlots => {
                "it has few return slots, and misses calls while tasks that sleep hold them all"
            }
            Self::Preemptible => {
                "this kernel can preempt its program, and meanwhile skips it for other tasks"
            }
            Self::DoubtfulBtf => {
                "it trusts BTF's prototypes, which this kernel's pahole did not check"
            }
        })
    }
}

pub(super) fn serves(kind: &dyn Kind, request: &Request<'_>, hook: usize) -> bool {
    // All other kinds rest on ftrace, which has one place in each function.
    let reaches = kind.backend() == Backend::Kprobe || !request.programs.sites()[hook].is_inside();
    reaches && request.roles_of(kind.roles(), hook).next().is_some() && kind.suits(request, hook)
}

/// The worst comes first.
pub(super) fn flaws_of(kind: &dyn Kind, request: &Request<'_>) -> Vec<Flaw> {
    let mut flaws = kind.flaws(request);
    flaws.sort_by_key(|&flaw| Reverse(flaw));
    flaws
}

/// The kinds that the request allows: the least flawed first, and of those the cheapest.
pub(super) fn in_order(request: &Request<'_>) -> Vec<&'static dyn Kind> {
    let is_allowed = |kind: &&dyn Kind| {
        let forced = request.backend.unwrap_or(kind.backend());
        [forced, Backend::Tracepoint].contains(&kind.backend())
    };
    let hooks = 0..request.programs.sites().len();
    let is_of_use = |kind: &&dyn Kind| hooks.clone().any(|hook| serves(*kind, request, hook));
    let mut kinds: Vec<_> = KINDS
        .into_iter()
        .filter(is_allowed)
        .filter(is_of_use)
        .collect();
    kinds.sort_by_cached_key(|&kind| flaws_of(kind, request));
    kinds
}

/// The flaws whose conditions hold.
fn those<const N: usize>(flaws: [(Flaw, bool); N]) -> Vec<Flaw> {
    let holding = flaws.into_iter().filter(|&(_, holds)| holds);
    holding.map(|(flaw, _)| flaw).collect()
}
