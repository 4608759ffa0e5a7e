//! How long it takes to hook the entry and exit of every function of the TPM driver, and to unhook them.
//!
//! Most of that is waiting for the kernel, so it is measured in seconds and not in instructions.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::gate::{self, Traced};
use super::measurer::{Clock, Measurer};
use super::peer;
use crate::guest::PROGRAMS;
use crate::process::Run;

const DRIVER: &str = "tpm";
const THOUSANDS: &str = "[_a-o]*";

pub fn run(places: &[String], measurer: &Measurer) -> Result<()> {
    let measure = |place: &String| measurer.in_guest(place, Clock::Real, &["measure-attach"]);
    places.iter().try_for_each(measure)
}

/// Runs in the guest, and prints the table.
pub fn measure() -> Result<()> {
    let programs = Path::new(PROGRAMS);
    let traceable = fs::read_to_string("/sys/kernel/tracing/available_filter_functions")?;
    let traceable: Vec<&str> = first_words(&traceable).collect();
    let mut list = Command::new(programs.join("kflame"));
    let listed = list.args(["list", "--driver", DRIVER]).read()?;
    // bpftrace cannot tell namesakes apart, so it is spared them.
    let is_unique = |name: &&str| traceable.iter().filter(|other| *other == name).count() == 1;
    let functions: BTreeSet<&str> = first_words(&listed).filter(is_unique).collect();
    let (fentry, fexit) = peer::fentry_and_fexit();
    let typed = peer::bpftrace()
        .args(["-l", &format!("{fentry}:*")])
        .read()?;
    let typed = typed.lines().filter_map(|probe| probe.rsplit(':').next());
    let typed: BTreeSet<&str> = typed.filter(|name| functions.contains(name)).collect();

    // Both tools' files are in the guest's cache before anything is timed.
    gate::kflame(programs, &["cost", "tpm_transmit"], use_the_tpm)?;
    gate::bpftrace("kprobe:tpm_transmit { @ = count(); }", use_the_tpm)?;

    let release = peer::running_release();
    println!("\nSeconds to hook and unhook the TPM driver on {release}");
    println!("{:<44} {:>7} {:>7} {:>7}", "", "attach", "detach", "both");
    let ours = gate::kflame(programs, &["driver", DRIVER], use_the_tpm)?;
    let stats = &ours.result;
    ensure!(
        stats["counted"].as_u64() > Some(0),
        "kflame saw no call: {stats}"
    );
    let backend = stats["backend"].as_str().unwrap_or_default();
    let ours = print_row(&format!("kflame driver, by {backend}"), &ours);

    // Only for a glob does bpftrace use kprobe-multi.
    let globs = globs(&functions, &traceable);
    let names = |set: &BTreeSet<&str>| set.iter().map(|name| name.to_string()).collect();
    let mut peers = Vec::new();
    for (entry, exit, how, count, targets) in [
        ("kprobe", "kretprobe", "glob", functions.len(), globs),
        (
            "kprobe",
            "kretprobe",
            "name",
            functions.len(),
            names(&functions),
        ),
        (fentry, fexit, "name", typed.len(), names(&typed)),
    ] {
        let name = format!("bpftrace {entry} by {how}, {count} functions");
        match bpftrace([entry, exit], &targets) {
            Ok(traced) => peers.push(print_row(&name, &traced)),
            Err(error) => println!("{name:<44} failed: {error:#}"),
        }
    }
    let peer = peers.into_iter().reduce(f64::min);
    let ratio = ours / peer.context("bpftrace failed with every hook")?;
    println!("\nkflame takes {ratio:.3} of bpftrace's best time\n");
    // Without kprobe-multi, the kernel makes a tool wait at each function.
    match fs::read_to_string("/proc/kallsyms")?.contains(" register_fprobe\n") {
        true => hook_thousands(programs),
        false => Ok(()),
    }
}

fn hook_thousands(programs: &Path) -> Result<()> {
    let args = [
        "callers",
        THOUSANDS,
        "--where",
        "$retval == 12345",
        "-o",
        "stacks.folded",
    ];
    let traced = gate::kflame(programs, &args, || Ok(()))?;
    let count = traced.result["targets"].as_array().map_or(0, Vec::len);
    print_row(
        &format!("kflame, the returns of {count} functions"),
        &traced,
    );
    Ok(())
}

fn first_words(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split_whitespace().next())
}

fn use_the_tpm() -> Result<()> {
    fs::read("/sys/class/tpm/tpm0/pcr-sha256/0").context("cannot read from the TPM")?;
    Ok(())
}

fn bpftrace(hooks: [&str; 2], targets: &BTreeSet<String>) -> Result<Traced<(), String>> {
    // bpftrace 0.17 cannot attach two globs that share an action.
    let (globs, names): (Vec<_>, Vec<_>) = targets.iter().partition(|name| name.ends_with('*'));
    let mut program = peer::past_missing_probes().to_owned();
    for hook in hooks {
        for group in globs.chunks(1).chain(names.chunks(usize::MAX)) {
            let probes: Vec<_> = group.iter().map(|name| format!("{hook}:{name}")).collect();
            program += &format!("{} {{ @{hook} = count(); }}\n", probes.join(","));
        }
    }
    let traced = gate::bpftrace(&program, use_the_tpm)?;
    for hook in hooks {
        let fired = |line: &str| line.starts_with(&format!("@{hook}: ")) && !line.ends_with(" 0");
        ensure!(traced.result.lines().any(fired), "no {hook} fired");
    }
    Ok(traced)
}

/// Returns the seconds for both.
fn print_row<R>(name: &str, traced: &Traced<(), R>) -> f64 {
    let (attach, detach) = (
        traced.attaching.as_secs_f64(),
        traced.detaching.as_secs_f64(),
    );
    let both = attach + detach;
    println!("{name:<44} {attach:>7.1} {detach:>7.1} {both:>7.1}");
    both
}

/// The fewest prefixes that match `wanted` and nothing else in `all`. A name stands for itself where none does.
fn globs(wanted: &BTreeSet<&str>, all: &[&str]) -> BTreeSet<String> {
    let shared = |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let others: Vec<_> = all.iter().filter(|name| !wanted.contains(*name)).collect();
    let glob = |name: &&str| {
        let longest = others.iter().map(|other| shared(name, other)).max();
        match name.get(..longest.unwrap_or(0) + 1) {
            Some(prefix) => format!("{prefix}*"),
            None => name.to_string(),
        }
    };
    wanted.iter().map(glob).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_no_stranger() {
        let wanted = BTreeSet::from(["tpm_a", "tpm2_b", "crb"]);
        let all = ["tpm_a", "tpm2_b", "crb", "crb_other", "tp_stranger"];
        assert_eq!(Vec::from_iter(globs(&wanted, &all)), ["crb", "tpm*"]);
    }
}
