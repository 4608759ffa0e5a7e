//! The stacks that have queued work or woken a task, which other stacks are drawn together with.

use kflame_profile::Frame;
use rustc_hash::FxHashMap;

use super::Names;
use crate::bpf::types::{context, deferral, limit};
use crate::bpf::until_nul;

const LOST: u32 = limit::LOST_QUEUER.0;

#[derive(Clone)]
pub(crate) struct Origin {
    /// Frame numbers, innermost first, and ending in the name.
    pub frames: Vec<u32>,
    /// Of the task, or the kind of interrupt, that it all began in.
    pub name: String,
}

#[derive(Default)]
pub(super) struct Origins(FxHashMap<u32, Origin>);

/// What tells one origin's stack from another's.
pub(crate) fn key(origin: u32) -> u32 {
    origin & (LOST | ((1 << limit::LINKS_SHIFT.0) - 1))
}

/// Whether it is a queuer's, and not a user stack or nothing.
fn is_queuer(origin: u32) -> bool {
    origin != 0 && origin < 2 * LOST
}

/// The name in a queuer's record, and whether it is an interrupt's.
pub(super) fn name_in(value: &[u8]) -> (Frame, bool) {
    match value {
        [0, number, ..] if context((*number).into()) == context::CONTEXT_IRQ => {
            (Frame::marker("[irq]"), true)
        }
        [0, 1..=u8::MAX, ..] => (Frame::marker("[softirq]"), true),
        name => {
            let kind = kflame_profile::FrameKind::User;
            let task = Frame::kernel(String::from_utf8_lossy(until_nul(name)));
            (Frame { kind, ..task }, false)
        }
    }
}

impl Origins {
    pub fn add(&mut self, counter: u32, origin: Origin) {
        self.0.insert(counter + 1, origin);
    }

    /// The mark for the kind of deferred work, and what lies outside that.
    pub fn get(&mut self, origin: u32, names: &mut Names) -> Option<(u32, &Origin)> {
        if !is_queuer(origin) {
            return None;
        }
        let mark = match deferral(origin >> limit::DEFERRAL_SHIFT.0 & 3) {
            deferral::DEFERRAL_TIMER => "[timer]",
            deferral::DEFERRAL_HRTIMER => "[hrtimer]",
            deferral::DEFERRAL_TASKLET => "[tasklet]",
            _ => "[workqueue]",
        };
        let unknown = || {
            let name = String::from("[unknown queuer]");
            let frames = vec![names.number(Frame::marker(&name))];
            Origin { frames, name }
        };
        let found = self.0.entry(key(origin)).or_insert_with(unknown);
        Some((names.number(Frame::marker(mark)), found))
    }
}
