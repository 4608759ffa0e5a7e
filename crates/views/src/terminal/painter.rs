//! The bytes that turn the last picture into the next.

use std::io;

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use regex_lite::{Captures, Regex};

use super::theme::Palette;

pub struct Painter {
    shown: Buffer,
    /// With 16 colours: finds them as crossterm writes them, in the form for 256.
    long_colour: Option<Regex>,
}

impl Painter {
    pub fn new(palette: Palette) -> Self {
        let pattern = r"\x1b\[(?:[34]9;|[34]8;5;\d+;)?(?:[34]9|[34]8;5;\d+)m";
        Self {
            shown: Buffer::default(),
            long_colour: (palette == Palette::Sixteen).then(|| Regex::new(pattern).unwrap()),
        }
    }

    /// The next picture is drawn whole.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// Nothing at all, if nothing has changed.
    pub fn paint(&mut self, picture: Buffer) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.shown.area != picture.area {
            bytes.extend(b"\x1b[2J");
            self.shown = Buffer::empty(picture.area);
        }
        let changes = self.shown.diff(&picture);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        self.shown = picture;
        Ok(match &self.long_colour {
            Some(colour) => (colour.replace_all(&String::from_utf8_lossy(&bytes), shorten))
                .into_owned()
                .into(),
            None => bytes,
        })
    }
}

fn shorten(sequence: &Captures) -> String {
    let numbers = sequence[0].split(['[', ';', 'm']);
    let mut numbers = numbers.filter_map(|it| it.parse::<u8>().ok());
    let mut codes = Vec::new();
    while let Some(first) = numbers.next() {
        let code = match first {
            38 | 48 => match numbers.nth(1).unwrap_or(0) {
                colour @ ..8 => first - 8 + colour,
                bright => first + 52 + bright % 8,
            },
            _ => first,
        };
        codes.push(code.to_string());
    }
    format!("\x1b[{}m", codes.join(";"))
}
