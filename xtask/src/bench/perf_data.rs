//! From perf.data to a flame graph: kflame against `perf script` piped to inferno.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::usage;
use crate::process::Run;
use crate::{cargo, packages, paths};

const SAMPLES: u64 = 200_000;
const SAMPLES_A_SECOND: u64 = 20_000;

pub fn run(kflame: &Path, no_build: bool) -> Result<()> {
    packages::require(&[packages::BUILD, packages::PERF])?;
    if !no_build {
        cargo::build(&["--package", "kflame-perfdata", "--example", "inferno"])?;
    }
    let folder = tempfile::tempdir()?;
    let inferno = paths::target().join("release/examples/inferno");
    let perf = perf();
    let shell = |script: &str| {
        let mut shell = Command::new("bash");
        shell
            .args(["-o", "pipefail", "-c", script])
            .current_dir(&folder);
        shell.envs([("KFLAME", kflame), ("INFERNO", &inferno), ("PERF", &perf)]);
        shell
    };
    fs::write(folder.path().join("load.c"), include_str!("perf_data.c"))?;
    shell("cc -O1 -fno-inline -fno-omit-frame-pointer load.c -o load").run()?;

    let record = |samples: u64| {
        let (period, seconds) = (1_000_000_000 / SAMPLES_A_SECOND, samples / SAMPLES_A_SECOND);
        let flags = format!("-g -e cpu-clock -c {period} --no-buildid-cache --no-bpf-event");
        shell(&format!(
            r#""$PERF" record {flags} -o perf.data ./load {seconds}"#
        ))
        .read()?;
        let folded = shell(r#""$KFLAME" view perf.data -o -"#).read()?;
        let bytes = fs::metadata(folder.path().join("perf.data"))?.len();
        let (samples, stacks) = (total(&folded), folded.lines().count());
        println!(
            "\n{samples} samples, {stacks} stacks, {} MB",
            bytes / 1_000_000
        );
        anyhow::Ok(samples)
    };
    let row = |name: &str, script: &str| usage::print_fastest(name, &mut shell(script));
    let view = r#"exec "$KFLAME" view perf.data -o kflame.svg"#;
    let script = r#""$PERF" script -i perf.data"#;

    let samples = record(SAMPLES)?;
    let enough = samples >= SAMPLES * 9 / 10;
    ensure!(
        enough,
        "too few samples: is kernel.perf_event_max_sample_rate below 20,000?"
    );
    let counted = shell(&format!("{script} -G -F tid | wc -l")).read()?;
    ensure!(
        counted.trim() == samples.to_string(),
        "perf counts {counted}"
    );
    let ours = row("kflame view", view)?;
    row("perf script alone", &format!("{script} >/dev/null"))?;
    let inferno = r#""$INFERNO" collapse | "$INFERNO" flamegraph >inferno.svg"#;
    let theirs = row("perf script | inferno", &format!("{script} | {inferno}"))?;
    for picture in ["kflame.svg", "inferno.svg"] {
        ensure_drawn(&folder.path().join(picture), "add_up")?;
    }
    record(3 * SAMPLES)?;
    row("kflame view", view)?;

    let ratio = theirs / ours;
    println!("\nkflame is {ratio:.1} times as fast\n");
    Ok(())
}

pub fn perf() -> PathBuf {
    packages::ubuntu_kernel_tools().map_or("perf".into(), |it| it.join("perf"))
}

pub fn total(folded: &str) -> u64 {
    let count = |line: &str| line.rsplit_once(' ')?.1.parse::<u64>().ok();
    folded.lines().filter_map(count).sum()
}

pub fn ensure_drawn(picture: &Path, function: &str) -> Result<()> {
    let has_names = fs::read_to_string(picture)?.contains(function);
    ensure!(
        has_names,
        "{} lacks the workload's functions",
        picture.display()
    );
    Ok(())
}
