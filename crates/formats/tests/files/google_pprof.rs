//! Google's pprof and Go's runtime, as the other reader and the other writer.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kflame_profile::{NO_STACK, Profile, Unit};

use crate::saved::every_feature;
use crate::{contents, folded_of, open, pprof_of};

/// Where Debian keeps the source of Go packages.
const GOPATH: &str = "/usr/share/gocode";
const PACKAGE: &str = "github.com/google/pprof";

/// The folder with the built `pprof`, in which the tests keep their files too.
static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let has_go = Command::new("go").arg("version").output().is_ok();
    if !has_go || !Path::new(GOPATH).join("src").join(PACKAGE).exists() {
        let reason = "needs golang-go and golang-github-google-pprof-dev";
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{reason}");
        eprintln!("skipped: {reason}");
        return None;
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("google-pprof");
    fs::create_dir_all(&folder).unwrap();
    go(&folder, &["build", "-o", "pprof", PACKAGE]);
    Some(folder)
});

/// Gives standard output, and then standard error.
fn run(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(output.status.success(), "{command:?}: {}", texts[1]);
    texts
}

fn go(folder: &Path, args: &[&str]) {
    let mut go = Command::new("go");
    go.envs([
        ("GO111MODULE", "off"),
        ("GOPATH", GOPATH),
        ("CGO_ENABLED", "0"),
    ]);
    run(go
        .env("GOCACHE", folder.join("cache"))
        .current_dir(folder)
        .args(args));
}

fn pprof(folder: &Path, args: &[&str]) -> [String; 2] {
    run(Command::new(folder.join("pprof"))
        .current_dir(folder)
        .args(args))
}

/// The total by `pprof -top`, and the value of each function that has one of its own.
fn their_top(
    folder: &Path,
    file: &str,
    profile: &Profile,
    metric: usize,
) -> (u64, BTreeMap<String, u64>) {
    let unit = match profile.metrics()[metric].unit {
        Unit::Nanoseconds => "-unit=ns",
        Unit::Bytes => "-unit=B",
        _ => "-unit=count",
    };
    let index = format!("-sample_index={metric}");
    let [report, _] = pprof(folder, &["-top", "-nodefraction=0", unit, &index, file]);
    let number = |word: &str| {
        word.trim_end_matches(char::is_alphabetic)
            .parse::<u64>()
            .unwrap()
    };
    let (head, table) = report.split_once(" cum%\n").expect(&report);
    let (before_total, _) = head.rsplit_once(" total").expect(&report);
    let mut functions = BTreeMap::new();
    for row in table.lines() {
        let (own, name) = (row.split_whitespace().next(), row.rsplit_once("%  "));
        let (Some(own), Some((_, name))) = (own, name) else {
            continue;
        };
        let name = name
            .trim_end_matches(" (inline)")
            .trim_end_matches(" (partial-inline)");
        functions.insert(name.to_owned(), number(own));
    }
    functions.retain(|_, own| *own > 0);
    (number(before_total.rsplit(' ').next().unwrap()), functions)
}

fn our_top(profile: &Profile, metric: usize, with_modules: bool) -> (u64, BTreeMap<String, u64>) {
    let (frames, mut functions) = (profile.portable_frames(), BTreeMap::new());
    for (node, value) in profile.stacks(metric) {
        let frame = profile
            .parent_and_frame(node)
            .map(|(_, id)| &frames[id.index()]);
        let name = match frame.map(|it| (&it.name, &it.module)) {
            Some((name, Some(module))) if with_modules => format!("{name} [{module}]"),
            Some((name, _)) => name.lines().next().unwrap().into(),
            None => NO_STACK.into(),
        };
        *functions.entry(name).or_default() += value;
    }
    (profile.total(metric), functions)
}

#[test]
fn pprof_reads_the_irregular_files_too() {
    let Some(folder) = &*FOLDER else { return };
    for bytes in crate::foreign::irregular_files() {
        fs::write(folder.join("irregular.pb"), &bytes).unwrap();
        let profile = open(bytes).profile;
        assert_eq!(
            their_top(folder, "irregular.pb", &profile, 0),
            our_top(&profile, 0, false)
        );
    }
}

#[test]
fn pprof_finds_the_same_totals_and_functions() {
    let Some(folder) = &*FOLDER else { return };
    let profile = every_feature();
    fs::write(folder.join("ours.pb.gz"), pprof_of(&profile)).unwrap();
    // Metric 5 is beyond pprof's signed numbers.
    for metric in [0, 1, 2, 3, 4, 6, 7] {
        let theirs = their_top(folder, "ours.pb.gz", &profile, metric);
        assert_eq!(theirs, our_top(&profile, metric, true));
    }

    let [report, complaints] = pprof(folder, &["-top", "-lines", "ours.pb.gz"]);
    assert_eq!(complaints, "");
    for wanted in [
        "Type: time\n",
        "Not exact: 10 lost",
        "tpm_transmit [tpm] tpm.c:120\n",
        "tpm_msleep [tpm] tpm.h (inline)\n",
    ] {
        assert!(report.contains(wanted), "{wanted} is not in {report}");
    }
    assert!(!report.contains("#kflame"), "{report}");
}

#[test]
fn a_file_that_pprof_rewrote_or_merged_is_read() {
    let Some(folder) = &*FOLDER else { return };
    let mut profile = open("a;f+0x1 [m];g (inlined) [m] 3\na;f+0x2 [m] 4\n[no stack] 1\n").profile;
    for (file, lost) in [("first.pb.gz", 2), ("second.pb.gz", 5)] {
        profile.accounting.lost = lost;
        fs::write(folder.join(file), pprof_of(&profile)).unwrap();
    }
    let through_pprof = |files: &[&str]| {
        pprof(
            folder,
            &[&["-proto", "-output=again.pb.gz"], files].concat(),
        );
        open(fs::read(folder.join("again.pb.gz")).unwrap()).profile
    };
    assert_eq!(
        contents(&through_pprof(&["second.pb.gz"])),
        contents(&profile)
    );
    let merged = through_pprof(&["first.pb.gz", "second.pb.gz"]);
    assert_eq!((merged.total(0), merged.accounting.lost), (16, 7));
}

#[test]
fn gos_own_profiles_are_read() {
    let Some(folder) = &*FOLDER else { return };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/profiled.go");
    go(folder, &["run", source]);
    let [cpu, mut heap] = ["cpu.pb.gz", "heap.pb.gz"].map(|file| {
        let opened = open(fs::read(folder.join(file)).unwrap());
        assert_eq!(opened.warnings, [""; 0]);
        for metric in 0..opened.profile.metrics().len() {
            let theirs = their_top(folder, file, &opened.profile, metric);
            assert_eq!(theirs, our_top(&opened.profile, metric, false));
        }
        opened.profile
    });
    assert_eq!(cpu.metrics()[cpu.shown_metric].unit, Unit::Nanoseconds);
    assert_eq!(heap.metrics()[heap.shown_metric].name, "inuse_space");
    heap.shown_metric = 1;
    let line = "main.allocate [profiled];main.block (inlined) [profiled] 409600\n";
    assert!(folded_of(&heap).contains(line), "{}", folded_of(&heap));
}
