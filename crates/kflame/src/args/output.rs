use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kflame_profile::{Orientation, Profile};

use super::{address, units};

/// Where a profile goes, and in what form.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write a .svg, .html, .pb.gz (pprof) or .folded file, or `-` for folded text on standard
    /// output; repeatable [default: the terminal view, or else -]
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,

    /// Write this format, whatever the ending
    #[arg(long, value_enum)]
    pub format: Option<Format>,

    /// Show the profile in a browser, at this port or address [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "localhost")]
    #[arg(value_parser = address::parse)]
    pub serve: Option<SocketAddr>,

    /// Take the token of --serve from this file, so that scrapers can be given it [default: a
    /// random one]
    #[arg(long, value_name = "FILE", requires = "serve")]
    pub token_file: Option<PathBuf>,

    /// End a capture, with all its outputs, before it grows by this much (256M, 2G) [default:
    /// for --serve with no -d or COMMAND, 4G or half of the machine's memory if that is less]
    #[arg(long, value_name = "SIZE", value_parser = units::memory)]
    pub max_memory: Option<u64>,

    /// The source tree that the views take a function's text from; repeatable [default: the paths
    /// in the profile, then the current folder]
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub source_tree: Vec<PathBuf>,

    /// Grow pictures from the innermost function to its callers, or from the outermost to its callees
    #[arg(long, value_enum)]
    pub orient: Option<Orient>,

    /// The metric that gives frames their width, and folded lines their number
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,

    /// How often views and output files are redrawn
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::interval)]
    pub interval: Duration,

    /// Write the run's accounting, as one JSON object
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,

    /// The kernel's debug file, for inlined functions, source lines and built-in drivers
    /// [default: the installed one, if any]
    #[arg(long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,

    /// Add inlined functions and source lines from debug files. Without --vmlinux, `auto` leaves
    /// folded text as it is
    #[arg(long, value_name = "WHEN", value_enum, default_value_t = When::Auto)]
    pub inlines: When,

    /// Put source lines into folded text, as `name (file.c:12)`, from whatever debug files there are
    #[arg(long)]
    pub lines: bool,
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    let is_folder = Path::new(text).is_dir();
    is_folder
        .then(|| text.into())
        .ok_or("there is no such folder")
}

impl OutputArgs {
    /// A profile keeps its own orientation unless one is given.
    pub fn orient(&self, profile: &mut Profile) {
        profile.orientation = self.orient.map_or(profile.orientation, Into::into);
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
    Html,
    Pprof,
}

impl Format {
    const ENDINGS: [(&str, Self); 4] = [
        (".svg", Self::Svg),
        (".html", Self::Html),
        (".pb.gz", Self::Pprof),
        (".folded", Self::Folded),
    ];

    pub fn by_ending(path: &Path) -> Option<Self> {
        if path == Path::new("-") {
            return Some(Self::Folded);
        }
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let mut endings = Self::ENDINGS.into_iter();
        endings.find_map(|(ending, format)| name.ends_with(ending).then_some(format))
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    #[default]
    Auto,
    Always,
    Never,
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
