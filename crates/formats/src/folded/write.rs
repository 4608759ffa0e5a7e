use std::io::{self, Write};

use kflame_profile::{NO_STACK, Profile, Unit};

use super::count::Count;
use crate::names;

/// Writes the shown metric, sorted by stack. Stacks that read the same, such as a cut one and a whole
/// one, share a line. A comparison has the earlier value, scaled, before the later one.
pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let pair = profile.pair(profile.shown_metric);
    let shown = pair.map_or(profile.shown_metric, |pair| pair.after);
    let names = names::of_frames(profile);
    let mut path = Vec::new();
    let mut lines = Vec::with_capacity(profile.stack_count());
    for node in profile.nodes() {
        let values = profile.values(node);
        let values = [pair.map_or(0, |pair| values[pair.before]), values[shown]];
        if values == [0, 0] {
            continue;
        }
        profile.path(node, &mut path);
        let frames: Vec<&str> = path.iter().map(|id| &*names[id.index()]).collect();
        let stack = match frames[..] {
            [] => NO_STACK.into(),
            _ => frames.join(";"),
        };
        lines.push((stack, values));
    }
    lines.sort_unstable();

    let unit = profile.metrics()[shown].unit;
    for same in lines.chunk_by(|a, b| a.0 == b.0) {
        let [before, after] = [0, 1].map(|side| {
            let values = same.iter().map(|line| line.1[side]);
            Count::of(values.fold(0, u64::saturating_add), unit)
        });
        let stack = &same[0].0;
        match pair.map(|pair| before.times(pair.scale)) {
            None => writeln!(out, "{stack} {after}")?,
            Some(before) if matches!(unit, Unit::Count | Unit::Millionths) => {
                writeln!(out, "{stack} {before} {after}")?;
            }
            Some(before) => writeln!(out, "{stack} {} {after}", before.rounded())?,
        }
    }
    Ok(())
}
