//! The view on ratatui's test backend, driven by the bytes that a terminal would send.

mod bytes;
mod exploring;
mod function;
mod looks;
mod random;
mod running;

use std::sync::Arc;
use std::time::Instant;

use kflame_profile::{Frame, FrameKind, Metric, Profile};
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::style::Style;

use super::input::Decoder;
use super::theme::{Palette, Theme};
use super::view::View;

const COLOUR: Theme = Theme {
    palette: Palette::True,
    unicode: true,
};
const BARE: Theme = Theme {
    palette: Palette::None,
    unicode: false,
};

const STACKS: &[(&str, u64)] = &[
    ("app;read;transmit;send", 40),
    ("app;read;transmit", 10),
    ("app;write;transmit;send", 25),
    ("irq;filter", 25),
];

fn add(profile: &mut Profile, stacks: &[(&str, u64)]) {
    for &(stack, count) in stacks {
        let frame = |name| match name {
            "app" => Frame {
                kind: FrameKind::User,
                ..Frame::kernel(name)
            },
            "filter" => Frame {
                kind: FrameKind::Bpf,
                ..Frame::kernel(name)
            },
            "send" => Frame {
                module: Some("tpm".into()),
                ..Frame::kernel(name)
            },
            _ => Frame::kernel(name),
        };
        let frames: Vec<_> = stack
            .split(';')
            .map(|it| profile.intern(frame(it)))
            .collect();
        let node = profile.stack(&frames, false);
        profile.add(node, 0, count);
        profile.accounting.hits = profile.total(0);
    }
}

fn profile(stacks: &[(&str, u64)]) -> Profile {
    let mut profile = Profile::new(vec![Metric::count("hits")]);
    profile.title = "demo".into();
    add(&mut profile, stacks);
    profile
}

struct User {
    view: View,
    terminal: ratatui::Terminal<TestBackend>,
}

impl User {
    /// Saving writes the metric, its total and the orientation.
    fn new(profile: &Profile, theme: Theme) -> Self {
        let save: super::Save = Box::new(|profile, path| {
            let (metric, orientation) = (profile.shown_metric, profile.orientation);
            let text = format!("{metric} {} {orientation:?}", profile.total(metric));
            std::fs::write(path, text).map_err(|error| format!("cannot write: {error}"))
        });
        let mut user = Self {
            view: View::new(Arc::new(profile.clone()), true, save, theme),
            terminal: ratatui::Terminal::new(TestBackend::new(80, 24)).unwrap(),
        };
        user.draw();
        user
    }

    fn draw(&mut self) -> &mut Self {
        self.terminal
            .draw(|frame| self.view.draw(frame.buffer_mut()))
            .unwrap();
        self
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        let mut decoder = Decoder::default();
        for input in decoder
            .feed(keys.as_bytes())
            .into_iter()
            .chain(decoder.give_up())
        {
            assert!(self.view.handle(input, Instant::now()).is_continue());
            self.draw();
        }
        self
    }

    fn click_on(&mut self, text: &str, times: usize) -> &mut Self {
        let (x, y) = self.find(text);
        self.press(&format!("\x1b[<0;{};{}M", x + 1, y + 1).repeat(times))
    }

    fn publish(&mut self, profile: &Profile) -> &mut Self {
        self.view.feed.publish(Arc::new(profile.clone()));
        self.draw()
    }

    fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.terminal.backend_mut().resize(width, height);
        self.draw()
    }

    fn buffer(&self) -> &Buffer {
        self.terminal.backend().buffer()
    }

    fn lines(&self) -> Vec<String> {
        let line = |y| {
            let (mut text, mut x) = (String::new(), 0);
            while let Some(cell) = self.buffer().cell((x, y)) {
                text += cell.symbol();
                x += cell.symbol().cell_width().max(1);
            }
            text.trim_end().to_owned()
        };
        (0..self.buffer().area.height).map(line).collect()
    }

    #[track_caller]
    fn find(&self, text: &str) -> (u16, u16) {
        let lines = self.lines();
        let place =
            |(y, line): (u16, &String)| Some((line[..line.find(text)?].chars().count() as u16, y));
        let place = (0..).zip(&lines).find_map(place);
        let Some(place) = place else {
            panic!("no `{text}` in\n{}", lines.join("\n"))
        };
        place
    }

    #[track_caller]
    fn sees(&mut self, text: &str) -> &mut Self {
        self.find(text);
        self
    }

    #[track_caller]
    fn misses(&mut self, text: &str) -> &mut Self {
        let screen = self.lines().join("\n");
        assert!(!screen.contains(text), "`{text}` in\n{screen}");
        self
    }

    #[track_caller]
    fn has_selected(&mut self, label: &str) -> &mut Self {
        let lines = self.lines();
        assert_eq!(lines[lines.len() - 3].trim(), label, "{}", lines.join("\n"));
        self
    }

    fn style_of(&self, text: &str) -> Style {
        self.buffer()[self.find(text)].style()
    }
}
