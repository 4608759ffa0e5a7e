//! A run from attaching to detaching. [`Lifetime`] decides when it ends and looks after COMMAND;
//! [`Recording`] adds a profile and its outputs, and [`Streaming`] lines on standard output.
//! [`Showing`] has the outputs and views of a profile that was read from files.

mod child;
mod descendants;
mod holder;
mod job;
mod lifetime;
mod memory;
mod progress;
mod recording;
mod report;
mod showing;
mod signals;
mod streaming;
mod views;

pub use crate::output::Extras;
pub use child::Program;
pub use descendants::Descendants;
pub use holder::hold_command;
pub use job::run_job;
pub use lifetime::{Lifetime, Running};
pub use recording::Recording;
pub use showing::Showing;
pub use streaming::{Lines, Streaming};

/// What wakes the main thread.
enum Event {
    /// SIGINT, SIGTERM or SIGHUP. A terminal sends its signals to COMMAND as well.
    Signal { from_terminal: bool },
    /// A child of kflame has exited.
    ChildChanged,
    /// The process of `--pid` has exited, standard output takes no more lines, a job has nothing
    /// more to do, or the terminal view has closed.
    Done,
}
