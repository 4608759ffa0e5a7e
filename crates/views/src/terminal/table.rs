//! The functions in order of their cost, or in a comparison of their change.

use kflame_profile::{Change, FunctionChange, Profile};

use super::feed::Feed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Column {
    #[default]
    Own,
    Total,
    Name,
}

pub const COLUMNS: [Column; 3] = [Column::Own, Column::Total, Column::Name];

#[derive(Default)]
pub struct Table {
    /// Outside a comparison, each `before` is 0.
    pub functions: Vec<FunctionChange>,
    pub order: Column,
    pub selected: usize,
    pub scroll: usize,
    /// The function that the user went to, which stays selected as the order changes.
    chosen: Option<String>,
    /// The feed's version and the metric that `functions` are of.
    read: Option<(u64, usize)>,
}

impl Table {
    /// In timed profiles all sleep is the scheduler's own, so only a total shows whose it was.
    pub fn new(profile: &Profile) -> Self {
        let is_timed = profile.metrics().iter().any(|it| it.name == "calls");
        let order = match profile.comparison.is_some() && is_timed {
            true => Column::Total,
            false => Column::Own,
        };
        Self {
            order,
            ..Self::default()
        }
    }

    pub fn follow(&mut self, feed: &Feed, metric: usize) {
        if self.read.replace((feed.version, metric)) != Some((feed.version, metric)) {
            self.functions = functions(&feed.shown, metric);
            self.sort();
        }
    }

    pub fn sort_by(&mut self, column: Column) {
        (self.order, self.chosen) = (column, None);
        self.sort();
    }

    pub fn sort_by_neighbour(&mut self, step: isize) {
        let index = (self.order as isize + step).rem_euclid(COLUMNS.len() as isize);
        self.sort_by(COLUMNS[index as usize]);
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.functions.len().saturating_sub(1));
        self.chosen = self.selection().map(|it| it.label.clone());
    }

    pub fn select_by(&mut self, step: isize) {
        self.select(self.selected.saturating_add_signed(step));
    }

    pub fn selection(&self) -> Option<&FunctionChange> {
        self.functions.get(self.selected)
    }

    pub fn fit(&mut self, height: usize) {
        let least = (self.selected + 1).saturating_sub(height.max(1));
        let most = self.functions.len().saturating_sub(height);
        self.scroll = self.scroll.min(most).clamp(least, self.selected);
    }

    fn sort(&mut self) {
        // Floats that are not negative are in the order of their bits.
        let size = |change: Change| !change.difference().abs().to_bits();
        let order = self.order;
        let key = |it: &FunctionChange| match order {
            Column::Own => (size(it.own), size(it.total)),
            Column::Total => (size(it.total), size(it.own)),
            Column::Name => (0, 0),
        };
        (self.functions).sort_unstable_by(|a, b| (key(a), &a.label).cmp(&(key(b), &b.label)));
        let is_chosen = |it: &FunctionChange| Some(&it.label) == self.chosen.as_ref();
        self.selected = self.functions.iter().position(is_chosen).unwrap_or(0);
    }
}

fn functions(profile: &Profile, metric: usize) -> Vec<FunctionChange> {
    let alone = |value: u64| Change {
        before: 0.0,
        after: value as f64,
    };
    match profile.pair(metric) {
        Some(pair) => profile.changes(pair),
        None => (profile.functions(metric).into_iter())
            .map(|it| FunctionChange {
                label: it.label,
                frame: it.frame,
                own: alone(it.own),
                total: alone(it.total),
            })
            .collect(),
    }
}
