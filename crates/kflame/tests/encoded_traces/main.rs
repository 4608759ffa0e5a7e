//! The commands, on real executions that were encoded as Intel PT.

mod kernel;
mod samples;

use std::path::Path;
use std::process::Command;

/// Runs a command on a file, and gives its standard output.
fn kflame(arguments: &str, file: &Path) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kflame"));
    command.args(arguments.split(' ')).arg(file);
    let output = command
        .current_dir(file.parent().unwrap())
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{arguments}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

/// The stacks of folded text, with their numbers.
fn folded(text: &str) -> impl Iterator<Item = (&str, u64)> {
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, number)| (stack, number.parse().unwrap()))
}
