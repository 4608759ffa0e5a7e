//! The picture: a header, the graph, the table or the source, and a footer.

mod boxes;
mod details;
mod footer;
mod header;
mod listing;
mod page;
mod table;
mod text;

use kflame_profile::{Change, FrameId, Owner, Rgb};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

pub use self::table::column_at;
use super::view::View;

impl View {
    pub fn draw(&mut self, buffer: &mut Buffer) {
        self.refresh();
        let area = buffer.area;
        if area.is_empty() {
            return;
        }
        let mut above = header::lines(self, area.width.into());
        above.truncate(area.height.into());
        let mut below = details::lines(self, area.width.into());
        below.push(footer::keys_or_prompt(self, area.width.into()));
        // In a low window the details make way for the graph.
        let room = usize::from(area.height) - above.len();
        below.drain(..below.len().saturating_sub(room.div_ceil(3)));

        let (top, height) = (above.len() as u16, (room - below.len()) as u16);
        self.body = Rect::new(0, top, area.width, height);
        let rows = (0..).zip(&above).chain((self.body.bottom()..).zip(&below));
        for (y, line) in rows {
            buffer.set_line(0, y, line, area.width);
        }
        if self.listing.is_some() {
            self.source_lines = listing::draw(self, buffer);
        } else if self.shows_table {
            self.table.fit(usize::from(height).saturating_sub(1));
            table::draw(self, buffer);
        } else {
            self.fit_graphs();
            boxes::draw(self, buffer);
        }
        footer::draw_notice(self, buffer);
        page::draw(self, buffer);
    }

    /// The look of a frame, by its change in a comparison and otherwise by whose code it is.
    fn look(&self, frame: Option<FrameId>, change: Option<Change>) -> (Style, Rgb) {
        if let Some(change) = change {
            return (self.theme.change(change), change.colour());
        }
        let profile = &self.feed.shown;
        let (owner, name) = match frame.map(|it| profile.frame(it)) {
            Some(frame) => (profile.owner(frame), &*frame.name),
            None => (Owner::Nobody, ""),
        };
        (self.theme.owner(owner, name), owner.colour(name))
    }
}
