//! Which state of a growing profile is shown: pausing, resetting and the rate of hits.

use std::sync::Arc;
use std::time::Duration;

use kflame_profile::Profile;

/// The rate is taken over at least this long, so that it can be read at any `--interval`.
const RATE_WINDOW: Duration = Duration::from_millis(900);

pub struct Feed {
    pub is_live: bool,
    pub is_paused: bool,
    pub shown: Arc<Profile>,
    /// Changes whenever `shown` is replaced.
    pub version: u64,
    /// Hits in a second. It goes on during a pause.
    pub rate: Option<f64>,
    latest: Arc<Profile>,
    at_reset: Option<Arc<Profile>>,
    window_start: (Duration, u64),
}

impl Feed {
    pub fn new(first: Arc<Profile>, is_live: bool) -> Self {
        Self {
            is_live,
            is_paused: false,
            shown: first.clone(),
            version: 0,
            rate: None,
            at_reset: None,
            window_start: (first.duration, first.accounting.hits),
            latest: first,
        }
    }

    pub fn publish(&mut self, profile: Arc<Profile>) {
        let (now, hits) = (profile.duration, profile.accounting.hits);
        let window = now.saturating_sub(self.window_start.0);
        if window >= RATE_WINDOW || (self.rate.is_none() && !window.is_zero()) {
            self.rate =
                Some(hits.saturating_sub(self.window_start.1) as f64 / window.as_secs_f64());
            self.window_start = (now, hits);
        }
        self.latest = profile;
        if !self.is_paused {
            self.catch_up();
        }
    }

    pub fn toggle_pause(&mut self) {
        self.is_paused = !self.is_paused;
        if !self.is_paused {
            self.catch_up();
        }
    }

    /// From now on, only what is new is shown.
    pub fn reset(&mut self) {
        (self.at_reset, self.is_paused) = (Some(self.latest.clone()), false);
        self.catch_up();
    }

    pub fn undo_reset(&mut self) {
        (self.at_reset, self.is_paused) = (None, false);
        self.catch_up();
    }

    pub fn is_reset(&self) -> bool {
        self.at_reset.is_some()
    }

    fn catch_up(&mut self) {
        self.shown = match &self.at_reset {
            Some(earlier) => Arc::new(self.latest.since(earlier)),
            None => self.latest.clone(),
        };
        self.version += 1;
    }
}
