use std::io::{self, Write};

use kflame_profile::{Frame, NO_STACK, Profile, Unit};

use super::count::Count;
use crate::names;

/// Writes the shown metric, sorted by stack. Stacks that read the same, such as a cut one and a whole
/// one, share a line. A comparison has the earlier value, scaled, before the later one.
pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    write_named(profile, &names::of_frames(profile), out)
}

/// As [`write`], with each frame's line in its name: `name (file.c:12) [module]`.
pub fn write_with_lines(profile: &Profile, out: impl Write) -> io::Result<()> {
    let name = |(mut label, frame): (String, &Frame)| {
        if let Some(source) = &frame.source {
            let module = frame.module.as_ref().map_or(0, |it| it.len() + " []".len());
            label.insert_str(label.len() - module, &format!(" ({})", names::line(source)));
        }
        names::escape(&label)
    };
    let labels = profile.labels().into_iter().zip(profile.frames());
    write_named(profile, &Vec::from_iter(labels.map(name)), out)
}

fn write_named(profile: &Profile, names: &[String], mut out: impl Write) -> io::Result<()> {
    let pair = profile.pair(profile.shown_metric);
    let shown = pair.map_or(profile.shown_metric, |pair| pair.after);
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
