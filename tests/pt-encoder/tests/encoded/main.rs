//! Real executions, encoded as Intel PT: kflame and perf must both find what truly ran.

mod chains;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io, thread};

use kflame_branch::flow::Gap;
use kflame_pt_encoder::programs::{NO_TAIL_CALLS, ROUNDS, stepped};
use kflame_pt_encoder::{Decoded, Encoded, Execution, Layout, Overflow, Settings, encode};

const PROGRAMS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../crates/branch/tests/programs"
);
const STATIC: &str = "-static-pie";

struct Run {
    steps: PathBuf,
    instructions: u64,
    execution: Execution,
}

/// The files stay, for looking into a failure.
static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("encoded");
    fs::create_dir_all(&folder).unwrap();
    let run = |source: &Path, flags: &[&str], name: &Path| {
        let (steps, instructions) = stepped(source, flags, &folder.join(name)).unwrap();
        Run {
            execution: Execution::read(&steps).unwrap(),
            steps,
            instructions,
        }
    };
    let thunks = ["-mindirect-branch=thunk", "-fcf-protection=none"];
    let thunks = [&thunks[..], &NO_TAIL_CALLS].concat();
    thread::scope(|scope| {
        let mut runs =
            vec![scope.spawn(|| run(Path::new(ROUNDS), &thunks, Path::new("retpolines")))];
        for (file, linking) in [
            ("threads.c", STATIC),
            ("signals.c", STATIC),
            ("recursion.c", STATIC),
            ("tail_calls.c", STATIC),
            ("longjmp.c", STATIC),
            ("exceptions.cc", STATIC),
            ("lazy_binding.c", "-Wl,-z,lazy"),
        ] {
            runs.push(scope.spawn(move || {
                let source = Path::new(PROGRAMS).join(file);
                let name = source.file_stem().unwrap().as_ref();
                run(&source, &["-O2", "-fPIE", linking], name)
            }));
        }
        runs.into_iter().map(|it| it.join().unwrap()).collect()
    })
});

fn has_perf() -> bool {
    let version = std::process::Command::new("perf").arg("version").output();
    let has_perf = version.is_ok_and(|it| it.status.success());
    if !has_perf {
        assert!(std::env::var_os("CI").is_none(), "perf does not run");
        let _ = io::Write::write_all(
            &mut io::stderr(),
            b"not compared with perf, which does not run\n",
        );
    }
    has_perf
}

fn check(name: &str, layout: &Layout, runs: &[Run]) -> Vec<Encoded> {
    let (mut all, mut failures, has_perf) = (Vec::new(), Vec::new(), has_perf());
    for run in runs {
        let path = run.steps.with_extension(name);
        let encoded = encode(&run.execution, layout, &path).unwrap();
        let mut compare = |who: &str, decoded: anyhow::Result<Decoded>| {
            let difference = match decoded {
                Ok(decoded) => decoded.difference_from(&encoded.truth),
                Err(error) => Some(error.to_string()),
            };
            failures.extend(difference.map(|it| format!("{who} on {path:?}: {it}")));
        };
        if has_perf {
            compare("perf", Decoded::by_perf(&path));
        }
        compare("kflame", Decoded::by_kflame(&path));
        if layout.overflow.is_none() {
            let spans = encoded.truth.spans.values().flatten();
            assert_eq!(spans.flatten().count() as u64, run.instructions, "{path:?}");
        }
        if layout.overflow.is_none() && failures.is_empty() {
            let (ours, theirs) = (chains::of(&path), chains::of(&run.steps));
            assert!(theirs.keys().any(|it| it.1.contains(";main;")), "{path:?}");
            let odd = ours.iter().zip(&theirs).find(|it| it.0 != it.1);
            assert!(ours == theirs, "{path:?} has other chains: {odd:?}");
        }
        all.push(encoded);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    all
}

fn per_cpu() -> Layout {
    Layout {
        cpus: Some(3),
        longest_slice: 1500,
        buffer_bytes: 256,
        settings: Settings {
            bytes_between_psbs: 500,
            ..Settings::default()
        },
        ..Layout::default()
    }
}

#[test]
fn a_buffer_for_each_thread() {
    check("threads", &Layout::default(), &RUNS[..6]);
}

#[test]
fn returns_that_are_not_compressed() {
    let mut layout = per_cpu();
    layout.settings.compress_returns = false;
    check("uncompressed", &layout, &RUNS[..2]);
}

#[test]
fn tasks_that_move_between_the_buffers_of_cpus() {
    let all = check("cpus", &per_cpu(), &RUNS);
    assert!(all.iter().all(|it| it.migrations > 3));
    assert!(all.iter().any(|it| it.truth.spans.len() > 1));
}

#[test]
fn an_overflow_is_one_gap_in_one_task() {
    let overflow = Some(Overflow {
        after: 3000,
        steps: 300,
    });
    let layout = Layout {
        overflow,
        ..per_cpu()
    };
    let all = check("overflow", &layout, &RUNS[..3]);
    assert!(all.iter().all(|it| it.truth.gaps == [Gap::Overflow]));
}
