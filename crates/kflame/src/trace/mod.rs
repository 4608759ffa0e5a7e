//! Branch traces, as `view` and `branches` read them.

mod profile;
mod report;
mod source;

use std::time::{Duration, Instant};

pub use self::profile::{Traced, is_trace_metric, read_profile};
pub use self::report::Report;
pub use self::source::{Source, starts_trace};
use crate::console;

const REDRAW_TIME: Duration = Duration::from_millis(100);
const BAR_COLUMNS: usize = 30;

/// Draws the share that it is given, if standard error is a terminal.
pub fn progress_bar() -> impl FnMut(f64) {
    let mut drawn = Instant::now();
    move |done| {
        if drawn.elapsed() >= REDRAW_TIME {
            drawn = Instant::now();
            let done = done.clamp(0.0, 1.0);
            let bar = "#".repeat((done * BAR_COLUMNS as f64) as usize);
            let percent = (done * 100.0) as u32;
            console::status(&[format!("decoding [{bar:-<BAR_COLUMNS$}] {percent}%")]);
        }
    }
}
