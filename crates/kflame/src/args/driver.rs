use std::path::Path;

use kflame_kernel::{DriverOptions, Target};

/// How a driver's functions are found.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "A driver's functions")]
pub struct DriverArgs {
    /// Add the functions that fit this name or glob; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub include: Vec<Target>,

    /// Leave out the functions that fit this name or glob; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub exclude: Vec<Target>,
}

impl DriverArgs {
    pub fn options(&self, vmlinux: Option<&Path>) -> DriverOptions {
        DriverOptions {
            vmlinux: vmlinux.map(Into::into),
            include: self.include.clone(),
            exclude: self.exclude.clone(),
        }
    }

    /// Whether any of these flags was given.
    pub fn any(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }
}
