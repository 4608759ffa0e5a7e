//! Saved profiles: telling their kind by their content, and reading them.

mod choice;

use std::fs::File;
use std::io::{self, BufReader, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use kflame_branch::convert::{self, Source, Traced};
use kflame_branch::recording::{data_file, with_saved_symbols};
use kflame_perfdata as perfdata;
use kflame_profile::Profile;
use kflame_profile::text::counted;

pub use self::choice::Choice;
use crate::args::{OutputArgs, When};
use crate::inlines::{Additions, Wish};
use crate::{console, exit};

const ANY_PROFILE: &str = "name a pprof file, a perf.data, folded text or another tracer's text";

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
    /// False for folded text with one count, which can be of anything.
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
            metric: output.metric.clone(),
            timeline: None,
            trace_summary: None,
            inlines,
            keep_offsets: self.offsets,
            additions: Additions {
                wish: Wish::new(output, scripts_read),
                symfs: self.symfs.clone(),
                offsets: self.offsets,
            },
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
    /// Where the timeline of a branch trace is to be written.
    pub timeline: Option<File>,
    /// That of the last branch trace that was read.
    pub trace_summary: Option<serde_json::Value>,
    metric: Option<String>,
    options: perfdata::Options,
    inlines: Option<Wish>,
    keep_offsets: bool,
    additions: Additions,
    stdin_is_used: bool,
    unused_naming_flags: Vec<&'static str>,
    unused_metric_flags: Vec<&'static str>,
}

impl Reader {
    /// `-` is standard input. What is wrong with a file that can still be used is a warning.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<Input> {
        let is_stdin = path == Path::new("-");
        if is_stdin && std::mem::replace(&mut self.stdin_is_used, true) {
            return Err(exit::Kind::Usage.error(
                "standard input can be read only once\n  name a file in place of the second `-`",
            ));
        }
        let (file, name) = open(path, ANY_PROFILE)?;
        let (mut profile, names_its_metrics) = self.by_content(path, file, &name)?;
        let names_its_metrics = names_its_metrics || profile.comparison.is_some();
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
                "the files do not keep what it takes to name their frames anew",
            ),
            (
                self.unused_metric_flags,
                "the text has one count, and no events",
            ),
        ] {
            if !flags.is_empty() {
                console::warn(&format!("ignored {}: {cause}", flags.join(", ")));
            }
        }
    }

    fn by_content(
        &mut self,
        path: &Path,
        mut file: File,
        name: &str,
    ) -> anyhow::Result<(Profile, bool)> {
        let mut start = Vec::new();
        let read = file
            .by_ref()
            .take(perfdata::MAGIC_BYTES as u64)
            .read_to_end(&mut start);
        read.map_err(|error| cannot_read(name, &error, ANY_PROFILE))?;
        let context = || format!("cannot read {name}");
        let (profile, warnings, names_its_metrics) = if perfdata::is_perf_data(&start) {
            let metric = self.metric.as_deref();
            let wants_trace =
                metric.is_some_and(convert::is_trace_metric) || self.timeline.is_some();
            if wants_trace || convert::starts_trace(&file, &mut start).with_context(context)? {
                let source = Source::new(path, file, &start, &self.options)?;
                let traced = convert::read_profile(
                    &source,
                    metric,
                    self.timeline.as_ref(),
                    &mut console::progress_bar(),
                );
                if let Some(traced) = traced.with_context(context)? {
                    return Ok((self.take_trace(traced, name), true));
                }
                (file, start) = (source.rewound()?, Vec::new());
            }
            let options = with_saved_symbols(path, self.options.clone());
            let read = perfdata::read_profile(file, &start, &options).with_context(context)?;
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
            let mut read = kflame_formats::read(bytes).with_context(context)?;
            let used = self.additions.apply(&mut read.profile, name)?;
            self.unused_naming_flags.retain(|it| !used.contains(it));
            if !read.names_its_metrics && read.profile.comparison.is_some() {
                console::note(&format!(
                    "every line of {name} ends in two numbers, so it is read as a comparison; \
                     a tab before the count keeps a number in the name"
                ));
            }
            (read.profile, read.warnings, read.names_its_metrics)
        };
        for warning in warnings {
            console::warn(&format!("{name}: {warning}"));
        }
        Ok((profile, names_its_metrics))
    }

    fn take_trace(&mut self, Traced { profile, report }: Traced, name: &str) -> Profile {
        report.print(name);
        self.trace_summary = Some(report.summary);
        let flags = std::mem::take(&mut self.unused_naming_flags).into_iter();
        for flag in flags.filter(|it| matches!(*it, "--offsets" | "--inlines")) {
            console::warn(&format!(
                "ignored {flag}: the frames of a trace are whole functions"
            ));
        }
        profile
    }
}

/// For a profile that is made of several files.
pub fn warn_of_unmatched_namesakes(profile: &Profile) {
    let names = Vec::from_iter(profile.unmatched_namesakes());
    if let [first, others @ ..] = &names[..] {
        let others = match others.len() as u64 {
            0 => String::new(),
            count => format!("; so it is with {}", counted(count, "other name")),
        };
        console::warn(&format!(
            "only some files have several functions called `{first}`, so `{first}` stays apart \
             from `{first}#1` and the rest, though it may be one of them{others}"
        ));
    }
}

/// Gives the file, and its name for messages. `-` is standard input, and a folder that
/// `perf record --kcore` made stands for its perf.data. `next_step` is for a path that has none.
pub fn open(path: &Path, next_step: &str) -> anyhow::Result<(File, String)> {
    if path != Path::new("-") {
        let name = format!("`{}`", path.display());
        let file = File::open(data_file(path)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if path.is_dir() => io::Error::from_raw_os_error(libc::EISDIR),
            _ => error,
        });
        return Ok((file.map_err(|it| cannot_read(&name, &it, next_step))?, name));
    }
    if io::stdin().is_terminal() {
        let problem = "there is no file to read\n  name one, or pipe a profile in";
        return Err(exit::Kind::Usage.error(problem));
    }
    let file = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?;
    Ok((file.into(), "standard input".into()))
}

fn cannot_read(name: &str, error: &io::Error, next_step: &str) -> anyhow::Error {
    let next_step = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "perf leaves its files to root alone; `sudo chown $USER FILE` hands one over"
        }
        _ => next_step,
    };
    anyhow!(
        "cannot read {name}: {}\n  {next_step}",
        console::cause(error)
    )
}
