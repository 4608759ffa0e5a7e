//! Finds the values that are still to be used at each instruction.

use super::op::Op;

/// A bit for each register, or for each slot of the stack.
pub(super) type Live = u64;

/// What is live after each place of one function that is `reached`. Those are in order.
/// `before` gives what is live before a place from what is live after it.
pub(super) fn after_each(
    ops: &[Op],
    reached: &[usize],
    before: impl Fn(usize, Live) -> Live,
) -> Vec<Live> {
    let (first, last) = (reached.first().unwrap_or(&0), reached.last().unwrap_or(&0));
    let mut live_before = vec![0; last + 1 - first];
    let mut live_after = vec![0; reached.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (&at, after) in reached.iter().zip(&mut live_after).rev() {
            let known = |to: usize| live_before.get(to.checked_sub(*first)?);
            *after = ops[at]
                .successors()
                .filter_map(known)
                .fold(0, |all, it| all | it);
            let live = before(at, *after);
            has_changed |= std::mem::replace(&mut live_before[at - first], live) != live;
        }
    }
    live_after
}

/// Marks the places whose instructions have an effect, or a result that is used.
pub(super) fn keep_needed(ops: &[Op], reached: &[usize], kept: &mut [bool]) {
    let is_needed = |at: usize, live: Live| !ops[at].is_pure() || ops[at].registers().1 & live != 0;
    let before = |at: usize, live: Live| match (is_needed(at, live), ops[at].registers()) {
        (true, (read, written)) => live & !written | read,
        (false, _) => live,
    };
    for (&at, live) in reached.iter().zip(after_each(ops, reached, before)) {
        kept[at] = is_needed(at, live);
    }
}
