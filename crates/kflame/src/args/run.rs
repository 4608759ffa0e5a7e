use std::ffi::OsString;
use std::time::Duration;

use super::units;

/// When a run ends.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Length of the run")]
pub struct RunArgs {
    /// Stop after this long (10, 10s, 500ms, 2m)
    #[arg(short, long, value_name = "TIME", value_parser = units::duration)]
    pub duration: Option<Duration>,

    /// Run this once attached, stop when it ends, and exit with its status
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

impl RunArgs {
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }
}
