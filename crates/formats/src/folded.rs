//! Folded text: one line `outermost;...;innermost COUNT` for each stack.

use std::io::{self, Write};

use kflame_profile::{NO_STACK, Profile};

use crate::names;

/// Writes the shown metric, sorted by stack. Stacks that read the same, such as a cut one and a whole
/// one, share a line.
pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let names = names::of_frames(profile);
    let mut path = Vec::new();
    let mut lines = Vec::with_capacity(profile.stack_count());
    for (node, value) in profile.stacks(profile.shown_metric) {
        profile.path(node, &mut path);
        let frames: Vec<&str> = path.iter().map(|id| &*names[id.index()]).collect();
        let stack = match frames[..] {
            [] => NO_STACK.into(),
            _ => frames.join(";"),
        };
        lines.push((stack, value));
    }
    lines.sort_unstable();
    for same in lines.chunk_by(|a, b| a.0 == b.0) {
        let value = same.iter().map(|line| line.1).fold(0, u64::saturating_add);
        writeln!(out, "{} {value}", same[0].0)?;
    }
    Ok(())
}
