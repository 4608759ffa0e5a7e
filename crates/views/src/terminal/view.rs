//! All that the view shows and remembers, apart from any terminal.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use kflame_profile::{FrameId, Orientation, Profile};
use ratatui::layout::Rect;

use super::Save;
use super::feed::Feed;
use super::graph::Graph;
use super::listing::Listing;
use super::merged::Merged;
use super::search::Search;
use super::table::Table;
use super::theme::Theme;
use crate::source::Sources;

/// Of a run that warns without end, only the latest warnings are kept.
const MOST_WARNINGS: usize = 100;

/// What the keys go to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Focus {
    Body,
    Search(String),
    Save(String),
    /// The same prompt, with a name that typing replaces.
    Suggestion(String),
    Overwrite(String),
    /// These two have their first line in view.
    Help(usize),
    Warnings(usize),
}

/// It is shown until the next key.
pub struct Notice {
    pub text: String,
    pub is_bad: bool,
}

pub struct View {
    pub theme: Theme,
    pub feed: Feed,
    pub metric: usize,
    pub graph: Graph,
    pub table: Table,
    pub shows_table: bool,
    pub merged: Option<Merged>,
    /// It covers the graph or the table.
    pub listing: Option<Listing>,
    pub sources: Sources,
    pub search: Option<Search>,
    pub focus: Focus,
    pub notice: Option<Notice>,
    pub warnings: Vec<String>,
    /// Where the graph or the table was last drawn.
    pub body: Rect,
    pub source_lines: Rect,
    pub last_click: Option<(u16, u16, Instant)>,
    /// The graph in the other orientation, once it has been shown.
    flipped: Option<Graph>,
    /// The feed's version, the metric and the orientation that were searched.
    searched: Option<(u64, usize, Orientation)>,
    save: Save,
}

impl View {
    pub fn new(first: Arc<Profile>, is_live: bool, save: Save, theme: Theme) -> Self {
        let (metric, orientation) = (first.shown_metric, first.orientation);
        let feed = Feed::new(first, is_live);
        Self {
            theme,
            graph: Graph::new(&feed, metric, orientation),
            table: Table::new(&feed.shown),
            feed,
            metric,
            shows_table: false,
            merged: None,
            listing: None,
            sources: Sources::default(),
            search: None,
            focus: Focus::Body,
            notice: None,
            warnings: Vec::new(),
            body: Rect::ZERO,
            source_lines: Rect::ZERO,
            last_click: None,
            flipped: None,
            searched: None,
            save,
        }
    }

    pub fn warn(&mut self, message: &str) {
        if self.warnings.len() == MOST_WARNINGS {
            self.warnings.remove(0);
        }
        self.warnings.push(message.into());
        self.say(message, true);
    }

    pub fn say(&mut self, text: impl Into<String>, is_bad: bool) {
        let text = text.into();
        self.notice = Some(Notice { text, is_bad });
    }

    /// Brings what is in view up to date with the feed, the metric and the search.
    pub fn refresh(&mut self) {
        if let Some(listing) = &mut self.listing {
            return listing.follow(&self.feed, self.metric, &self.sources);
        }
        if let Some(merged) = &mut self.merged {
            merged.other_half.follow(&self.feed, self.metric);
        }
        if self.shows_table {
            self.table.follow(&self.feed, self.metric);
        }
        if !self.shows_table || self.search.is_some() {
            self.graph.follow(&self.feed, self.metric);
        }
        let state = Some((self.feed.version, self.metric, self.orientation()));
        if let Some(search) = &mut self.search
            && self.searched != state
        {
            search.run(&self.graph.flame);
            self.searched = state;
        }
    }

    pub fn orientation(&self) -> Orientation {
        self.graph.flame.orientation()
    }

    pub fn selected_function(&self) -> Option<FrameId> {
        match &self.listing {
            Some(listing) => Some(listing.function),
            None if self.shows_table => self.table.selection().map(|it| it.frame),
            None => self.graph.flame.frame(self.graph.selected),
        }
    }

    /// Each orientation keeps its own zoom and selection.
    pub fn flip(&mut self) {
        self.close_merged();
        let other = match self.orientation() {
            Orientation::Callers => Orientation::Callees,
            Orientation::Callees => Orientation::Callers,
        };
        let graph = self.flipped.take();
        let graph = graph.unwrap_or_else(|| Graph::new(&self.feed, self.metric, other));
        self.flipped = Some(std::mem::replace(&mut self.graph, graph));
        self.shows_table = false;
    }

    pub fn switch_metric(&mut self, step: isize) {
        match self.feed.shown.metrics().len() {
            ..2 => self.say("this profile has only one metric", false),
            count => {
                self.metric = (self.metric as isize + step).rem_euclid(count as isize) as usize
            }
        }
    }

    pub fn set_search(&mut self, search: Search) {
        (self.search, self.searched) = ((!search.text.is_empty()).then_some(search), None);
    }

    pub fn search_again(&mut self) {
        self.searched = None;
    }

    pub fn go_to_match(&mut self, forwards: bool) {
        self.shows_table = false;
        self.refresh();
        let Some(search) = &self.search else {
            return self.say("there is no search: / starts one", false);
        };
        // After its last match, one half of the merged view hands over to the other.
        let rank = search.rank(&self.graph.flame, self.graph.selected);
        let last = if forwards { search.found.len() } else { 1 };
        if self.merged.is_some() && (search.found.is_empty() || rank == Some(last)) {
            self.change_halves();
            if self.search.as_ref().is_some_and(|it| it.found.is_empty()) {
                self.change_halves();
            }
        }
        let Some(search) = &self.search else { return };
        if let Some(id) = search.step(&self.graph.flame, self.graph.selected, forwards) {
            self.graph.reveal(id);
        }
    }

    pub fn suggest_file(&mut self) {
        let numbered = (2..1000).map(|number| format!("kflame-{number}.pb.gz"));
        let mut names = ["kflame.pb.gz".to_owned()].into_iter().chain(numbered);
        self.focus = Focus::Suggestion(names.find(|it| !is_taken(it)).unwrap_or_default());
    }

    pub fn save_if_new(&mut self, name: String) {
        if is_taken(&name) {
            self.focus = Focus::Overwrite(name);
        } else {
            self.save_as(name);
        }
    }

    pub fn save_as(&mut self, name: String) {
        let mut profile = Profile::clone(&self.feed.shown);
        let whole = self.merged.as_ref().map_or(&self.graph, |it| &it.whole);
        (profile.shown_metric, profile.orientation) = (self.metric, whole.flame.orientation());
        match (self.save)(&profile, &path_of(&name)) {
            Ok(()) => {
                self.say(format!("saved {name}"), false);
                self.focus = Focus::Body;
            }
            Err(error) => {
                self.say(error, true);
                self.focus = Focus::Save(name);
            }
        }
    }
}

fn is_taken(name: &str) -> bool {
    path_of(name).symlink_metadata().is_ok()
}

fn path_of(name: &str) -> PathBuf {
    match (name.strip_prefix("~/"), std::env::var_os("HOME")) {
        (Some(rest), Some(home)) => Path::new(&home).join(rest),
        _ => name.into(),
    }
}
