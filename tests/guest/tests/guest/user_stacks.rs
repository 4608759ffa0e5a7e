//! `--user`, judged by a program's known call chains and by perf.

use kflame_guest_tests::driver::{DEVICE, Driver};
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::platform::{ARM64, pick};
use kflame_guest_tests::process::{Process, shell};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{guest_only, kernel, timing};
use tempfile::TempDir;

const TARGET: &str = pick("__x64_sys_getpriority", "__arm64_sys_getpriority");
const ENTRY: &str = pick(";entry_SYSCALL_64", ";el0t_64_sync");
const DISPATCHER: &str = pick("do_syscall_64", "invoke_syscall");

/// A folder that holds the workloads.
struct Programs(TempDir);

impl Programs {
    fn install() -> Self {
        let folder = TempDir::new().unwrap();
        let files = [
            built!("moving"),
            built!("fixed"),
            built!("one.so"),
            built!("two.so"),
        ];
        for (name, bytes) in files {
            crate::install(folder.path().join(name), bytes);
        }
        Self(folder)
    }

    fn script(&self, script: &str) -> String {
        format!("set -e; cd {}; {script}", self.0.path().display())
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        shell(&self.script(script)).stdout
    }
}

/// The user frames from `main` inwards. What calls `main` depends on the C library.
fn from_main(stacks: &Stacks) -> Stacks {
    stacks.map(|stack| {
        let user = stack.split(ENTRY).next().unwrap();
        user[user.rfind(";main").map_or(0, |at| at + 1)..].to_owned()
    })
}

fn chain(file: &str) -> String {
    format!("main [{file}];outer [{file}];inner [{file}]")
}

#[test]
fn processes_that_are_long_gone_keep_their_names() {
    guest_only!();
    let programs = Programs::install();
    let backends = kernel::backends().into_iter();
    let variants = backends
        .map(|backend| format!("--backend {backend}"))
        .chain(["--transport rows".into()]);
    let mut watchers = Watcher::start_all(variants.map(|it| format!("{TARGET} --user {it}")));
    Watcher::while_paused(&mut watchers, || {
        // The second library takes the first one's addresses.
        programs.run(
            "./moving chain 10; ./moving exec 20 ./fixed chain 7; \
         ./moving load ./one.so one ./two.so two ./one.so one",
        );
    });
    let expected = [
        (chain("moving"), 30),
        (chain("fixed"), 7),
        ("main [moving];load [moving];one [one.so]".into(), 2),
        ("main [moving];load [moving];two [two.so]".into(), 1),
    ];
    for report in Watcher::stop_all(watchers) {
        let expected = expected.iter().cloned().collect();
        report.assert_same(&from_main(&report.stacks), &expected);
    }
}

#[test]
fn call_sites_equal_perfs() {
    guest_only!();
    let programs = Programs::install();
    let watcher = Watcher::start("tp:syscalls:sys_enter_getpriority --user --offsets");
    let printed = programs.run(
        "perf record -q -B -N --no-bpf-event --synth=no -g --user-callchains \
         -e syscalls:sys_enter_getpriority ./moving branch 3; \
         perf script --no-inline -F ip,sym,symoff",
    );
    let report = watcher.stop();
    let stack = |sample: &str| {
        let frames = sample.lines().filter_map(|it| it.split_whitespace().nth(1));
        let mut frames: Vec<_> = frames.skip_while(|it| !it.starts_with("inner+")).collect();
        frames.truncate(frames.iter().position(|it| it.starts_with("main+"))? + 1);
        frames.reverse();
        Some((frames.join(" [moving];") + " [moving]", 1))
    };
    let expected: Stacks = printed.split("\n\n").filter_map(stack).collect();
    assert_eq!(expected.iter().count(), 8, "{printed}");
    report.assert_same(&from_main(&report.stacks), &expected);
}

#[test]
fn a_file_is_found_in_its_namespace_and_never_mistaken() {
    guest_only!();
    let programs = Programs::install();
    let mut watcher = Watcher::start(&format!("{TARGET} --user"));
    watcher.process.pause();
    programs.run(
        "cp moving swapped; ./swapped chain 1; cat fixed > swapped; \
         cp moving piped; ./piped chain 2; rm piped; mkfifo piped; \
         mkdir box",
    );
    let boxed = programs.script(
        "mount -t tmpfs box box; cd box; cp ../moving boxed; ./boxed chain 3; \
         mkdir lower empty merged; cp boxed lower/layered; \
         mount -t overlay -o lowerdir=lower:empty overlay merged; merged/layered chain 4; \
         echo ready; exec sleep 100",
    );
    let mut keeper = Process::spawn(&["unshare", "-m", "sh", "-c", &boxed]);
    keeper.wait_for_line("stdout", "ready");
    watcher.process.resume();
    let report = watcher.stop();

    let unknown = |file| vec![format!("[unknown] [{file}]"); 3].join(";");
    let expected = [
        (unknown("swapped"), 1),
        (unknown("piped"), 2),
        (chain("boxed"), 3),
        (chain("layered"), 4),
    ];
    let found = from_main(&report.stacks).cut(3);
    report.assert_same(&found, &expected.into_iter().collect());
    report.run.assert_says(&["piped, swapped: deleted"]);
}

#[test]
fn a_file_that_was_out_of_reach_is_found_through_a_later_process() {
    guest_only!();
    let programs = Programs::install();
    let mut watcher = Watcher::start(&format!("{TARGET} --user"));
    watcher.process.pause();
    programs.run("ln moving early; ./early chain 1; rm early");
    watcher.process.resume();
    watcher.wait_for_total(1);
    programs.run("./moving chain 5");
    let report = watcher.stop();
    let expected = [
        (["[unknown] [early]"; 3].join(";"), 1),
        (chain("moving"), 5),
    ];
    let found = from_main(&report.stacks).cut(3);
    report.assert_same(&found, &expected.into_iter().collect());
}

#[test]
fn thousands_of_changing_mappings_hide_no_frame() {
    guest_only!();
    let programs = Programs::install();
    let script = programs.script("./moving crowd 5000");
    let report = kflame::profile(&format!("{TARGET} --user"), &script);
    // There the walk often meets the tree halfway through a change. It must still name nothing wrongly.
    let is_racy = ARM64 && kernel::release().starts_with("6.1.");
    let mut found = from_main(&report.stacks);
    if is_racy {
        found = found.avoiding("[unknown]");
        assert!(found.total() > 2500, "{report}");
    }
    let named = if is_racy { found.total() } else { 5000 };
    report.assert_same(&found, &[(chain("moving"), named)].into_iter().collect());
}

#[test]
fn depth_cuts_each_stack_under_a_label() {
    guest_only!();
    let programs = Programs::install();
    let args = format!("{TARGET} --user --depth 2 --by $comm");
    let report = kflame::profile(&args, &programs.script("./fixed chain 50"));
    // With frame pointers, the compiler makes no tail calls.
    let caller = if kernel::has_frame_pointers() {
        "x64_sys_call"
    } else {
        DISPATCHER
    };
    let stack = format!("$comm=fixed;outer [fixed];inner [fixed];[stack cut];{caller};{TARGET}");
    report.assert_stacks(&[(stack, 50)].into_iter().collect());
}

#[test]
fn work_and_timed_calls_hang_under_the_program_that_asked() {
    guest_only!();
    Driver::load();
    let programs = Programs::install();
    let plain = Watcher::start("kft_leaf --user");
    let args = "driver kflame_test --user --through-work --metric calls";
    let timed = timing::measure(args, || {
        programs.run(&format!("./moving ask {DEVICE} 'work 5'"));
    });
    let (asked, leaves) = (
        "main [moving];ask [moving]",
        timed.stacks.through("kft_leaf"),
    );
    timed.assert_same(
        &from_main(&leaves),
        &[(asked.into(), 5)].into_iter().collect(),
    );
    for (stack, _) in leaves.iter() {
        assert!(
            stack.starts_with("moving;") && stack.contains(";[workqueue];"),
            "{timed}"
        );
    }
    let writes = from_main(&timed.stacks.through("kft_write"));
    assert!(writes.iter().all(|(stack, _)| stack == asked), "{timed}");

    let plain = plain.stop();
    assert_eq!(plain.stacks.total(), 5, "{plain}");
    let mut stacks = plain.stacks.iter();
    assert!(
        stacks.all(|it| it.0.starts_with("ret_from_fork")),
        "{plain}"
    );
}

#[test]
fn more_stacks_than_the_table_holds_are_all_told_apart() {
    guest_only!();
    let programs = Programs::install();
    let args = format!("{TARGET} --user --offsets --depth 17 --ring-size 32M");
    let report = kflame::profile(
        &args,
        &programs.script("./fixed branch 15; ./moving branch 9"),
    );
    let paths = (1 << 15) + (1 << 9);
    assert_eq!(report.summary.counted, paths, "{:?}", report.summary);
    assert_eq!(report.stacks.iter().count() as u64, paths);
}

#[test]
fn samples_in_user_mode_have_stacks_and_instructions() {
    guest_only!();
    let programs = Programs::install();
    let sample = |args: &str, script: &str| {
        let args = format!("sample --user --only-command {args}");
        kflame::report(&args, &programs.script(script))
    };
    let faults = sample("--event page-faults --ips --json", "./moving touch 2000");
    let touches = from_main(&faults.stacks);
    let count = touches
        .iter()
        .find(|it| it.0 == "main [moving];touch [moving]");
    assert!(count.is_some_and(|it| it.1 >= 2000), "{faults}");
    let first = faults.run.stdout.lines().next().unwrap();
    let row: serde_json::Value = serde_json::from_str(first).unwrap();
    assert_eq!([&row["function"], &row["module"]], ["touch", "moving"]);
    assert_eq!(row["samples"], 2000);

    let timer = sample(
        &format!("--under {DISPATCHER} --depth 2"),
        "./moving chain 30000",
    );
    let mut stacks = timer.stacks.iter();
    let start = "outer [moving];inner [moving];[stack cut];";
    assert!(stacks.any(|it| it.0.starts_with(start)), "{timer}");
}
