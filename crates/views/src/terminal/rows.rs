//! The boxes of a flame graph, in rows and columns.

use std::ops::Range;

use kflame_profile::{BoxId, Flame};

pub struct Placed {
    pub id: BoxId,
    /// Never empty.
    pub columns: Range<u16>,
    /// In the metric's unit, from the left edge.
    start: u64,
}

#[derive(Default)]
pub struct Row {
    /// From left to right.
    pub boxes: Vec<Placed>,
    /// What the boxes that are each narrower than a column take up together.
    pub crowds: Vec<Range<u16>>,
}

/// Row 0 is the root's. Rows are laid out on demand, so the work follows what is looked at.
pub struct Rows {
    pub rows: Vec<Row>,
    /// The row of the zoomed box. Those before it lead there, and are as wide.
    pub zoom_depth: usize,
    width: u16,
    total: u64,
    is_complete: bool,
}

impl Rows {
    pub fn new(flame: &Flame, zoom: BoxId, width: u16) -> Self {
        let width = width.max(1);
        let whole_row = |id| Row {
            boxes: vec![Placed {
                id,
                columns: 0..width,
                start: 0,
            }],
            crowds: Vec::new(),
        };
        let rows: Vec<Row> = path_to(flame, zoom).into_iter().map(whole_row).collect();
        Self {
            zoom_depth: rows.len() - 1,
            rows,
            width,
            total: flame.total(zoom),
            is_complete: flame.total(zoom) == 0,
        }
    }

    /// Lays out `count` rows, if there are as many.
    pub fn reach(&mut self, flame: &Flame, count: usize) {
        while self.rows.len() < count && !self.is_complete {
            let mut row = Row::default();
            for parent in &self.rows[self.rows.len() - 1].boxes {
                self.place_children(flame, parent, &mut row);
            }
            self.is_complete = row.boxes.is_empty();
            if !(row.boxes.is_empty() && row.crowds.is_empty()) {
                self.rows.push(row);
            }
        }
    }

    /// The least total that is drawn as a box.
    pub fn narrowest(&self) -> u64 {
        self.total.div_ceil(self.width.into())
    }

    fn place_children(&self, flame: &Flame, parent: &Placed, row: &mut Row) {
        let mut start = parent.start;
        for id in flame.children(parent.id, self.narrowest()) {
            let end = start.saturating_add(flame.total(id));
            let columns = self.column(start)..self.column(end);
            // Totals that have saturated do not add up.
            if !columns.is_empty() {
                row.boxes.push(Placed { id, columns, start });
            }
            start = end;
        }
        let beyond = flame.total(parent.id) - flame.own(parent.id);
        let crowd = self.column(start)..self.column(parent.start.saturating_add(beyond));
        if !crowd.is_empty() {
            row.crowds.push(crowd);
        }
    }

    fn column(&self, value: u64) -> u16 {
        let (value, total) = (u128::from(value.min(self.total)), u128::from(self.total));
        ((value * u128::from(self.width) + total / 2) / total) as u16
    }
}

/// From the root to the box itself.
pub fn path_to(flame: &Flame, id: BoxId) -> Vec<BoxId> {
    let mut path: Vec<_> = std::iter::successors(Some(id), |&it| flame.parent(it)).collect();
    path.reverse();
    path
}
