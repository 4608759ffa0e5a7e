//! The colours and the characters that this terminal can show.

use std::borrow::Cow;

use kflame_profile::text::printable;
use kflame_profile::{Change, Owner, Rgb};
use ratatui::style::{Color, Modifier, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Palette {
    True,
    Indexed,
    Sixteen,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    pub palette: Palette,
    pub unicode: bool,
}

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
const REVERSED: Style = Style::new().add_modifier(Modifier::REVERSED);

const BLACK: (Rgb, Color) = ([0, 0, 0], Color::Black);
const WHITE: (Rgb, Color) = ([255, 255, 255], Color::White);

impl Theme {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let term = variable("TERM").unwrap_or_default();
        let depth = variable("COLORTERM").unwrap_or_default();
        let is_one_of = |names: &[&str]| names.iter().any(|name| term.contains(name));
        let palette = if variable("NO_COLOR").is_some() || is_one_of(&["dumb", "-mono"]) {
            Palette::None
        } else if matches!(&*depth, "truecolor" | "24bit") || is_one_of(&["-direct"]) {
            Palette::True
        } else if is_one_of(&["256", "kitty", "alacritty", "foot", "ghostty", "wezterm"]) {
            Palette::Indexed
        } else if term.starts_with("vt") {
            Palette::None
        } else {
            Palette::Sixteen
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable);
        let locale = locale.unwrap_or_default().to_lowercase().replace('-', "");
        Self {
            palette,
            unicode: locale.contains("utf8"),
        }
    }

    pub fn has_colour(self) -> bool {
        self.palette != Palette::None
    }

    /// Console fonts lack many characters, so a terminal with few colours gets the plain one too.
    pub fn glyph(self, fine: &'static str, plain: &'static str) -> &'static str {
        if self.unicode && self.palette != Palette::Sixteen {
            fine
        } else {
            plain
        }
    }

    /// Text from outside, with whatever the terminal would act on or cannot show spelled out.
    pub fn text(self, text: &str) -> Cow<'_, str> {
        let text = printable(text);
        if self.unicode || text.is_ascii() {
            return text;
        }
        let spell = |c: char| match c.is_ascii() {
            true => c.to_string(),
            false => format!("\\u{:04x}", c as u32),
        };
        text.chars().map(spell).collect()
    }

    pub fn owner(self, owner: Owner, name: &str) -> Style {
        let basic = match owner {
            Owner::Driver => Color::Cyan,
            Owner::Kernel => Color::Yellow,
            Owner::Bpf => Color::Magenta,
            Owner::User => Color::Green,
            Owner::Nobody => Color::Gray,
        };
        self.style(BLACK, (owner.colour(name), basic), PLAIN)
    }

    pub fn change(self, change: Change) -> Style {
        let (ink, basic) = match change.strength() {
            0.05.. => (Color::White, Color::Red),
            ..=-0.05 => (Color::White, Color::Blue),
            _ => (Color::Black, Color::Gray),
        };
        self.style((BLACK.0, ink), (change.colour(), basic), PLAIN)
    }

    pub fn selected(self) -> Style {
        let style = match self.palette {
            Palette::Sixteen => Style::new().fg(Color::White).bg(Color::Black),
            _ => self.style(WHITE, ([60, 50, 170], Color::Black), REVERSED),
        };
        style.patch(BOLD)
    }

    pub fn matched(self) -> Style {
        let paper = ([255, 105, 200], Color::Red);
        let underlined = BOLD.add_modifier(Modifier::UNDERLINED);
        self.style((BLACK.0, Color::White), paper, underlined)
    }

    /// A box that is only there as context: outside the zoom, or passed over by a search.
    pub fn faded(self, style: Style, colour: Rgb) -> Style {
        let paper = colour.map(|it| (u16::from(it) * 2 / 7) as u8 + 28);
        match self.palette {
            Palette::True | Palette::Indexed => {
                self.style(([215; 3], Color::Reset), (paper, Color::Reset), PLAIN)
            }
            Palette::Sixteen => Style::new().fg(Color::Black).bg(Color::Gray),
            Palette::None => style,
        }
    }

    pub fn bar(self) -> Style {
        self.style(WHITE, ([48, 52, 64], Color::Blue), REVERSED)
    }

    pub fn badge(self) -> Style {
        self.style(BLACK, ([250, 170, 80], Color::Yellow), REVERSED.patch(BOLD))
    }

    pub fn alarm(self) -> Style {
        (self.style(WHITE, ([200, 30, 30], Color::Red), REVERSED)).patch(BOLD)
    }

    fn style(self, ink: (Rgb, Color), paper: (Rgb, Color), without_colour: Style) -> Style {
        let [ink, paper] = match self.palette {
            Palette::True => [ink, paper].map(|([r, g, b], _)| Color::Rgb(r, g, b)),
            Palette::Indexed => [ink, paper].map(|(rgb, _)| Color::Indexed(nearest(rgb))),
            Palette::Sixteen => [ink.1, paper.1],
            Palette::None => return without_colour,
        };
        Style::new().fg(ink).bg(paper)
    }
}

/// In the cube or the greys of xterm's 256 colours.
fn nearest(rgb: Rgb) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let steps = rgb.map(|it| {
        (0..6)
            .min_by_key(|&step| LEVELS[step].abs_diff(it))
            .unwrap_or(0)
    });
    let mean = rgb.map(u32::from).iter().sum::<u32>() / 3;
    let grey = (mean.saturating_sub(3) / 10).min(23) as u8;
    let error = |other: Rgb| -> u32 {
        let squares = (0..3).map(|i| u32::from(rgb[i].abs_diff(other[i])).pow(2));
        squares.sum()
    };
    if error([8 + 10 * grey; 3]) < error(steps.map(|step| LEVELS[step])) {
        232 + grey
    } else {
        (16 + 36 * steps[0] + 6 * steps[1] + steps[2]) as u8
    }
}
