//! The merged view of one function: all its callers above it, and all its callees below.

use std::mem::{replace, swap};

use kflame_profile::{BoxId, FrameId, Orientation};
use ratatui::layout::Rect;

use super::graph::Graph;
use super::view::View;

/// While it is open, the view's own graph is the half that has the selection.
pub struct Merged {
    pub other_half: Graph,
    /// What to go back to: the graph of everything, and whether the table was in its place.
    pub whole: Graph,
    was_table: bool,
    /// The function's row on the screen, which both halves have.
    middle: u16,
}

impl View {
    pub fn open_merged(&mut self, function: FrameId) {
        let half = |it| Graph::of_function(&self.feed, self.metric, it, function);
        let (callees, callers) = (half(Orientation::Callees), half(Orientation::Callers));
        self.close_merged();
        self.merged = Some(Merged {
            other_half: callers,
            whole: replace(&mut self.graph, callees),
            was_table: replace(&mut self.shows_table, false),
            middle: 0,
        });
        self.search_again();
    }

    pub fn close_merged(&mut self) {
        if let Some(merged) = self.merged.take() {
            (self.graph, self.shows_table) = (merged.whole, merged.was_table);
            self.search_again();
        }
    }

    /// Moves the selection to the function, in the other half.
    pub fn change_halves(&mut self) {
        if let Some(merged) = &mut self.merged {
            self.graph.select(BoxId::ROOT);
            swap(&mut self.graph, &mut merged.other_half);
            self.refresh();
        }
    }

    /// The halves share the height evenly, unless one has rows to spare that the other needs.
    pub fn fit_graphs(&mut self) {
        let (width, height) = (self.body.width, usize::from(self.body.height));
        let Some(merged) = &mut self.merged else {
            return self.graph.fit(width, height);
        };
        let (upper, lower) = match self.graph.grows_down {
            true => (&mut merged.other_half, &mut self.graph),
            false => (&mut self.graph, &mut merged.other_half),
        };
        let room = height.saturating_sub(1);
        let [above, below] = [&mut *upper, &mut *lower].map(|it| it.height_at(width, room + 1) - 1);
        let above = (room / 2).clamp(above.min(room - below), above.max(room - below));
        upper.fit(width, above + 1);
        lower.fit(width, room - above + 1);
        merged.middle = self.body.top() + above as u16;
    }

    /// Where the view's graph, or the other half, is drawn.
    pub fn area_of(&self, graph: &Graph) -> Rect {
        let (y, end) = match &self.merged {
            None => return self.body,
            Some(merged) if graph.grows_down => (merged.middle, self.body.bottom()),
            Some(merged) => (self.body.top(), merged.middle + 1),
        };
        Rect::new(0, y, self.body.width, end.saturating_sub(y)).intersection(self.body)
    }
}
