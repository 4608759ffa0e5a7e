//! `cargo xtask`: set-up, guests, tests and benchmarks.

mod apt;
mod arch;
mod bench;
mod cargo;
mod cross;
mod demo;
mod dist;
mod guest;
mod kernel;
mod logged;
mod packages;
mod page;
mod paths;
mod perfetto;
mod process;
mod soak;
mod suite;
mod test;
mod testdriver;
mod trixie;
mod vm;

use std::process::ExitCode;

use clap::Parser;

/// Set-up, guests, tests and benchmarks for kflame.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a command, or a shell, as root in a guest with a TPM
    Vm(vm::Args),
    /// Profile the TPM driver in a guest, and leave tpm.svg
    Demo(demo::Args),
    /// Run the lints, the unit tests and the guest tests
    Test(test::Args),
    /// Run kflame for minutes in a guest, through heavy load and mishaps
    Soak(soak::Args),
    /// Measure kflame beside its peers
    Bench(bench::Args),
    /// Build static binaries and Debian packages, and try them in guests
    Dist(dist::Args),
    /// The part of `bench hit-cost` that runs in a guest or in namespaces
    #[command(hide = true)]
    MeasureHitCost(bench::hit_cost::MeasureArgs),
    /// The part of `bench syscalls` that runs in a guest
    #[command(hide = true)]
    MeasureSyscalls,
    /// The part of `bench start` that runs in a guest or in namespaces
    #[command(hide = true)]
    MeasureStart(bench::start::MeasureArgs),
    /// The part of `bench attach` that runs in a guest
    #[command(hide = true)]
    MeasureAttach,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Vm(args) => vm::run(args),
        Task::Demo(args) => demo::run(args).map(|()| 0),
        Task::Dist(args) => dist::run(args).map(|()| 0),
        Task::Test(args) => test::run(args).map(|()| 0),
        Task::Soak(args) => soak::run(args).map(|()| 0),
        Task::Bench(args) => bench::run(args).map(|()| 0),
        Task::MeasureAttach => bench::attach::measure().map(|()| 0),
        Task::MeasureStart(args) => bench::start::measure(args).map(|()| 0),
        Task::MeasureSyscalls => bench::syscalls::measure().map(|()| 0),
        Task::MeasureHitCost(args) => bench::hit_cost::measure(args).map(|()| 0),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_commands_parse() {
        let mut pages = paths::entries(&paths::checkout().join("docs")).unwrap();
        pages.extend(["README.md", "CONTRIBUTING.md"].map(|it| paths::checkout().join(it)));
        let text: String = pages.iter().flat_map(std::fs::read_to_string).collect();
        let commands = text.lines().filter_map(|it| it.strip_prefix("cargo xtask"));
        let parse = |line: &str| {
            let words = line.split_whitespace().take_while(|&it| it != "#");
            let parsed = Task::try_parse_from(["xtask"].into_iter().chain(words));
            assert!(parsed.is_ok(), "cargo xtask{line}");
        };
        assert!(commands.map(parse).count() > 5);
    }
}
