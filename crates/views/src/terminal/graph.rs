//! The flame graph in one orientation, and the user's place in it.

use std::cmp::Reverse;

use kflame_profile::{BoxId, Flame, FrameId, Orientation};

use super::feed::Feed;
use super::rows::{Rows, path_to};

/// A box that is brought into view gets at least this many columns, so that it can be read.
const READABLE: u64 = 8;
/// The rows that stay in view on the root's side of a box that is zoomed into.
const CONTEXT: usize = 3;

pub struct Graph {
    pub flame: Flame,
    /// Its root is at the top.
    pub grows_down: bool,
    pub zoom: BoxId,
    pub selected: BoxId,
    /// The first row in view, counted from the root.
    pub scroll: usize,
    /// The zooms to go back to.
    earlier_zooms: Vec<BoxId>,
    /// The feed's version and the metric that `flame` has.
    read: (u64, usize),
    width: u16,
    height: usize,
    rows: Rows,
    must_show_selection: bool,
}

impl Graph {
    pub fn new(feed: &Feed, metric: usize, orientation: Orientation) -> Self {
        let flame = Flame::new(&feed.shown, metric, orientation);
        Self::of(
            flame,
            (feed.version, metric),
            orientation == Orientation::Callers,
        )
    }

    /// One half of the merged view, in which callers are above and callees below.
    pub fn of_function(feed: &Feed, metric: usize, half: Orientation, function: FrameId) -> Self {
        let flame = Flame::of_function(&feed.shown, metric, half, function);
        Self::of(flame, (feed.version, metric), half == Orientation::Callees)
    }

    fn of(flame: Flame, read: (u64, usize), grows_down: bool) -> Self {
        Self {
            grows_down,
            zoom: BoxId::ROOT,
            selected: BoxId::ROOT,
            scroll: 0,
            earlier_zooms: Vec::new(),
            read,
            width: 80,
            height: 1,
            rows: Rows::new(&flame, BoxId::ROOT, 80),
            must_show_selection: false,
            flame,
        }
    }

    pub fn follow(&mut self, feed: &Feed, metric: usize) {
        if self.read != (feed.version, metric) {
            self.read = (feed.version, metric);
            self.flame.update(&feed.shown, metric);
            self.start_layout();
        }
    }

    /// How many rows it would fill, up to `most`.
    pub fn height_at(&mut self, width: u16, most: usize) -> usize {
        self.set_width(width);
        self.rows.reach(&self.flame, most);
        self.rows.rows.len().min(most)
    }

    /// Scrolls as needed, and lays out the rows in view and the one after them.
    pub fn fit(&mut self, width: u16, height: usize) {
        self.set_width(width);
        self.height = height.max(1);
        if std::mem::take(&mut self.must_show_selection) {
            let depth = path_to(&self.flame, self.selected).len() - 1;
            let margin = 2.min((self.height - 1) / 2);
            let least = (depth + margin + 1).saturating_sub(self.height);
            self.scroll = self.scroll.clamp(least, depth.saturating_sub(margin));
        }
        let wanted = self.scroll.saturating_add(self.height + 1);
        self.rows.reach(&self.flame, wanted);
        self.scroll = (self.scroll).min(self.rows.rows.len().saturating_sub(self.height));
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// Away from the root, if positive.
    pub fn scroll_by(&mut self, rows: isize) {
        self.scroll = self.scroll.saturating_add_signed(rows);
    }

    pub fn select(&mut self, id: BoxId) {
        (self.selected, self.must_show_selection) = (id, true);
    }

    pub fn select_parent(&mut self) {
        self.select(self.flame.parent(self.selected).unwrap_or(BoxId::ROOT));
    }

    /// The next on the way to the zoomed box, or else the widest.
    pub fn select_child(&mut self) {
        let depth = path_to(&self.flame, self.selected).len() - 1;
        if depth < self.rows.zoom_depth {
            return self.select(self.rows.rows[depth + 1].boxes[0].id);
        }
        match self.widest_child(self.selected) {
            Some(child) if self.flame.total(child) < self.rows.narrowest() => self.reveal(child),
            child => self.select(child.unwrap_or(self.selected)),
        }
    }

    /// Follows the widest boxes for as long as they are drawn.
    pub fn select_tip(&mut self) {
        let is_in_zoom = path_to(&self.flame, self.selected).contains(&self.zoom);
        let mut tip = if is_in_zoom { self.selected } else { self.zoom };
        while let Some(child) = self.widest_child(tip)
            && self.flame.total(child) >= self.rows.narrowest()
        {
            tip = child;
        }
        self.select(tip);
    }

    /// Along the row. A selection that has become too narrow to draw moves to its parent.
    pub fn select_beside(&mut self, step: isize) {
        let depth = path_to(&self.flame, self.selected).len() - 1;
        self.rows.reach(&self.flame, depth + 1);
        let row = self.rows.rows.get(depth).map_or(&[][..], |row| &row.boxes);
        match row.iter().position(|it| it.id == self.selected) {
            Some(at) => self.select(row[at.saturating_add_signed(step).min(row.len() - 1)].id),
            None => self.select_parent(),
        }
    }

    pub fn box_at(&self, column: u16, row_in_view: usize) -> Option<BoxId> {
        let row = self.rows.rows.get(self.scroll + row_in_view)?;
        let placed = row.boxes.iter().find(|it| it.columns.contains(&column))?;
        Some(placed.id)
    }

    pub fn zoom_to(&mut self, id: BoxId) {
        let path = path_to(&self.flame, id);
        self.earlier_zooms.push(self.zoom);
        self.earlier_zooms.dedup();
        self.earlier_zooms
            .retain(|it| *it != id && path.contains(it));
        self.zoom = id;
        self.start_layout();
        self.scroll = self.rows.zoom_depth.saturating_sub(CONTEXT);
        self.must_show_selection = true;
    }

    pub fn zoom_out(&mut self) {
        self.zoom_to(self.earlier_zooms.last().copied().unwrap_or(BoxId::ROOT));
    }

    /// Selects a box. If it is not in the picture, zooms in no further than it needs.
    pub fn reveal(&mut self, id: BoxId) {
        let (path, total) = (path_to(&self.flame, id), self.flame.total(id));
        let widest = total.saturating_mul(self.width.into()) / READABLE;
        let fits = |&it: &BoxId| self.flame.total(it) <= widest;
        if !(path.contains(&self.zoom) && fits(&self.zoom)) {
            self.zoom_to(path.into_iter().find(fits).unwrap_or(id));
        }
        self.select(id);
    }

    fn widest_child(&self, id: BoxId) -> Option<BoxId> {
        let children = self.flame.all_children(id);
        let widest = children.min_by_key(|&it| (Reverse(self.flame.total(it)), it));
        widest.filter(|&it| self.flame.total(it) > 0)
    }

    fn set_width(&mut self, width: u16) {
        if std::mem::replace(&mut self.width, width) != width {
            self.start_layout();
        }
    }

    fn start_layout(&mut self) {
        self.rows = Rows::new(&self.flame, self.zoom, self.width);
    }
}
