//! The files and streams that a run writes.

mod atomic_file;
mod destination;
mod folder;
mod render;
mod staged;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use kflame_analysis::Findings;
use kflame_profile::{Accounting, Metric, Profile};
use kflame_views::web;

use self::destination::Destination;
use self::render::Style;
pub use self::staged::Staged;
use crate::args::{Format, OutputArgs};
use crate::{console, exit};

/// The further outputs of a run, which are written once, when it ends.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// A table takes the place of folded text on standard output.
    pub table: bool,
    /// The table is what was asked for, so no terminal view opens.
    pub only_text: bool,
    /// The capture counts no hits, so there is no status line and no closing one.
    pub without_hits: bool,
    pub timeline: Option<&'a Path>,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Profile(Format),
    Summary,
    Table,
    Timeline,
}

struct Output {
    path: PathBuf,
    content: Content,
    destination: Destination,
    /// The profile's revision and accounting when it was last written here.
    written: Option<(u64, Accounting)>,
    warned: bool,
}

pub struct Outputs {
    outputs: Vec<Output>,
    style: Style,
}

impl Output {
    fn check(path: &Path, content: Content) -> anyhow::Result<Self> {
        let destination = check(path)?;
        let is_on_screen = matches!(destination, Destination::Stdout) && io::stdout().is_terminal();
        if is_on_screen && content == Content::Profile(Format::Pprof) {
            return Err(exit::Kind::Usage.error(
                "pprof is binary, and standard output is a terminal\n  write it with -o FILE.pb.gz",
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            content,
            destination,
            written: None,
            warned: false,
        })
    }
}

impl Outputs {
    /// Makes sure that every output can be written, and changes none of them. With no `-o`, the
    /// profile goes to standard output, unless that is taken or it `is_shown` elsewhere.
    pub fn check(args: &OutputArgs, extras: Extras, is_shown: bool) -> anyhow::Result<Self> {
        let mut wanted = Vec::new();
        let is_stdout = |path: &Path| matches!(Destination::check(path), Ok(Destination::Stdout));
        let mut others = args.summary.as_deref().into_iter().chain(extras.timeline);
        let has_other = args.output.is_empty() && others.any(is_stdout);
        if has_other && args.format.is_some() {
            return Err(exit::Kind::Usage.error(
                "--format has no output to apply to, since standard output is taken\n  add -o FILE",
            ));
        }
        let is_taken = extras.table || has_other;
        let stdout = (args.output.is_empty() && !is_taken && !is_shown).then_some(Path::new("-"));
        for path in args.output.iter().map(PathBuf::as_path).chain(stdout) {
            wanted.push((path, Content::Profile(format_of(path, args.format)?)));
        }
        wanted.extend(args.summary.as_deref().map(|path| (path, Content::Summary)));
        wanted.extend(extras.timeline.map(|path| (path, Content::Timeline)));
        wanted.extend(extras.table.then_some((Path::new("-"), Content::Table)));

        let mut outputs: Vec<Output> = Vec::new();
        for (path, content) in wanted {
            let output = Output::check(path, content)?;
            if outputs
                .iter()
                .any(|other| other.destination.is_same_file(&output.destination))
            {
                let path = path.display();
                return Err(exit::Kind::Usage.error(format!(
                    "`{path}` is named as an output twice\n  give each output a file of its own"
                )));
            }
            outputs.push(output);
        }
        // A pipe can block, so files are saved before any is written to.
        outputs.sort_by_key(|output| !output.destination.is_file());
        Ok(Self {
            outputs,
            style: Style {
                history: None,
                lines: args.lines,
            },
        })
    }

    /// If any output is a page, gives the history that its time strip will show.
    pub fn keep_history(&mut self) -> Option<web::Run> {
        let is_page = |output: &Output| output.content == Content::Profile(Format::Html);
        self.style.history = self.outputs.iter().any(is_page).then(web::Run::default);
        self.style.history.clone()
    }

    pub fn hold_profile(&self) -> bool {
        self.outputs
            .iter()
            .any(|it| matches!(it.content, Content::Profile(_)))
    }

    pub fn hold_folded_text(&self) -> bool {
        let is_folded = |it: &Output| it.content == Content::Profile(Format::Folded);
        self.outputs.iter().any(is_folded)
    }

    /// Only pprof keeps the sites of frames.
    pub fn hold_pprof(&self) -> bool {
        let has = |it: &Output| it.content == Content::Profile(Format::Pprof);
        self.outputs.iter().any(has)
    }

    /// For a profile that was only on the screen: adds a new file in this folder, and gives its
    /// name. Where there can be none, it adds standard output.
    pub fn add_autosave(&mut self) -> Option<PathBuf> {
        let seconds = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let mut names = (seconds..).map(|number| PathBuf::from(format!("kflame-{number}.pb.gz")));
        let path = names.find(|path| path.symlink_metadata().is_err())?;
        let file = Output::check(&path, Content::Profile(Format::Pprof));
        let saved = file.is_ok().then_some(path);
        let text = |_| Output::check(Path::new("-"), Content::Profile(Format::Folded));
        self.outputs.splice(..0, file.or_else(text));
        saved
    }

    pub fn use_stdout(&self) -> bool {
        let mut destinations = self.outputs.iter().map(|output| &output.destination);
        destinations.any(|destination| matches!(destination, Destination::Stdout))
    }

    /// Replaces the regular files that are out of date. One that fails is tried again next time.
    pub fn redraw(&mut self, profile: &Profile) {
        let state = Some((profile.revision(), profile.accounting.clone()));
        for output in &mut self.outputs {
            let Destination::File(file) = &output.destination else {
                continue;
            };
            if output.written == state || output.content == Content::Timeline {
                continue;
            }
            match render(profile, &Findings::default(), output.content, &self.style)
                .and_then(|bytes| file.replace(&bytes))
            {
                Ok(()) => output.written.clone_from(&state),
                Err(_) if output.warned => {}
                Err(error) => {
                    output.warned = true;
                    let problem = cannot_write(&output.path, &error);
                    console::warn(&format!(
                        "{problem}\n  still counting, and trying again at each interval"
                    ));
                }
            }
        }
    }

    /// Writes every output for the last time, and tells whether all of them worked.
    pub fn finish(self, profile: &Profile, findings: &Findings) -> bool {
        let stdout_tried = self.use_stdout();
        let is_profile = |content| matches!(content, Content::Profile(_));
        let mut profile_unsaved = self.hold_profile();
        let (mut all_written, mut stdout_taken) = (true, false);
        for output in self.outputs {
            if output.content == Content::Table && stdout_taken {
                console::say(&findings.table);
                continue;
            }
            stdout_taken |= matches!(output.destination, Destination::Stdout)
                && output.content != Content::Summary;
            let bytes = render(profile, findings, output.content, &self.style);
            let written = match (output.content, &findings.timeline_file) {
                (Content::Timeline, Some(file)) => output.destination.copy_last(file),
                _ => bytes.and_then(|bytes| output.destination.write_last(&bytes)),
            };
            match written {
                Ok(()) => profile_unsaved &= !is_profile(output.content),
                Err(error) => {
                    all_written = false;
                    console::error(&anyhow!(cannot_write(&output.path, &error)));
                    if output.content == Content::Table {
                        console::say(&findings.table);
                    }
                }
            }
        }
        if profile_unsaved && let Ok(text) = render::profile(profile, Format::Folded, &self.style) {
            rescue(&text, stdout_tried);
        }
        all_written
    }
}

/// `--summary`, for a command that makes no profile.
pub struct SummaryFile {
    path: PathBuf,
    destination: Destination,
}

impl SummaryFile {
    pub fn check(path: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(Self {
            path: path.to_owned(),
            destination: check(path)?,
        }))
    }

    pub fn write(
        self,
        accounting: &Accounting,
        duration: Duration,
        findings: &Findings,
    ) -> anyhow::Result<()> {
        let written = render::summary(accounting, duration, findings)
            .and_then(|it| self.destination.write_last(&it));
        written.map_err(|error| anyhow!(cannot_write(&self.path, &error)))
    }
}

/// Saves what a view shows, in the format of the file's ending.
pub fn save(profile: &Profile, path: &Path) -> anyhow::Result<()> {
    let format = Format::by_ending(path);
    let format = format.ok_or_else(|| anyhow!("end the name in .pb.gz, .html, .svg or .folded"))?;
    let written = Destination::check(path).and_then(|destination| match destination {
        Destination::File(_) => {
            destination.write_last(&render::profile(profile, format, &Style::default())?)
        }
        _ => Err(io::Error::other("it is no regular file")),
    });
    written.map_err(|error| anyhow!(cannot_write(path, &error)))
}

/// Writes a result to standard output. A closed pipe is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    let written = Destination::Stdout.write_last(text.as_bytes());
    written.map_err(|error| cannot_print(&error))
}

pub fn cannot_print(error: &io::Error) -> anyhow::Error {
    anyhow!(cannot_write(Path::new("-"), error))
}

/// Puts a profile that no output took wherever it can still go.
fn rescue(folded_text: &[u8], stdout_taken: bool) {
    if !stdout_taken {
        console::note(
            "so that it is not lost, the profile follows on standard output as folded text",
        );
        if Destination::Stdout.write_last(folded_text).is_ok() {
            return;
        }
    }
    console::note("so that it is not lost, the profile follows here as folded text");
    let _ = io::stderr().write_all(folded_text);
}

fn render(
    profile: &Profile,
    findings: &Findings,
    content: Content,
    style: &Style,
) -> io::Result<Vec<u8>> {
    match content {
        Content::Profile(format) => render::profile(profile, format, style),
        Content::Summary => render::summary(&profile.accounting, profile.duration, findings),
        Content::Table => Ok(findings.table.clone().into()),
        Content::Timeline => Ok(findings.timeline.clone()),
    }
}

fn check(path: &Path) -> anyhow::Result<Destination> {
    Destination::check(path).map_err(|error| {
        let problem = cannot_write(path, &error);
        anyhow!("{problem}\n  nothing was done; choose another place for it")
    })
}

fn format_of(path: &Path, forced: Option<Format>) -> anyhow::Result<Format> {
    forced.or_else(|| Format::by_ending(path)).ok_or_else(|| {
        exit::Kind::Usage.error(format!(
            "cannot tell the format of `{}` from its ending\n  \
             end the name in .svg, .html, .pb.gz or .folded, or give --format",
            path.display()
        ))
    })
}

pub fn metric_index(metrics: &[Metric], wanted: Option<&str>) -> anyhow::Result<usize> {
    let Some(wanted) = wanted else { return Ok(0) };
    let names: Vec<&str> = metrics.iter().map(|metric| &*metric.name).collect();
    names
        .iter()
        .position(|&name| name == wanted)
        .ok_or_else(|| {
            let names = names.join(", ");
            exit::Kind::Usage.error(format!(
                "this command has no metric `{wanted}`\n  it has: {names}"
            ))
        })
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    let cause = console::cause(error);
    if path == Path::new("-") {
        format!("cannot write to standard output: {cause}")
    } else {
        format!("cannot write `{}`: {cause}", path.display())
    }
}
