//! `kflame driver` and `kflame cost`.

mod compare;
mod counters;
mod drill;
mod paths;
mod results;
mod time;
mod tpm;

use kflame_guest_tests::stacks::{Stacks, symbol};

/// Each stack from the last frame of `function` inwards, by bare names.
fn from(function: &str, stacks: &Stacks) -> Stacks {
    stacks.through(function).map(|stack| {
        let frames: Vec<&str> = stack.split(';').map(symbol).collect();
        let start = frames.iter().rposition(|frame| *frame == function);
        frames[start.unwrap_or(0)..].join(";")
    })
}

fn counts(counts: &[(&str, u64)]) -> Stacks {
    let owned = |(stack, count): &(&str, u64)| (stack.to_string(), *count);
    counts.iter().map(owned).collect()
}
