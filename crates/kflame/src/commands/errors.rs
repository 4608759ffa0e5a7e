//! `kflame errors`: where in the kernel an error is born.

use std::process::ExitCode;

use kflame_analysis::{ErrorSearch, Origins};
use kflame_capture::HookOptions;
use kflame_kernel::{Target, errno};
use kflame_profile::{Metric, Profile};

use crate::args::{OutputArgs, RunArgs, ScopeArgs};
use crate::run::{Extras, Recording};
use crate::{exit, inlines};

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help(super::ALSO_WRITE)))]
pub struct Args {
    /// The functions whose failures to follow [default: the system calls and netlink requests of
    /// COMMAND, --pid or --cgroup]
    #[arg(value_name = "TARGET")]
    targets: Vec<Target>,

    /// Follow only these errors, such as EINVAL,ENOMEM
    #[arg(long = "errno", value_name = "NAME,...", value_delimiter = ',', value_parser = errno_number)]
    errnos: Vec<i64>,

    /// Also find the branch within TARGET that decided each failure, and its line
    #[arg(long, requires = "targets")]
    line: bool,

    /// Print one JSON object for each distinct failure
    #[arg(long)]
    json: bool,

    /// Attach even if that would take minutes
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn errno_number(text: &str) -> Result<i64, String> {
    let number = text.parse().ok().filter(|it| (1..=errno::MAX).contains(it));
    let named = || errno::number(&text.to_ascii_uppercase());
    number
        .or_else(named)
        .ok_or_else(|| "no errno has that name; give one such as EINVAL, or its number".into())
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut scope = args.scope.scope();
    if args.targets.is_empty() && scope.pid.is_none() && scope.cgroup.is_none() {
        if !args.run.has_command() {
            let message = "whose errors are to be followed?\n  give `-- COMMAND`, --pid or --cgroup, or name a function";
            return Err(exit::Kind::Usage.error(message));
        }
        scope.only_command = true;
    }
    let hooks = HookOptions {
        scope,
        force: args.force,
        ..HookOptions::default()
    };
    let mut profile = Profile::new(vec![Metric::count("errors")]);
    profile.title = match args.targets.is_empty() {
        true => "Errors of system calls".into(),
        false => super::title("Errors of", &args.targets, &hooks),
    };
    let extras = Extras {
        table: true,
        only_text: args.json,
        ..Extras::default()
    };
    let recording = Recording::prepare(profile, &args.output, &args.run, args.scope.pid, extras)?;

    let everything = "*".parse()?;
    let kernel = super::sites::kernel_for(&[everything])?;
    let targets = super::sites::resolve(&kernel, &args.targets, &hooks)?;
    let debug_files = args
        .line
        .then(|| inlines::of_running(&kernel, args.output.vmlinux.as_deref()));
    let search = ErrorSearch {
        hooks,
        targets,
        errnos: args.errnos.clone(),
        finds_lines: args.line,
        debug_files: debug_files.transpose()?,
        json: args.json,
    };
    recording.record(
        |progress| Origins::start(&kernel, search, progress),
        Origins::findings,
        Vec::new,
    )
}
