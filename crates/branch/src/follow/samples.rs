//! Gives each sample that was taken beside a trace its user call chain.
//!
//! Timestamps tell which stretch of the trace a sample fell in, and its user address where in that.

use kflame_profile::{NO_STACK, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::chains::{Chain, Chains};
use super::{Follower, GAP_MARK, Now, Run, is_call, label, task_name};
use crate::decode::{TraceKind, kind_of};
use crate::flow::{Exit, Gap, Kind};
use crate::machine::{Call, How};
use crate::recording::{Recording, StackSample};

/// Stands for the user address of a sample that does not give it.
const ANYWHERE: u64 = u64::MAX;
/// An address that is reached in more ways between two timestamps tells nothing.
const MOST_CHAINS: usize = 1 << 10;

/// How one sampled address was reached since the last timestamp.
#[derive(Default)]
struct Seen {
    /// Each time that the task went into the kernel there, in order.
    stops: Vec<Chain>,
    /// The distinct chains with which it ran.
    passes: Vec<Chain>,
}

/// One task's samples.
#[derive(Default)]
struct Waiting {
    /// Their indexes, the latest first.
    samples: Vec<usize>,
    /// Sorted.
    addresses: Vec<u64>,
    seen: FxHashMap<u64, Seen>,
    /// Where it went into the kernel, if it is still there.
    stop: Option<(u64, Chain)>,
    /// That, as it was at the last timestamp. Unless kernel code is seen to run after it, the
    /// timestamp is likely that of the return, so any later stop is preferred.
    earlier_stop: Option<(u64, Chain)>,
    /// The chains of as many of its open frames as were needed.
    path: Vec<Chain>,
    ended: Option<Chain>,
    gap_in: Option<u32>,
    clock: Option<u64>,
}

pub struct Samples<'a> {
    samples: &'a [StackSample],
    /// A BTS buffer's one timestamp is that of its end.
    times_lead: bool,
    by_tid: FxHashMap<u32, Waiting>,
    current: Option<(u32, Waiting)>,
    chains: Chains,
    /// For each sample, the chains that it may have had.
    candidates: Vec<Box<[Chain]>>,
}

/// How many samples got what from the trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Joined {
    pub whole: u64,
    /// They follow a gap, or fit several chains and have only what those share.
    pub partial: u64,
    /// They keep the stack that perf recorded.
    pub unmatched: u64,
}

impl Waiting {
    fn user_chain(&mut self, chains: &mut Chains, now: &Now, stack: &[Call]) -> Option<Chain> {
        let depth = stack.iter().rposition(|it| !it.is_kernel)?;
        for call in stack[..=depth].iter().skip(self.path.len()) {
            let follows_gap = self.gap_in == Some(now.space.program);
            self.path.push(match self.path.last().copied() {
                Some(caller) if is_call(call) => chains.called(caller, call.function),
                outer => chains.found(outer, call.function, follows_gap),
            });
        }
        Some(self.path[depth])
    }

    fn add_stop(&mut self) {
        let Some((at, chain)) = self.stop else { return };
        for address in [at, ANYWHERE] {
            if self.addresses.binary_search(&address).is_ok() {
                let stops = &mut self.seen.entry(address).or_default().stops;
                stops.extend((stops.len() < MOST_CHAINS).then_some(chain));
            }
        }
    }

    /// Ends the stretch that holds the samples up to this time.
    fn settle(&mut self, until: u64, all: &[StackSample], candidates: &mut [Box<[Chain]>]) {
        let mut by_address: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        while let Some(index) = self.samples.pop_if(|it| all[*it].time <= until) {
            let address = all[index].user_ip.unwrap_or(ANYWHERE);
            by_address.entry(address).or_default().push(index);
        }
        for (address, indexes) in by_address {
            let Seen { mut stops, passes } = self.seen.remove(&address).unwrap_or_default();
            if stops.len() < indexes.len() {
                let earlier = (self.earlier_stop).filter(|it| [it.0, ANYWHERE].contains(&address));
                stops.splice(..0, earlier.map(|it| it.1));
            }
            if stops.len() == indexes.len() && stops.len() < MOST_CHAINS {
                for (index, chain) in indexes.into_iter().zip(stops) {
                    candidates[index] = [chain].into();
                }
                continue;
            }
            let mut chains = if stops.is_empty() { passes } else { stops };
            if chains.len() < MOST_CHAINS {
                chains.dedup();
                (indexes.iter()).for_each(|&it| candidates[it] = chains[..].into());
            }
        }
        self.seen.clear();
    }
}

impl<'a> Samples<'a> {
    /// `None` if the recording has no samples beside a trace.
    pub fn new(recording: &'a Recording) -> Option<Self> {
        let samples = &recording.index.samples[..];
        let mut by_tid: FxHashMap<u32, Waiting> = FxHashMap::default();
        for (index, sample) in samples.iter().enumerate().rev() {
            // The idle tasks run no user code.
            if sample.tid != 0 {
                let waiting = by_tid.entry(sample.tid).or_default();
                waiting.samples.push(index);
                waiting.addresses.push(sample.user_ip.unwrap_or(ANYWHERE));
            }
        }
        for waiting in by_tid.values_mut() {
            waiting.addresses.sort_unstable();
            waiting.addresses.dedup();
        }
        (!samples.is_empty()).then(|| Self {
            samples,
            times_lead: matches!(kind_of(recording), Ok(TraceKind::Bts)),
            by_tid,
            current: None,
            chains: Chains::default(),
            candidates: vec![Box::default(); samples.len()],
        })
    }

    /// Gives `count` each sample, with the node of its stack.
    pub fn finish(
        mut self,
        now: &mut Now,
        profile: &mut Profile,
        mut count: impl FnMut(&mut Profile, NodeId, &StackSample),
    ) -> Joined {
        let waiting = self.by_tid.into_iter().chain(self.current);
        for (_, mut it) in waiting {
            let until = it.clock.filter(|_| self.times_lead).unwrap_or(u64::MAX);
            it.settle(until, self.samples, &mut self.candidates);
        }
        let (recording, mut joined) = (now.functions.recording, Joined::default());
        for (sample, candidates) in self.samples.iter().zip(&self.candidates) {
            let (space, _) = recording.history.space(sample.pid, sample.time);
            let (mut user, is_cut) = self.chains.shared(candidates);
            let mut frames = vec![label(task_name(recording, sample.tid, sample.time))];
            if user.is_empty() {
                joined.unmatched += 1;
                user = now.functions.locate_stack(space, &sample.user);
            } else if is_cut {
                joined.partial += 1;
                frames.push(label(GAP_MARK));
            } else {
                joined.whole += 1;
            }
            let functions = [now.functions.locate_stack(space, &sample.kernel), user].concat();
            frames.extend(functions.is_empty().then(|| label(NO_STACK)));
            frames.extend((functions.iter().rev()).map(|&it| now.functions.frame(it).clone()));
            let frames = Vec::from_iter(frames.into_iter().map(|it| profile.intern(it)));
            let node = profile.stack(&frames, false);
            count(profile, node, sample);
        }
        joined
    }

    fn stop(&mut self, now: &Now, stack: &[Call], exit: Exit) {
        if let Some((_, waiting)) = &mut self.current
            && matches!(exit.kind, Kind::SystemCall | Kind::Interrupt)
            && stack.last().is_some_and(|it| !it.is_kernel)
        {
            let chain = waiting.user_chain(&mut self.chains, now, stack);
            waiting.stop = chain.map(|it| (exit.next, it));
            waiting.add_stop();
        }
    }
}

impl Follower for Samples<'_> {
    fn thread(&mut self, now: &mut Now) {
        self.by_tid.extend(self.current.take());
        self.current = self.by_tid.remove_entry(&now.task.tid);
    }

    fn time(&mut self, _: &mut Now, time: u64) {
        let Some((_, waiting)) = &mut self.current else {
            return;
        };
        let before = waiting.clock;
        if before.is_some_and(|it| time <= it) {
            return;
        }
        waiting.clock = Some(time);
        let until = match self.times_lead {
            true => before,
            false => time.checked_sub(1),
        };
        if let Some(until) = until {
            waiting.settle(until, self.samples, &mut self.candidates);
        }
        waiting.earlier_stop = waiting.stop;
    }

    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        let (Some((_, waiting)), [outer @ .., call]) = (&mut self.current, stack) else {
            return;
        };
        match (call.how, waiting.ended.take(), call.exit) {
            (How::Found { is_caller: true }, Some(callee), _) => {
                (waiting.path).push(self.chains.add_caller(callee, call.function));
            }
            (How::Trapped, _, Some(exit)) => self.stop(now, outer, exit),
            _ => {}
        }
    }

    fn popping(&mut self, _: &mut Now, stack: &[Call]) {
        if let Some((_, waiting)) = &mut self.current {
            let has_chain = waiting.path.len() == stack.len();
            let chain = waiting.path.pop_if(|_| has_chain);
            waiting.ended = chain.filter(|_| !is_call(&stack[stack.len() - 1]));
        }
    }

    fn run(&mut self, now: &mut Now, stack: &[Call], run: Run) {
        let Some((_, waiting)) = &mut self.current else {
            return;
        };
        if stack.last().is_none_or(|it| it.is_kernel) {
            if waiting.earlier_stop.is_some() && waiting.earlier_stop == waiting.stop {
                waiting.earlier_stop = None;
                waiting.add_stop();
            }
            return;
        }
        waiting.stop = None;
        let first = waiting.addresses.partition_point(|&it| it < run.start);
        for index in first..waiting.addresses.partition_point(|&it| it < run.end) {
            let chain = waiting.user_chain(&mut self.chains, now, stack);
            let seen = waiting.seen.entry(waiting.addresses[index]);
            let passes = &mut seen.or_default().passes;
            passes.extend(chain.filter(|it| passes.len() < MOST_CHAINS && !passes.contains(it)));
        }
    }

    fn left(&mut self, now: &mut Now, stack: &[Call], exit: Exit) {
        self.stop(now, stack, exit);
    }

    fn gap(&mut self, now: &mut Now, _: Gap) {
        if let Some((_, waiting)) = &mut self.current {
            (waiting.gap_in, waiting.stop) = (Some(now.space.program), None);
        }
    }
}
