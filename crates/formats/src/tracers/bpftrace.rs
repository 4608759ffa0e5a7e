//! The maps that bpftrace prints, where a key holds a `kstack` or a `ustack`:
//!
//! ```text
//! @reads[
//!     vfs_read+5
//!     ksys_read+103
//! , cat]: 7
//! ```

use kflame_profile::text::{counted, printable};
use kflame_profile::{Frame, FrameKind, Metric, NodeId};
use rustc_hash::FxHashMap;

use super::Reader;
use super::frames::{self, Printed, Room};
use super::words::decimal;
use crate::limits::Bounded;
use crate::{Opened, ReadError};

pub const NAME: &str = "bpftrace";
/// Of a map.
const LONGEST_NAME: usize = 256;

/// Whether a key goes on past the end of its line, as only a stack does.
pub fn starts(head: &[&str]) -> bool {
    let is_open = |keys: &str| keys.is_empty() || keys.ends_with([',', '(']);
    let opens = |line: &&str| opening(line).is_some_and(|(_, keys)| is_open(keys));
    head.iter().any(opens)
}

/// The map's name, and the text after its bracket. Ctrl-C may have been echoed before it.
fn opening(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_ascii_start().trim_start_matches("^C");
    let (map, keys) = line.split_once('[')?;
    let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    map.strip_prefix('@')
        .filter(|it| it.len() <= LONGEST_NAME && is_name(it))?;
    Some((map, keys))
}

#[derive(Default)]
struct Entry {
    map: String,
    labels: Vec<Frame>,
    /// Each is innermost first.
    stacks: Vec<Vec<Frame>>,
    room: Room,
    /// Other text stands among its frames, so they may be those of two stacks.
    has_gap: bool,
}

#[derive(Default)]
pub struct Maps {
    tree: Bounded,
    entry: Option<Entry>,
    /// The map and the node whose histogram is being printed.
    histogram: Option<(String, NodeId)>,
    /// Some versions print an empty stack as an empty string. Such entries of one map wait here
    /// until another shows that it has stacks.
    waiting: (String, FxHashMap<NodeId, u64>),
    metrics: FxHashMap<String, usize>,
    broken_entries: u64,
    bad_values: u64,
}

impl Reader for Maps {
    fn line(&mut self, line: &str, _: u64) -> Result<(), ReadError> {
        let text = line.trim_ascii_start();
        if let Some((map, keys)) = opening(text) {
            self.broken_entries += u64::from(self.entry.is_some());
            self.histogram = None;
            let entry = Entry {
                map: map.into(),
                ..Entry::default()
            };
            return self.keys(entry, keys);
        }
        match self.entry.take() {
            Some(entry) if text.starts_with([',', ']', ')']) => return self.keys(entry, text),
            Some(mut entry) => {
                if let Some(stack) = entry.stacks.last_mut().filter(|_| !text.is_empty()) {
                    entry.room.take(text)?;
                    let place = Printed::parse_line(text);
                    entry.has_gap |= !place.is_symbol()
                        || text.contains('…')
                        || text.trim_matches(['[', ']', '<', '>']) == "...";
                    stack.push(place.frame());
                }
                self.entry = Some(entry);
            }
            None if text.starts_with([',', ']']) && text.contains("]:") => self.broken_entries += 1,
            None => self.bucket(text)?,
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Opened, ReadError> {
        let mut profile = self.tree.profile;
        let mut warnings = Vec::new();
        let broken = self.broken_entries + u64::from(self.entry.is_some());
        if broken > 0 {
            let stacks = counted(broken, "stack");
            warnings.push(format!("left out {stacks} of which a part is missing"));
            profile.accounting.damaged_files = 1;
        }
        if self.bad_values > 0 {
            let stacks = counted(self.bad_values, "stack");
            warnings.push(format!(
                "left out {stacks} with a negative value, or no number"
            ));
        }
        let names: Vec<_> = profile.metrics().iter().map(|it| &*it.name).collect();
        let names_its_metrics = names.len() > 1;
        match names[..] {
            [] if self.bad_values == 0 => return Err(ReadError::CutOff),
            [] => {
                return Err(ReadError::OtherFormat {
                    seems: "bpftrace's maps of stacks, with values that are negative or no numbers",
                    next_step: "count the stacks, as in `@[kstack] = count()`",
                });
            }
            [_] => profile.metric_mut(0).name = "count".into(),
            _ => warnings.push(format!(
                "it has {}; --metric picks one, and the first is the default",
                printable(&names.join(", "))
            )),
        }
        profile.accounting.backend = NAME.into();
        Ok(Opened {
            profile,
            warnings,
            names_its_metrics,
        })
    }
}

impl Maps {
    /// `text` is what lies before, between or after the stacks of a key.
    fn keys(&mut self, mut entry: Entry, text: &str) -> Result<(), ReadError> {
        let end = text.rsplit_once("]:");
        let keys = end.map_or(text, |(keys, _)| keys);
        let keys = keys.split(',').map(str::trim_ascii);
        let is_gap = |key: &str| matches!(key, "" | "(" | ")");
        // The keys of a map without stacks must not fill the tree.
        if end.is_some() && entry.stacks.is_empty() && !keys.clone().any(is_gap) {
            return Ok(());
        }
        for key in keys.filter(|it| !is_gap(it)) {
            entry.room.take(key)?;
            entry.labels.push(Frame::marker(without_tuple_mark(key)));
        }
        match end {
            Some(_) if entry.has_gap => {
                self.broken_entries += 1;
                Ok(())
            }
            Some((_, value)) => self.add(entry, value.trim_ascii()),
            None => {
                entry.room.take("")?;
                entry.stacks.push(Vec::new());
                self.entry = Some(entry);
                Ok(())
            }
        }
    }

    fn add(&mut self, entry: Entry, value: &str) -> Result<(), ReadError> {
        let (map, has_stack) = (entry.map.clone(), !entry.stacks.is_empty());
        let node = frames::descend(&mut self.tree, NodeId::ROOT, entry.into_frames())?;
        if self.waiting.0 != map {
            self.waiting = (map.clone(), FxHashMap::default());
        }
        let field = |name: &str| {
            let (_, rest) = value.split_once(name)?;
            let rest = rest.trim_start_matches([' ', '=']);
            decimal(rest.split([',', ' ']).next()?)
        };
        match (decimal(value), field("count"), field("total")) {
            (Some(value), ..) => {
                let sum = self.waiting.1.entry(node).or_default();
                *sum = sum.saturating_add(value);
                if has_stack || self.metrics.contains_key(&map) {
                    for (node, value) in std::mem::take(&mut self.waiting.1) {
                        self.count(map.clone(), node, value)?;
                    }
                }
            }
            _ if !has_stack && !self.metrics.contains_key(&format!("{map}.count")) => {}
            (_, Some(count), Some(total)) => {
                self.count(format!("{map}.total"), node, total)?;
                self.count(format!("{map}.count"), node, count)?;
            }
            _ if value.is_empty() => self.histogram = Some((map, node)),
            _ => self.bad_values += 1,
        }
        Ok(())
    }

    /// A row of `hist` or `lhist`, as in `[8, 16)   3 |@@@   |`. Any other text ends them.
    fn bucket(&mut self, text: &str) -> Result<(), ReadError> {
        let row = text
            .split_once(" |")
            .filter(|_| text.starts_with(['[', '(']));
        let count = row.and_then(|(start, _)| decimal(start.rsplit(' ').next()?));
        if let (Some(count), Some((map, node))) = (count, self.histogram.take()) {
            self.count(format!("{map}.count"), node, count)?;
            self.histogram = Some((map, node));
        }
        Ok(())
    }

    fn count(&mut self, name: String, node: NodeId, value: u64) -> Result<(), ReadError> {
        let metric = match self.metrics.get(&name) {
            Some(&metric) => metric,
            None => {
                let metric = self.tree.add_metric(Metric::count(&name))?;
                *self.metrics.entry(name).or_insert(metric)
            }
        };
        self.tree.profile.add(node, metric, value);
        Ok(())
    }
}

/// Keeps the parentheses of a name such as `(sd-pam)`.
fn without_tuple_mark(key: &str) -> &str {
    match (key.contains('('), key.contains(')')) {
        (true, false) => key.trim_start_matches('('),
        (false, true) => key.trim_end_matches(')'),
        _ => key,
    }
}

impl Entry {
    /// Outermost first: the other keys, the program's stack and then the kernel's.
    fn into_frames(self) -> impl Iterator<Item = Frame> {
        let has_kernel = (self.stacks.iter()).any(|it| frames::side(it) == Some(FrameKind::Kernel));
        let usual = match has_kernel {
            true => FrameKind::User,
            false => FrameKind::Kernel,
        };
        let sided = self.stacks.into_iter().map(|mut stack| {
            let side = frames::side(&stack).unwrap_or(usual);
            frames::settle(&mut stack, side);
            (side == FrameKind::User, stack)
        });
        let mut stacks: Vec<_> = sided.collect();
        stacks.sort_by_key(|&(is_user, _)| is_user);
        let frames = stacks.into_iter().flat_map(|(_, stack)| stack);
        self.labels.into_iter().chain(frames.rev())
    }
}
