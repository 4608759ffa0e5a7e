use std::path::{Path, PathBuf};
use std::time::Duration;

use kflame_profile::Orientation;

use super::units;

/// Where a profile goes, and in what form.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write a .folded or .svg file, or `-` for standard output; repeatable [default: -]
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,

    /// Write this format, whatever the ending
    #[arg(long, value_enum)]
    pub format: Option<Format>,

    /// Grow pictures from the innermost function to its callers, or from the outermost to its callees
    #[arg(long, value_enum)]
    pub orient: Option<Orient>,

    /// The metric that gives frames their width, and folded lines their number
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,

    /// How often output files are redrawn
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::interval)]
    pub interval: Duration,

    /// Write the run's accounting, as one JSON object
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
}

impl Format {
    pub fn by_ending(path: &Path) -> Option<Self> {
        if path == Path::new("-") {
            return Some(Self::Folded);
        }
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "folded" => Some(Self::Folded),
            "svg" => Some(Self::Svg),
            _ => None,
        }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Orient {
    Callers,
    Callees,
}

impl From<Orient> for Orientation {
    fn from(orient: Orient) -> Self {
        match orient {
            Orient::Callers => Self::Callers,
            Orient::Callees => Self::Callees,
        }
    }
}
