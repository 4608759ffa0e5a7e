//! Saved profiles: telling their kind by their content, and reading them.

mod choice;

use std::fs::File;
use std::io::{self, BufReader, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use kflame_perfdata as perfdata;
use kflame_profile::Profile;

pub use self::choice::Choice;
use crate::args::{OutputArgs, When};
use crate::inlines::Wish;
use crate::{console, exit};

/// What to take from the files, and how to name the frames of a perf.data.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "perf.data")]
pub struct InputArgs {
    /// Show this event of a recording that has several [default: its first with samples]
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,

    /// Name kernel frames by this copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// Look for the recorded machine's programs, libraries and modules under this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Keep call sites apart, as `name+0x25`
    #[arg(long)]
    offsets: bool,
}

/// A profile, and where it came from.
pub struct Input {
    /// For messages.
    pub name: String,
    pub profile: Profile,
    /// False for folded text, whose counts can be of anything.
    pub names_its_metrics: bool,
}

impl InputArgs {
    /// `scripts_read` says that some output is text for scripts.
    pub fn reader(&self, output: &OutputArgs, scripts_read: bool) -> Reader {
        let inlines = Some(Wish::new(output, scripts_read));
        let inlines = inlines.filter(|it| it.may_apply(self.symfs.as_deref()));
        Reader {
            options: perfdata::Options {
                kallsyms: self.kallsyms.clone(),
                vmlinux: output.vmlinux.clone(),
                symfs: self.symfs.clone(),
                offsets: self.offsets || inlines.is_some(),
            },
            inlines,
            keep_offsets: self.offsets,
            stdin_is_used: false,
            unused_naming_flags: given(&[
                ("--kallsyms", self.kallsyms.is_some()),
                ("--vmlinux", output.vmlinux.is_some()),
                ("--symfs", self.symfs.is_some()),
                ("--offsets", self.offsets),
                ("--inlines", output.inlines == When::Always),
            ]),
            unused_metric_flags: given(&[
                ("--event", self.event.is_some()),
                ("--metric", output.metric.is_some()),
            ]),
        }
    }
}

fn given(flags: &[(&'static str, bool)]) -> Vec<&'static str> {
    flags.iter().filter(|it| it.1).map(|it| it.0).collect()
}

pub struct Reader {
    options: perfdata::Options,
    inlines: Option<Wish>,
    keep_offsets: bool,
    stdin_is_used: bool,
    unused_naming_flags: Vec<&'static str>,
    unused_metric_flags: Vec<&'static str>,
}

impl Reader {
    /// `-` is standard input. What is wrong with a file that can still be used is a warning.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<Input> {
        let is_stdin = path == Path::new("-");
        let name = match is_stdin {
            true => "standard input".into(),
            false => format!("`{}`", path.display()),
        };
        let file = match is_stdin {
            true => self.stdin()?,
            false => File::open(path).map_err(|error| cannot_read(&name, &error))?,
        };
        let (mut profile, names_its_metrics) = self.by_content(file, &name)?;
        if names_its_metrics {
            self.unused_metric_flags.clear();
        }
        if profile.title.is_empty() {
            profile.title = name.trim_matches('`').into();
            if let Some(file_name) = path.file_name().filter(|_| !is_stdin) {
                profile.title = file_name.to_string_lossy().into();
            }
        }
        Ok(Input {
            name,
            profile,
            names_its_metrics,
        })
    }

    /// Warns of the flags that applied to none of the files.
    pub fn finish(self) {
        for (flags, cause) in [
            (
                self.unused_naming_flags,
                "only the frames of a perf.data can be named anew",
            ),
            (
                self.unused_metric_flags,
                "folded text has one count, and no events",
            ),
        ] {
            if !flags.is_empty() {
                console::warn(&format!("ignored {}: {cause}", flags.join(", ")));
            }
        }
    }

    fn stdin(&mut self) -> anyhow::Result<File> {
        let problem = if io::stdin().is_terminal() {
            "there is no file to read\n  name one, or pipe a profile in"
        } else if std::mem::replace(&mut self.stdin_is_used, true) {
            "standard input can be read only once\n  name a file in place of the second `-`"
        } else {
            return Ok(std::os::fd::AsFd::as_fd(&io::stdin())
                .try_clone_to_owned()?
                .into());
        };
        Err(exit::Kind::Usage.error(problem))
    }

    fn by_content(&mut self, mut file: File, name: &str) -> anyhow::Result<(Profile, bool)> {
        let mut start = Vec::new();
        let read = file
            .by_ref()
            .take(perfdata::MAGIC_BYTES as u64)
            .read_to_end(&mut start);
        read.map_err(|error| cannot_read(name, &error))?;
        let context = || format!("cannot read {name}");
        let (profile, warnings, names_its_metrics) = if perfdata::is_perf_data(&start) {
            let read = perfdata::read_profile(file, &start, &self.options).with_context(context)?;
            self.unused_naming_flags.clear();
            let symfs = self.options.symfs.as_deref();
            let profile = match &self.inlines {
                Some(it) => {
                    it.expand_recorded(&read.profile, read.kernel, symfs, self.keep_offsets)?
                }
                None => read.profile,
            };
            (profile, read.warnings, true)
        } else {
            let bytes = BufReader::new(Cursor::new(start).chain(file));
            let read = kflame_formats::read(bytes).with_context(context)?;
            (read.profile, read.warnings, read.names_its_metrics)
        };
        for warning in warnings {
            console::warn(&format!("{name}: {warning}"));
        }
        Ok((profile, names_its_metrics))
    }
}

fn cannot_read(name: &str, error: &io::Error) -> anyhow::Error {
    let next_step = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "perf leaves its files to root alone; `sudo chown $USER FILE` hands one over"
        }
        _ => "name a pprof file, folded text or a perf.data",
    };
    anyhow!(
        "cannot read {name}: {}\n  {next_step}",
        console::cause(error)
    )
}
