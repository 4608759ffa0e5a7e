//! What each key and click does.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use kflame_profile::BoxId;
use ratatui::layout::Position;

use super::draw;
use super::input::Input::{self, *};
use super::listing::Listing;
use super::search::Search;
use super::view::{Focus, View};

const DOUBLE_CLICK: Duration = Duration::from_millis(500);
const WHEEL_ROWS: isize = 3;
const SHIFT_COLUMNS: usize = 8;

impl View {
    /// Breaks if the user quits.
    pub fn handle(&mut self, input: Input, now: Instant) -> ControlFlow<()> {
        self.notice = None;
        self.refresh();
        match (std::mem::replace(&mut self.focus, Focus::Body), input) {
            (Focus::Body, Char('q')) => return ControlFlow::Break(()),
            (Focus::Body, Click(column, row)) => self.click(column, row, now),
            (Focus::Body, _) => self.command(with_vi_keys(input)),

            (Focus::Search(_), Escape) => self.search = None,
            (Focus::Search(_), Enter) => {}
            (Focus::Search(mut text), _) => {
                edit(&mut text, input);
                self.set_search(Search::new(&text));
                self.focus = Focus::Search(text);
            }

            (Focus::Save(_) | Focus::Suggestion(_), Escape) => {}
            (Focus::Save(name) | Focus::Suggestion(name), Enter) if !name.is_empty() => {
                self.save_if_new(name);
            }
            (Focus::Suggestion(_), Char(c)) => self.focus = Focus::Save(c.into()),
            (Focus::Save(mut name) | Focus::Suggestion(mut name), _) => {
                edit(&mut name, input);
                self.focus = Focus::Save(name);
            }
            (Focus::Overwrite(name), Char('y' | 'Y')) => self.save_as(name),
            (Focus::Overwrite(_), _) => self.say("not saved", false),

            (Focus::Help(first), _) => self.read_on(Focus::Help, first, input),
            (Focus::Warnings(first), _) => self.read_on(Focus::Warnings, first, input),
        }
        ControlFlow::Continue(())
    }

    fn command(&mut self, input: Input) {
        match input {
            Char('?') => self.focus = Focus::Help(0),
            Char('w') if self.warnings.is_empty() => self.say("there are no warnings", false),
            Char('w') => self.focus = Focus::Warnings(0),
            Char('a') if self.listing.is_some() => self.listing = None,
            Char(key @ ('a' | 'b')) => self.look_at_function(key == 'a'),
            Char('n' | 'N') if self.listing.is_some() => self.in_source(input),
            Char('/' | 'f' | 't') | Tab if self.listing.is_some() => {
                self.listing = None;
                self.command(input);
            }
            Char('/') => (self.focus, self.search) = (Focus::Search(String::new()), None),
            Char('n') => self.go_to_match(true),
            Char('N') => self.go_to_match(false),
            Char('f') => self.flip(),
            Char('m') => self.switch_metric(1),
            Char('M') => self.switch_metric(-1),
            Char('t') | Tab if self.merged.is_some() => {
                self.close_merged();
                self.shows_table = true;
            }
            Char('t') | Tab => self.shows_table = !self.shows_table,
            Char('s') => self.suggest_file(),
            Char('p' | ' ' | 'r' | 'R') if !self.feed.is_live => {
                self.say("only a running capture can be paused or reset", false);
            }
            Char('p' | ' ') => self.feed.toggle_pause(),
            Char('r') => {
                self.feed.reset();
                self.say(
                    "showing what comes from now on; R shows the whole run",
                    false,
                );
            }
            Char('R') => self.feed.undo_reset(),
            _ if self.listing.is_some() => self.in_source(input),
            _ if self.shows_table => self.in_table(input),
            _ => self.in_graph(input),
        }
    }

    fn look_at_function(&mut self, in_source: bool) {
        let Some(function) = self.selected_function() else {
            return self.say("select a function first", false);
        };
        if in_source {
            self.listing = Some(Listing::new(function));
            return;
        }
        let was_in_source = self.listing.take().is_some();
        if self.merged.is_none() || self.graph.selected != BoxId::ROOT {
            self.open_merged(function);
        } else if !was_in_source {
            self.close_merged();
        }
    }

    fn in_source(&mut self, input: Input) {
        let down = self.rows_down(input);
        let Some(listing) = &mut self.listing else {
            return;
        };
        match input {
            Char('n') => listing.step(1),
            Char('N') => listing.step(-1),
            Left => listing.shift = listing.shift.saturating_sub(SHIFT_COLUMNS),
            Right => listing.shift += SHIFT_COLUMNS,
            Home => listing.select(0),
            End => listing.select(usize::MAX),
            Escape | Backspace | RightClick => self.listing = None,
            _ => listing.select(listing.selected.saturating_add_signed(down)),
        }
    }

    fn in_graph(&mut self, input: Input) {
        let mut outwards = match self.graph.grows_down {
            true => self.rows_down(input),
            false => -self.rows_down(input),
        };
        let is_at_function = self.merged.is_some() && self.graph.selected == BoxId::ROOT;
        if is_at_function
            && outwards < 0
            && (self.graph.scroll == 0 || input != WheelUp && input != WheelDown)
        {
            self.change_halves();
            outwards = -outwards;
        }
        let may_leave = self.merged.is_some() && self.graph.zoom == BoxId::ROOT;
        let graph = &mut self.graph;
        match input {
            Left => graph.select_beside(-1),
            Right => graph.select_beside(1),
            WheelUp | WheelDown => graph.scroll_by(outwards),
            Enter => graph.zoom_to(graph.selected),
            Escape if graph.zoom == BoxId::ROOT && self.search.is_some() => self.search = None,
            Escape | Backspace | RightClick if may_leave => self.close_merged(),
            Escape if graph.zoom == BoxId::ROOT => {}
            Escape | Backspace | RightClick => graph.zoom_out(),
            Home => {
                graph.select(BoxId::ROOT);
                graph.zoom_to(BoxId::ROOT);
            }
            End => graph.select_tip(),
            _ if outwards > 0 => (0..outwards).for_each(|_| graph.select_child()),
            _ => (outwards..0).for_each(|_| graph.select_parent()),
        }
    }

    fn in_table(&mut self, input: Input) {
        match input {
            Left => self.table.sort_by_neighbour(-1),
            Right => self.table.sort_by_neighbour(1),
            Home => self.table.select(0),
            End => self.table.select(usize::MAX),
            Escape | Backspace | RightClick => self.shows_table = false,
            Enter => {
                if let Some(function) = self.table.selection() {
                    self.set_search(Search::function(&function.label));
                    self.graph.select(BoxId::ROOT);
                    self.go_to_match(true);
                }
            }
            _ if self.rows_down(input) != 0 => self.table.select_by(self.rows_down(input)),
            _ => {}
        }
    }

    fn click(&mut self, column: u16, row: u16, now: Instant) {
        let is_double = self.last_click.take().is_some_and(|(x, y, then)| {
            (x, y) == (column, row) && now.duration_since(then) < DOUBLE_CLICK
        });
        if !self.body.contains(Position::new(column, row)) {
            return;
        }
        let from_top = usize::from(row - self.body.top());
        if let Some(listing) = &mut self.listing {
            if let Some(index) = row.checked_sub(self.source_lines.top()) {
                listing.select(listing.scroll + usize::from(index));
            }
            return;
        } else if self.shows_table {
            match from_top.checked_sub(1) {
                None => return self.table.sort_by(draw::column_at(column, self.body.width)),
                Some(index) => self.table.select(self.table.scroll + index),
            }
        } else {
            if !self
                .area_of(&self.graph)
                .contains(Position::new(column, row))
            {
                self.change_halves();
            }
            let area = self.area_of(&self.graph);
            let from_root = usize::from(match self.graph.grows_down {
                true => row.saturating_sub(area.top()),
                false => area.bottom().saturating_sub(row + 1),
            });
            // Scrolling now would move the box away from under a second click.
            match self.graph.box_at(column, from_root) {
                Some(id) => self.graph.selected = id,
                None => return,
            }
        }
        if is_double {
            self.command(Enter);
        } else {
            self.last_click = Some((column, row, now));
        }
    }

    /// Scrolls the help or the warnings. Any other key closes them.
    fn read_on(&mut self, page: fn(usize) -> Focus, first: usize, input: Input) {
        let step = self.rows_down(with_vi_keys(input));
        if step != 0 {
            self.focus = page(first.saturating_add_signed(step));
        }
    }

    fn rows_down(&self, input: Input) -> isize {
        let page = self.body.height.max(2) as isize - 1;
        match input {
            Up => -1,
            Down => 1,
            WheelUp => -WHEEL_ROWS,
            WheelDown => WHEEL_ROWS,
            PageUp => -page,
            PageDown => page,
            _ => 0,
        }
    }
}

fn with_vi_keys(input: Input) -> Input {
    match input {
        Char('h') => Left,
        Char('j') => Down,
        Char('k') => Up,
        Char('l') => Right,
        Char('g') => Home,
        Char('G') => End,
        Control('b') => PageUp,
        Control('f') => PageDown,
        other => other,
    }
}

fn edit(text: &mut String, input: Input) {
    match input {
        Char(c) => text.push(c),
        Backspace => drop(text.pop()),
        Control('u') => text.clear(),
        Control('w') => {
            let start = text.trim_end_matches(|c: char| !c.is_alphanumeric());
            text.truncate(start.trim_end_matches(char::is_alphanumeric).len());
        }
        _ => {}
    }
}
