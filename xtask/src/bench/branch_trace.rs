//! From an Intel PT trace to a flame graph: kflame against `perf script --call-trace`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::perf_data::{ensure_drawn, perf, total};
use super::usage;
use crate::process::Run;
use crate::{cargo, packages, paths};

/// Each program, with what marks it and the sizes of its traces in instructions. perf is timed only
/// on the first size.
const TRACES: [(&str, &str, &[&str]); 2] = [
    ("rounds", "many calls", &["100000000", "500000000"]),
    ("branchy", "many conditional branches", &["238000000"]),
];

pub fn run(kflame: &Path, no_build: bool) -> Result<()> {
    packages::require(&[packages::BUILD, packages::PERF])?;
    if !no_build {
        cargo::build(&["--package", "kflame-pt-encoder", "--example", "repeat"])?;
    }
    TRACES
        .iter()
        .try_for_each(|&(program, mark, sizes)| measure(kflame, program, mark, sizes))
}

fn measure(kflame: &Path, program: &str, mark: &str, sizes: &[&str]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let perf = perf();
    let command = |program: &Path, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&folder);
        command
    };
    let row =
        |name, mut command: Command| usage::print_fastest(name, command.stdout(Stdio::null()));
    let mut encoder = Command::new(paths::target().join("release/examples/repeat"));
    let counts = encoder.arg(program).arg(folder.path()).args(sizes).read()?;

    let cores = thread::available_parallelism()?;
    println!(
        "\none real round of a loop with {mark}, repeated and encoded as Intel PT; {cores} cores"
    );
    let mut ratio = 0.0;
    for (size, instructions) in sizes.iter().zip(counts.lines()) {
        let file = format!("{size}.data");
        let megabytes = fs::metadata(folder.path().join(&file))?.len() / 1_000_000;
        println!("\n{instructions} instructions, {megabytes} MB");
        let view = |out| {
            command(
                kflame,
                &format!("view {file} --metric instructions -o {out}"),
            )
        };
        let counted = total(&view("-").read()?);
        ensure!(
            counted.to_string() == instructions,
            "kflame counts {counted}"
        );
        let ours = row("kflame view", view("kflame.svg"))?;
        ensure_drawn(&folder.path().join("kflame.svg"), "one_round")?;
        if *size == sizes[0] {
            let script = |options| command(&perf, &format!("script -i {file} {options}"));
            let errors = script("--itrace=e").read()?;
            ensure!(errors.is_empty(), "perf cannot decode it: {errors:.300}");
            ratio = row("perf script --call-trace", script("--call-trace"))? / ours;
        }
    }
    println!("\nkflame is {ratio:.1} times as fast\n");
    Ok(())
}
