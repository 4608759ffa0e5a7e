//! Finds the frames that lie between a hooked call and a sleep or another call beneath it.

use kflame_profile::Frame;

#[derive(Debug, PartialEq)]
pub(super) enum Between {
    /// So many of the innermost frames. The hooked function comes next.
    UnderCall(usize),
    /// The same, but the hooked function has left the stack by a tail call.
    UnderTailCall(usize),
    /// The stack ends before it reaches the hooked call.
    Unknown,
}

/// `stack` was unwound beneath the call. `known` is the hooked function and those of its callers
/// that were on the stack. Both come innermost first, and either may be cut.
pub(super) fn between(stack: &[Frame], known: &[&Frame]) -> Between {
    let start_of = |known: &[&Frame]| {
        let fits = |&start: &usize| stack[start..].iter().zip(known).all(|(a, b)| is_same(a, b));
        (0..stack.len()).find(fits).filter(|_| !known.is_empty())
    };
    // A function can be on the stack more than once, so its callers decide which call it is.
    let by_callers = start_of(known).map(Between::UnderCall);
    by_callers
        .or_else(|| start_of(known.get(1..)?).map(Between::UnderTailCall))
        // Another tracer's trampoline can hide a caller in one stack, and not in the other.
        .or_else(|| start_of(known.get(..1)?).map(Between::UnderCall))
        // Frame pointers skip the caller too, in an interrupt just as the function returns.
        .or_else(|| start_of(known.get(2..)?).map(Between::UnderTailCall))
        .unwrap_or(Between::Unknown)
}

fn is_same(a: &Frame, b: &Frame) -> bool {
    (&a.name, &a.module, a.namesake) == (&b.name, &b.module, b.namesake)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Between::{UnderCall, UnderTailCall, Unknown};
    use super::*;

    fn of(stack: &str, known: &str) -> Between {
        let frames = |names: &str| Vec::from_iter(names.split_whitespace().map(Frame::kernel));
        between(&frames(stack), &Vec::from_iter(&frames(known)))
    }

    #[test]
    fn frames_end_at_the_innermost_call() {
        assert_eq!(of("schedule msleep f g f main", "f g f main"), UnderCall(2));
        assert_eq!(of("schedule msleep f g", "f g f main"), UnderCall(2));
        assert_eq!(of("f main", "f main"), UnderCall(0));
    }

    #[test]
    fn a_function_that_jumped_away_keeps_its_callers_above_it() {
        let stack = "schedule timeout_clock do_select core_sys_select main";
        assert_eq!(
            of(stack, "timeout do_select core_sys_select main"),
            UnderTailCall(2)
        );
        assert_eq!(of("h g f main", "f g f main"), UnderTailCall(1));
        assert_eq!(of("schedule irq main", "f g main"), UnderTailCall(2));
    }

    #[test]
    fn a_stack_that_was_cut_first_is_not_made_to_fit() {
        assert_eq!(of("schedule msleep", "f main"), Unknown);
        assert_eq!(of("schedule msleep", "f"), Unknown);
        assert_eq!(of("", "f"), Unknown);
    }

    proptest! {
        #[test]
        fn callees_are_found_under_any_recursion(callees in "([a-c] ){0,5}", callers in "([a-f] ){0,6}") {
            let known = format!("f {callers} main");
            let count = callees.split_whitespace().count();
            prop_assert_eq!(of(&format!("{callees} {known}"), &known), UnderCall(count));
        }
    }
}
