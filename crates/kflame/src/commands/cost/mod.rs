//! `kflame cost`: what one call costs, in time and counters.
//!
//! Each mode takes the flags that its own type has, and refuses the others.

mod compare;
mod drill;
mod table;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, FromArgMatches};

pub enum Args {
    Table(Box<table::Args>),
    Drill(Box<drill::Args>),
    Compare(Box<compare::Args>),
}

impl Args {
    pub fn has_command(&self) -> bool {
        match self {
            Self::Table(args) => args.run.has_command(),
            Self::Drill(args) => args.run.has_command(),
            Self::Compare(args) => args.run.has_command(),
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match args {
        Args::Table(args) => table::run(args),
        Args::Drill(args) => drill::run(args),
        Args::Compare(args) => compare::run(args),
    }
}

fn flags_of<T: clap::Args>() -> Command {
    T::augment_args(Command::new("kflame cost"))
}

fn has(command: &Command, flag: &Arg) -> bool {
    command
        .get_arguments()
        .any(|it| it.get_id() == flag.get_id())
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        let mut all = table::Args::augment_args(command).next_help_heading(None);
        for mode in [flags_of::<drill::Args>(), flags_of::<compare::Args>()] {
            let own: Vec<_> = mode
                .get_arguments()
                .filter(|it| !has(&all, it))
                .cloned()
                .collect();
            all = all.args(own.into_iter().map(|it| it.display_order(None)));
        }
        all
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let conflict =
            |mode, flag: &str| format!("{mode} cannot take {flag}\n  leave one of them out");
        if matches.get_flag("drill") {
            parse(matches, |flag| conflict("--drill", flag)).map(Self::Drill)
        } else if matches.get_flag("compare") {
            let refusal =
                |flag: &str| compare::refusal(flag).unwrap_or_else(|| conflict("--compare", flag));
            parse(matches, refusal).map(Self::Compare)
        } else {
            let refusal = |flag: &str| {
                let mode = match flag {
                    "--round" => "--drill",
                    _ => "--compare",
                };
                format!("{flag} is only for {mode}\n  add {mode}")
            };
            parse(matches, refusal).map(Self::Table)
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

fn parse<T: clap::Args>(
    matches: &ArgMatches,
    refusal: impl Fn(&str) -> String,
) -> Result<Box<T>, clap::Error> {
    let (all, own) = (flags_of::<Args>(), flags_of::<T>());
    let is_given = |flag: &&Arg| {
        matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    match all
        .get_arguments()
        .filter(is_given)
        .find(|it| !has(&own, it))
    {
        Some(flag) => {
            let flag = format!("--{}", flag.get_long().unwrap_or_default());
            Err(flags_of::<T>().error(ErrorKind::ArgumentConflict, refusal(&flag)))
        }
        None => T::from_arg_matches(matches).map(Box::new),
    }
}
