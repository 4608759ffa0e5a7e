use std::time::Instant;

use kflame_capture::Progress;

use super::signals::Signals;
use crate::console::{self, REDRAW_TIME};

/// Shows how attaching goes, and passes on a signal that cancels it.
pub struct Attaching<'a> {
    signals: &'a Signals,
    drawn: Instant,
}

impl<'a> Attaching<'a> {
    pub fn new(signals: &'a Signals) -> Self {
        Self {
            signals,
            drawn: Instant::now(),
        }
    }
}

impl Progress for Attaching<'_> {
    fn note(&mut self, text: &str) {
        console::note(text);
    }

    fn attaching(&mut self, done: usize, total: usize) {
        if self.drawn.elapsed() >= REDRAW_TIME {
            self.drawn = Instant::now();
            console::status(&[format!("attaching: {done} of {total}")]);
        }
    }

    fn cancelled(&self) -> bool {
        self.signals.received().is_some()
    }
}
