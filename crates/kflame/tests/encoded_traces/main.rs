//! The commands, on real executions that were encoded as Intel PT.

#[path = "../common/mod.rs"]
mod common;
mod kernel;
mod samples;

use std::path::Path;

/// Runs a command on a file, and gives its standard output.
fn kflame(arguments: &str, file: &Path) -> String {
    let mut command = common::kflame(arguments);
    common::printed(command.arg(file).current_dir(file.parent().unwrap()))
}

/// The stacks of folded text, with their numbers.
fn folded(text: &str) -> impl Iterator<Item = (&str, u64)> {
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, number)| (stack, number.parse().unwrap()))
}
