//! Joins samples to the user stacks that follow them, as with `--call-graph fp,defer`.
//!
//! Such a sample has a cookie in place of its user stack. The kernel writes the stack, with that
//! cookie, when the task is next about to return to user space.

use rustc_hash::FxHashMap;

use super::stacks::Placed;
use crate::records::{DeferredChain, Link};

/// Past this, samples stop waiting.
const MOST_BYTES: usize = 64 << 20;

/// What is known of a sample when it is taken. Names and mappings may have changed by the time
/// that its user stack comes.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Partial {
    pub event: usize,
    pub task: Box<str>,
    /// Innermost first. Of a sample in user space, only its own address.
    pub links: Box<[Placed]>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub samples: u64,
    pub period: u64,
}

/// Equal samples are added up, since a task can stay in the kernel for the whole recording.
pub(super) type Samples = FxHashMap<Partial, Weight>;

/// One task's latest visit to the kernel.
#[derive(Default)]
struct Visit {
    cookie: u64,
    waiting: Samples,
    /// Samples can come after it too, while the task is on its way out.
    stack: Option<Vec<Link>>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Deferred {
    by_tid: FxHashMap<u32, Visit>,
    /// Of all visits, without the table.
    bytes: usize,
    /// Those for which no stack will come. They are to be taken from here, and counted.
    pub abandoned: Vec<Samples>,
}

impl Deferred {
    /// The user stack of this cookie, if it has come.
    pub fn stack(&self, tid: u32, cookie: u64) -> Option<&[Link]> {
        let visit = self.by_tid.get(&tid).filter(|it| it.cookie == cookie)?;
        visit.stack.as_deref()
    }

    pub fn wait(&mut self, tid: u32, cookie: u64, sample: Partial, period: u64) {
        let bytes = 2 * size_of::<(Partial, Weight)>() + size_of_val(&*sample.links);
        let visit = self.visit(tid, cookie);
        let weight = visit.waiting.entry(sample).or_default();
        let added = if weight.samples == 0 { bytes } else { 0 };
        weight.samples += 1;
        weight.period = weight.period.saturating_add(period);
        visit.bytes += added;
        self.bytes += added;
    }

    /// Gives the samples that waited for it.
    pub fn arrive(&mut self, tid: u32, chain: &DeferredChain) -> Samples {
        let visit = self.visit(tid, chain.cookie);
        let bytes = size_of_val(&chain.links[..]);
        let freed = std::mem::replace(&mut visit.bytes, bytes);
        let waiting = std::mem::take(&mut visit.waiting);
        visit.stack = Some(chain.links.clone());
        self.bytes = self.bytes - freed + bytes;
        waiting
    }

    pub fn abandon_all(&mut self) {
        let visits = std::mem::take(&mut self.by_tid).into_values();
        self.abandoned.extend(visits.map(|it| it.waiting));
        self.bytes = 0;
    }

    fn bytes_held(&self) -> usize {
        self.bytes + 2 * self.by_tid.len() * size_of::<Visit>()
    }

    /// A new cookie ends the visit before.
    fn visit(&mut self, tid: u32, cookie: u64) -> &mut Visit {
        if self.bytes_held() > MOST_BYTES {
            self.by_tid.retain(|_, it| !it.waiting.is_empty());
            self.bytes = self.by_tid.values().map(|it| it.bytes).sum();
            if self.bytes_held() > MOST_BYTES / 2 {
                self.abandon_all();
            }
        }
        let visit = self.by_tid.entry(tid).or_default();
        if visit.cookie != cookie {
            let old = std::mem::take(visit);
            visit.cookie = cookie;
            self.bytes -= old.bytes;
            self.abandoned.push(old.waiting);
        }
        visit
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Mode;
    use crate::sideband::Machine;

    #[test]
    fn stacks_that_never_come_take_bounded_memory_and_lose_no_sample() {
        let (mut deferred, machine, mut given_up) = (Deferred::default(), Machine::default(), 0);
        let count = |deferred: &mut Deferred| -> u64 {
            let weights = deferred.abandoned.drain(..).flat_map(Samples::into_values);
            weights.map(|it| it.samples).sum()
        };
        for tid in 0..30_000 {
            let link = Placed::new(&machine, tid, Link::at(Mode::Kernel, tid.into()));
            let sample = Partial {
                event: 0,
                task: "task".into(),
                links: [link; 100].into(),
            };
            deferred.wait(tid, 1, sample, 1);
            given_up += count(&mut deferred);
            let held = (u64::from(tid) + 1 - given_up) as usize * 100 * size_of::<Placed>();
            assert!(held <= MOST_BYTES, "{tid}");
        }
        deferred.abandon_all();
        assert_eq!(given_up + count(&mut deferred), 30_000);
    }
}
