//! The source text around a function's lines, for a page that is served. `page/source.js` reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kflame_profile::text::printable;
use kflame_profile::{Frame, Profile};
use serde::Serialize;

use super::Run;
use crate::source::Sources;

/// How many lines are sent on each side of one that the profile has.
const CONTEXT: u32 = 20;

#[derive(Serialize)]
struct Excerpt {
    file: String,
    lines: BTreeMap<u32, String>,
    /// Where the text is from, or why there is none.
    note: String,
}

/// A request has the index of a frame, never the name of a file, so it gets nothing that the
/// profile does not point to.
pub fn answer(run: &Run, index: &str) -> Option<Vec<u8>> {
    let profile = run.wait(0, Duration::ZERO).profile?;
    let frame = profile.frames().get(index.parse::<usize>().ok()?)?;
    serde_json::to_vec(&around(&profile, frame, run.sources())?).ok()
}

fn around(profile: &Profile, frame: &Frame, sources: &Sources) -> Option<Excerpt> {
    let file = &frame.source.as_ref()?.file;
    let ours = (profile.frames().iter()).filter(|it| it.is_same_function(frame));
    let places = ours.filter_map(|it| it.source.as_ref());
    let places = places.filter(|it| it.file == *file && it.line > 0);
    let numbers: BTreeSet<u32> = places.map(|it| it.line).collect();
    let last = *numbers.last()?;
    let (lines, note) = match sources.read(file) {
        Ok(text) => {
            let origin = || format!("Text from {}", text.path.display());
            let note = text.doubt(last).map_or_else(origin, Into::into);
            (text.lines, note)
        }
        Err(unread) => (Vec::new(), unread.to_string()),
    };
    let is_near = |(number, _): &(u32, String)| {
        let near = number.saturating_sub(CONTEXT)..=number + CONTEXT;
        numbers.range(near).next().is_some()
    };
    Some(Excerpt {
        file: printable(file).into_owned(),
        lines: (1..).zip(lines).filter(is_near).collect(),
        note: printable(&note).into_owned(),
    })
}
