//! The reader against other people's recordings, against perf itself, and against files that the
//! tests write.

mod damage;
mod fresh;
mod recorded;
mod round_trip;
mod symbols;
mod writer;
mod written;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kflame_perfdata::{Opened, Options, read_bytes};
use kflame_profile::{FrameId, Profile};

type Stacks = BTreeMap<String, u64>;

fn skip(why: &str) {
    assert_ne!(env::var("CI").as_deref(), Ok("true"), "{why}");
    eprintln!("skipped: {why}");
}

fn shared(name: &str) -> Option<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/perf");
    let read = fs::read(path.join(name));
    read.map_err(|error| skip(&format!("{name}: {error}"))).ok()
}

fn open(bytes: &[u8]) -> Opened {
    read_bytes(bytes, &Options::default()).unwrap()
}

fn stacks(profile: &Profile, metric: usize) -> Stacks {
    let labels = profile.labels();
    stacks_named(profile, metric, |frame| labels[frame].to_owned())
}

fn stacks_named(profile: &Profile, metric: usize, name: impl Fn(FrameId) -> String) -> Stacks {
    let (mut frames, mut stacks) = (Vec::new(), Stacks::new());
    for (node, value) in profile.stacks(metric) {
        profile.path(node, &mut frames);
        let stack = Vec::from_iter(frames.iter().copied().map(&name));
        *stacks.entry(stack.join(";")).or_default() += value;
    }
    stacks
}

#[track_caller]
fn assert_stacks(opened: &Opened, expected: &[(&str, u64)]) {
    let expected = expected.iter().map(|&(stack, count)| (stack.into(), count));
    assert_eq!(stacks(&opened.profile, 0), Stacks::from_iter(expected));
}

fn warns(opened: &Opened, words: &str) -> bool {
    opened.warnings.iter().any(|it| it.contains(words))
}

/// Runs the C compiler in `folder`. Spaces separate the arguments.
#[track_caller]
fn cc(folder: &Path, arguments: &str) {
    run(Command::new("cc")
        .args(arguments.split(' '))
        .current_dir(folder));
}

#[track_caller]
fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    output.stdout
}
