//! What the table comes to, in words.

use kflame_profile::text::counted;

use super::shares::{Share, Verdict};

pub fn of(rows: &[Share], jitter: bool) -> Option<String> {
    let has = |verdict| rows.iter().any(|it| it.verdict == verdict);
    let marked = rows.iter().position(|it| it.verdict == Verdict::Disagree);
    let only_the_sum = marked.is_some_and(|index| rows[index].function.is_none());
    let line = match (marked.is_some(), jitter) {
        (true, true) if only_the_sum => {
            "* no function is marked against the others, but their sum is\n  \
             a timer misses code with interrupts off, tail calls, and time that a hypervisor takes"
        }
        (true, false) => {
            "* sampling and exact timing disagree beyond chance\n  \
             the work may run in step with the timer: try again without --no-jitter"
        }
        (true, true) => {
            "* sampling and exact timing disagree beyond chance\n  \
             a timer misses code with interrupts off, tail calls, and time that a hypervisor takes"
        }
        _ if has(Verdict::Agree) => return Some(agreement(rows)),
        _ if has(Verdict::TooFewSamples) => {
            "there are too few samples to compare\n  run for longer, or raise -F"
        }
        _ if has(Verdict::CallsTooShort) => {
            "the calls are too short to compare, next to the cost of hooking them\n  \
             name their callers instead"
        }
        _ => return None,
    };
    Some(line.into())
}

/// A row that could not be compared is no evidence.
fn agreement(rows: &[Share]) -> String {
    let functions = || rows.iter().filter(|it| it.function.is_some());
    let all = counted(functions().count() as u64, "function");
    match functions()
        .filter(|it| it.verdict == Verdict::Agree)
        .count()
    {
        0 => format!(
            "none of the {all} could be compared; only their sum was, and it agrees within chance\n  \
             run for longer or raise -F; if calls are too short, name their callers instead"
        ),
        compared => {
            format!("compared {compared} of {all}: sampling and exact timing agree within chance")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::shares::tests::rows;
    use super::*;

    /// Each function gets the one sample that each of its milliseconds is due.
    fn conclusion(milliseconds: &[u64]) -> String {
        let functions: Vec<_> = milliseconds.iter().map(|&ms| (ms, 1, ms)).collect();
        of(&rows(&functions, 1), true).unwrap()
    }

    #[test]
    fn agreement_is_claimed_only_for_the_rows_that_were_compared() {
        assert!(conclusion(&[3, 3, 3]).starts_with("none of the 3 functions"));
        assert!(conclusion(&[300, 100, 3]).starts_with("compared 2 of 3 functions"));
        assert!(conclusion(&[300]).starts_with("compared 1 of 1 function:"));
    }
}
