use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use kflame::commands::{
    bpf, branches, callers, cost, diff, doctor, driver, errors, events, generate, leaks, list,
    locks, sample, span, syscalls, view,
};
use kflame::{console, exit};

/// A Linux profiler for kernel and driver developers
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show who reaches a kernel function or tracepoint, and how often
    Callers(Box<callers::Args>),
    /// Show where a driver's time goes, running and asleep
    Driver(Box<driver::Args>),
    /// Measure what each call of a function costs, in time and counters
    Cost(Box<cost::Args>),
    /// Find the function, and the line, in which an error is born
    Errors(Box<errors::Args>),
    /// Time requests from one hook to another, and show who began them
    Span(Box<span::Args>),
    /// Show who allocated the memory that has not been freed
    Leaks(Box<leaks::Args>),
    /// Show who waits for locks, and who made them wait
    Locks(Box<locks::Args>),
    /// Show what the CPUs run, by a timer or a counter
    Sample(Box<sample::Args>),
    /// Print each hit of a function or tracepoint, with typed values
    Events(Box<events::Args>),
    /// Print system calls as strace does, without stopping the process
    Syscalls(Box<syscalls::Args>),
    /// Show what BPF programs cost, and their machine code
    Bpf(bpf::Args),
    /// Record and read branch traces: what ran, branch by branch
    Branches(branches::Args),
    /// Open, merge or convert saved profiles: pprof, perf.data, folded text and other tracers' text
    View(Box<view::Args>),
    /// Show what grew and what shrank between two saved profiles
    Diff(Box<diff::Args>),
    /// List the functions and tracepoints that can be traced here
    List(list::Args),
    /// Check what this kernel allows, and say how to fix what it does not
    Doctor(doctor::Args),
    /// Write the man pages, or the completions for a shell
    #[command(subcommand)]
    Generate(generate::Args),
}

fn main() -> ExitCode {
    if let Some(code) = kflame::run::hold_command() {
        return code;
    }
    console::take_log();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            if !error.use_stderr() {
                return ExitCode::SUCCESS;
            }
            let has_command = std::env::args_os().skip_while(|word| word != "--").count() > 1;
            return exit::Kind::Usage.code(has_command);
        }
    };
    let (result, has_command) = match &cli.command {
        Command::Callers(args) => (callers::run(args), args.run.has_command()),
        Command::Sample(args) => (sample::run(args), args.run.has_command()),
        Command::Driver(args) => (driver::run(args), args.run.has_command()),
        Command::Cost(args) => (cost::run(args), args.has_command()),
        Command::Errors(args) => (errors::run(args), args.run.has_command()),
        Command::Span(args) => (span::run(args), args.run.has_command()),
        Command::Leaks(args) => (leaks::run(args), args.run.has_command()),
        Command::Locks(args) => (locks::run(args), args.run.has_command()),
        Command::Events(args) => (events::run(args), args.run.has_command()),
        Command::Syscalls(args) => (syscalls::run(args), args.run.has_command()),
        Command::Bpf(args) => (bpf::run(args), args.has_command()),
        Command::Branches(args) => (branches::run(args), args.has_command()),
        Command::View(args) => (view::run(args), false),
        Command::Diff(args) => (diff::run(args), false),
        Command::List(args) => (list::run(args), false),
        Command::Doctor(args) => (doctor::run(args), false),
        Command::Generate(args) => (generate::run(args, Cli::command()), false),
    };
    result.unwrap_or_else(|error| {
        console::error(&error);
        exit::Kind::of(&error).code(has_command)
    })
}
