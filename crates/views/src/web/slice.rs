//! What a profile gained in one stretch of a run.

use std::time::Duration;

use kflame_profile::Profile;

pub struct Slice {
    /// It holds the updates after this one, up to and with `last`.
    pub after: u64,
    pub last: u64,
    /// The update at which it was made. A page that is older lacks it.
    pub made: u64,
    pub end: Duration,
    pub hits: u64,
    /// One for each metric.
    pub columns: Vec<Column>,
}

/// The nodes that gained something, as pairs of varints: the step from the node before, and the gain.
#[derive(Default)]
pub struct Column {
    pub bytes: Vec<u8>,
    pub total: u64,
}

impl Slice {
    /// What `later` has and `earlier`, a state of the same profile, has not.
    pub fn between(earlier: Option<&Profile>, later: &Profile, update: u64) -> Self {
        let known = earlier.map_or(0, |it| it.nodes().len());
        let column = |metric: usize| {
            Column::of(later.stacks(metric).map(|(node, value)| {
                let earlier = earlier.filter(|_| node.index() < known);
                let before = earlier.map_or(0, |it| it.values(node)[metric]);
                (node.index() as u64, value.saturating_sub(before))
            }))
        };
        let hits_before = earlier.map_or(0, |it| it.accounting.hits);
        Self {
            after: update - 1,
            last: update,
            made: update,
            end: later.duration,
            hits: later.accounting.hits.saturating_sub(hits_before),
            columns: (0..later.metrics().len()).map(column).collect(),
        }
    }

    pub fn joined(&self, next: &Self, update: u64) -> Self {
        let columns = self.columns.iter().zip(&next.columns);
        Self {
            after: self.after,
            last: next.last,
            made: update,
            end: next.end,
            hits: self.hits.saturating_add(next.hits),
            columns: columns.map(|(ours, theirs)| ours.plus(theirs)).collect(),
        }
    }

    pub fn size(&self) -> usize {
        self.columns.iter().map(|column| column.bytes.len()).sum()
    }
}

impl Column {
    fn of(gains_by_node: impl Iterator<Item = (u64, u64)>) -> Self {
        let (mut column, mut previous) = (Self::default(), 0);
        for (node, gain) in gains_by_node.filter(|&(_, gain)| gain > 0) {
            push_varint(&mut column.bytes, node - previous);
            push_varint(&mut column.bytes, gain);
            column.total = column.total.saturating_add(gain);
            previous = node;
        }
        column.bytes.shrink_to_fit();
        column
    }

    pub fn gains(&self) -> impl Iterator<Item = (u64, u64)> {
        let (mut bytes, mut node) = (self.bytes.iter(), 0);
        std::iter::from_fn(move || {
            node += take_varint(&mut bytes)?;
            Some((node, take_varint(&mut bytes)?))
        })
    }

    fn plus(&self, other: &Self) -> Self {
        let (mut ours, mut theirs) = (self.gains().peekable(), other.gains().peekable());
        Self::of(std::iter::from_fn(|| {
            let heads = ours.peek().into_iter().chain(theirs.peek());
            let node = heads.map(|&(node, _)| node).min()?;
            let gains = [&mut ours, &mut theirs]
                .map(|side| side.next_if(|it| it.0 == node).map_or(0, |it| it.1));
            Some((node, gains[0].saturating_add(gains[1])))
        }))
    }
}

/// Seven bits to a byte, the lowest first.
pub fn push_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take_varint(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.next()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}
