//! What function_graph and bpftrace print, read by `view`, against kflame's own run.

use kflame_guest_tests::driver::{Driver, MODULE};
use kflame_guest_tests::kernel::{self, Setting, TRACEFS};
use kflame_guest_tests::process::Process;
use kflame_guest_tests::stacks::{Stacks, symbol};
use kflame_guest_tests::timing::{self, Row};
use kflame_guest_tests::tracers::Tracer;
use kflame_guest_tests::{guest_only, kflame, note};

const FUNCTIONS: [&str; 4] = ["kft_write", "kft_recurse", "kft_sleeper", "kft_leaf"];
const TASKS: usize = 4;
const SLEEPS: usize = 5;
const SLEEP_NS: f64 = 20e6;

/// Several tasks sleep at once, on whichever CPU.
fn work(driver: &Driver) {
    std::thread::scope(|scope| {
        for _ in 0..TASKS {
            scope.spawn(|| driver.run_all(&[&format!("sleep {SLEEPS} 20000"), "recurse 2 3"]));
        }
    });
}

fn view(file: &std::path::Path, flags: &str) -> Stacks {
    let run = kflame::run(&format!("view {} {flags}", file.display()));
    assert!(run.assert_exit(0).stderr.is_empty(), "{run}");
    Stacks::parse(&run.stdout)
}

#[test]
fn a_function_graph_log_equals_cost() {
    guest_only!();
    let (driver, folder) = (Driver::load(), tempfile::tempdir().unwrap());
    let [plain, named, saved] = ["plain", "named", "cost.pb.gz"].map(|it| folder.path().join(it));
    let tracer = Tracer::function_graph(&FUNCTIONS);
    work(&driver);
    let save = |file| std::fs::write(file, kernel::read(&format!("{TRACEFS}/trace"))).unwrap();
    save(&plain);
    let option = |name| Setting::tracefs(&format!("options/funcgraph-{name}"), "1", "0");
    let options = ["proc", "abstime", "tail"].map(option);
    save(&named);
    drop((options, tracer));

    let (functions, saved) = (FUNCTIONS.join(" "), saved.display());
    let args = format!("cost {functions} --json --metric calls -o {saved}");
    let timed = timing::measure(&args, || work(&driver));
    // `cost` also draws the frames that it has not hooked.
    let hooked = timed.stacks.map(|stack| {
        let frames = stack
            .split(';')
            .filter(|it| FUNCTIONS.contains(&symbol(it)));
        Vec::from_iter(frames).join(";")
    });
    assert_eq!(hooked.iter().count(), 7, "{timed}");
    for log in [&plain, &named] {
        timed.assert_same(&view(log, "--metric calls"), &hooked);
        let rows: Vec<Row> = kflame::run(&format!("view {} --json", log.display())).rows();
        assert_eq!(rows.len(), FUNCTIONS.len());
        for row in rows {
            let ours = timed.row(symbol(&row.function), "wall");
            assert_eq!((&row.function, row.calls), (&ours.function, ours.calls));
            if symbol(&row.function) == "kft_sleeper" {
                note(&format!(
                    "{} ns by function_graph, {} by cost",
                    row.total, ours.total
                ));
                assert!(row.total >= (TASKS * SLEEPS) as f64 * SLEEP_NS, "{row:?}");
            }
        }
    }
    view(&plain, "").assert_is(&view(&named, ""), &"the log with funcgraph-proc");
    let diff = kflame::run(&format!("diff {} {saved} --json", plain.display()));
    let sleeper = format!("\"kft_sleeper [{MODULE}]\"");
    assert_eq!(
        diff.assert_exit(0).stdout.matches(&sleeper).count(),
        1,
        "{diff}"
    );
}

#[test]
fn bpftraces_stacks_equal_those_of_callers() {
    guest_only!();
    let driver = Driver::load();
    let workload = || driver.run_all(&["chain 3", "recurse 2 3", "work 4"]);
    let program = r#"kprobe:kft_leaf { @[kstack] = count(); }
                     interval:ms:200 { printf("ready\n"); }"#;
    let mut bpftrace = Process::spawn(&["bpftrace", "-B", "none", "-e", program]);
    bpftrace.wait_for_line("stdout", "ready");
    workload();
    let bpftrace = bpftrace.stop_by(libc::SIGINT);

    let ours = timing::measure("callers kft_leaf", workload);
    assert_eq!(ours.stacks.total(), 9, "{ours}");
    // Merged, bpftrace's frames take their modules from kflame's.
    let folded = ours.run.path(kflame_guest_tests::report::FOLDED);
    let merged = view(&bpftrace.path("stdout"), &folded.to_string_lossy());
    ours.assert_same(&merged, &ours.stacks.times(2));
}
