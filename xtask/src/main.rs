//! `cargo xtask`: set-up, guests, tests and benchmarks.

mod arch;
mod cargo;
mod guest;
mod kernel;
mod packages;
mod paths;
mod process;
mod testdriver;
mod vm;

use std::process::ExitCode;

use clap::Parser;

/// Set-up, guests, tests and benchmarks for kflame.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a command, or a shell, as root in a guest with a TPM
    Vm(vm::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Vm(args) => vm::run(args),
    };
    match result {
        Ok(status) => ExitCode::from(status),
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
