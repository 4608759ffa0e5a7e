//! One function's source, with each line's share, and the user's place in it.

use std::cmp::Reverse;

use kflame_profile::FrameId;
use rustc_hash::FxHashMap;

use super::feed::Feed;
use crate::source::{Annotation, NO_LINES, Share, Sources, Text, Unread};

/// A function lies in one file or a few. A profile that claims more cannot have them all read.
const MOST_TEXTS: usize = 16;

/// A file by its index in the annotation, and a line's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub file: usize,
    pub line: u32,
}

pub struct Listing {
    pub function: FrameId,
    pub label: String,
    pub annotation: Annotation,
    /// Every line of a file that has text, and otherwise those that have a value.
    pub rows: Vec<Row>,
    pub selected: usize,
    pub scroll: usize,
    /// The columns of text that are out of view on the left.
    pub shift: usize,
    /// The selection is to be brought to the middle of the window.
    must_centre: bool,
    texts: FxHashMap<String, Result<Text, Unread>>,
    /// The feed's version and the metric that `annotation` is of.
    read: Option<(u64, usize)>,
}

impl Listing {
    pub fn new(function: FrameId) -> Self {
        Self {
            function,
            label: String::new(),
            annotation: Annotation::default(),
            rows: Vec::new(),
            selected: 0,
            scroll: 0,
            shift: 0,
            must_centre: true,
            texts: FxHashMap::default(),
            read: None,
        }
    }

    /// The selection stays on its line. It starts on the hottest.
    pub fn follow(&mut self, feed: &Feed, metric: usize, sources: &Sources) {
        if self.read.replace((feed.version, metric)) == Some((feed.version, metric)) {
            return;
        }
        let place = self
            .selection()
            .map(|it| (self.name(it).to_owned(), it.line));
        self.label = feed.shown.function_label(self.function);
        self.annotation = Annotation::new(&feed.shown, self.function, metric);
        self.rows.clear();
        for (index, file) in self.annotation.files.iter().enumerate() {
            if self.texts.len() < MOST_TEXTS && !self.texts.contains_key(&file.name) {
                self.texts
                    .insert(file.name.clone(), sources.read(&file.name));
            }
            let text = self.texts.get(&file.name).and_then(|it| it.as_ref().ok());
            let length = text.map_or(0, |it| it.lines.len() as u32);
            let beyond = file.lines.range(length + 1..).map(|(&line, _)| line);
            let lines = (1..=length).chain(beyond);
            self.rows
                .extend(lines.map(|line| Row { file: index, line }));
        }
        let is_there = |&it: &Row| {
            (place.as_ref()).is_some_and(|(name, line)| it.line == *line && self.name(it) == name)
        };
        match self.rows.iter().position(is_there) {
            Some(index) => self.selected = index,
            None => self.go_to(self.by_heat().first().copied().unwrap_or(0)),
        }
    }

    pub fn selection(&self) -> Option<Row> {
        self.rows.get(self.selected).copied()
    }

    /// As the profile has it.
    pub fn name(&self, row: Row) -> &str {
        &self.annotation.files[row.file].name
    }

    pub fn share(&self, row: Row) -> Share {
        let lines = &self.annotation.files[row.file].lines;
        lines.get(&row.line).copied().unwrap_or_default()
    }

    pub fn text(&self, row: Row) -> Option<&Text> {
        self.texts.get(self.name(row))?.as_ref().ok()
    }

    /// Why lines or text are missing, and what to do.
    pub fn advice(&self) -> Option<String> {
        let Some(row) = self.selection() else {
            return Some(match self.annotation.function.total {
                0 => "This function has none of this metric.".into(),
                _ => NO_LINES.into(),
            });
        };
        let file = &self.annotation.files[row.file];
        match self.texts.get(&file.name) {
            Some(Ok(text)) => text.doubt(*file.lines.last_key_value()?.0).map(Into::into),
            Some(Err(unread)) => Some(unread.to_string()),
            None => Some(format!("Only {MOST_TEXTS} files of a function are read.")),
        }
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.rows.len().saturating_sub(1));
    }

    /// Lines with a value are visited from the hottest to the coldest, and round again.
    pub fn step(&mut self, step: isize) {
        let order = self.by_heat();
        let place = order.iter().position(|&it| it == self.selected);
        let next = place.map_or(0, |it| {
            (it as isize + step).rem_euclid(order.len() as isize)
        });
        if let Some(&index) = order.get(next as usize) {
            self.go_to(index);
        }
    }

    /// The indexes of the rows that have a value.
    pub fn by_heat(&self) -> Vec<usize> {
        let total = |index: usize| self.share(self.rows[index]).total;
        let mut order: Vec<_> = (0..self.rows.len()).filter(|&it| total(it) > 0).collect();
        order.sort_by_key(|&it| Reverse(total(it)));
        order
    }

    pub fn fit(&mut self, height: usize) {
        if std::mem::take(&mut self.must_centre) {
            self.scroll = self.selected.saturating_sub(height / 2);
        }
        let least = (self.selected + 1).saturating_sub(height.max(1));
        let most = self.rows.len().saturating_sub(height);
        self.scroll = self.scroll.min(most).clamp(least, self.selected);
    }

    fn go_to(&mut self, index: usize) {
        (self.selected, self.must_centre) = (index, true);
    }
}
