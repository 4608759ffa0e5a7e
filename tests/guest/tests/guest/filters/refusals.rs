//! Expressions that do not fit their target, or fit nothing.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::process::Finished;
use kflame_guest_tests::{guest_only, kernel};

#[track_caller]
fn refused(target: &str, filter: &str) -> Finished {
    let run = kflame::run(&format!("callers {target} -d 1 --where '{filter}'"));
    assert!(matches!(run.status.code(), Some(1 | 2)), "{run}");
    assert!(!run.says("attached") && !run.says("verifier"), "{run}");
    run
}

/// The quoted expression, from the column that the caret marks.
#[track_caller]
fn text_at_caret(run: &Finished) -> &str {
    let lines = Vec::from_iter(run.stderr.lines());
    let marked = lines.windows(2).find_map(|pair| {
        let column = pair[1].find('^')?;
        pair[0].get(column..)
    });
    marked.unwrap_or_else(|| panic!("no caret under an expression from {run}"))
}

#[test]
fn a_mistake_gets_a_caret_and_the_nearest_names() {
    guest_only!();
    Driver::load();
    for (target, filter, spot, phrase) in [
        (
            "__netif_receive_skb",
            "skb->dev->ifindx == 1",
            "ifindx",
            "ifindex",
        ),
        ("kft_typed", "round == 1 && smaple->yes", "smaple", "sample"),
        (
            "kft_typed",
            "sample->colour == KFT_GREN",
            "KFT_GREN",
            "KFT_GREEN",
        ),
        ("tp:netif_receive_skb", "1 < lenn", "lenn", "len"),
        ("kft_typed", "round == ) + 1", ")", "expected"),
    ] {
        let run = refused(target, filter);
        assert!(text_at_caret(&run).starts_with(spot), "{run}");
        let mut words = run.stderr.split(|c: char| !c.is_alphanumeric() && c != '_');
        assert!(words.any(|word| word == phrase), "no `{phrase}` from {run}");
    }
}

#[test]
fn limits_are_stated() {
    guest_only!();
    let deep = format!("{}1{}", "(".repeat(500), ")".repeat(500));
    let run = refused("vfs_read", &deep);
    assert!(run.says("nest") || run.says("deep"), "{run}");
    let long = format!("{}1", "count == 1 || ".repeat(7000));
    refused("vfs_read", &long).assert_says(&["bytes", "limit"]);
}

#[test]
fn a_glob_hooks_what_the_filter_fits_and_names_the_rest() {
    guest_only!();
    let driver = Driver::load();
    let watcher = Watcher::start("kft_args_* --where 'number < 0'");
    let hooked = kernel::hooked_functions();
    driver.run("narrow 3");
    driver.run("many 4");
    driver.run("pair 5");
    let report = watcher.stop();
    assert!(!hooked.contains("kft_args_many"), "{hooked:?} by {report}");
    report.run.assert_says(&["kft_args_many", "number"]);
    let counts = (report.counted_for("kft_args_narrow"), report.summary.hits);
    assert_eq!(counts, (3, 3), "{report}");

    refused("kft_args_*", "absent == 1").assert_says(&["absent"]);
}

#[test]
fn uncertain_prototypes_take_only_untyped_filters() {
    guest_only!();
    let driver = Driver::load();
    let symbols = kernel::read("/proc/kallsyms");
    assert!(
        symbols.contains(" kft_cloned."),
        "the compiler made no clone"
    );
    for target in ["kft_cloned", "kft_namesake"] {
        refused(target, "round == 1").assert_says(&[target, "arguments cannot be read"]);
    }

    let watcher = Watcher::start(r#"kft_cloned kft_namesake --where '$comm == "wanted"'"#);
    for command in ["clone 2", "first 3", "second 4"] {
        driver.run_as("wanted", 0, command);
        driver.run(command);
    }
    let report = watcher.stop();
    let counts = ["kft_cloned", "kft_namesake"].map(|name| report.counted_for(name));
    assert_eq!(counts, [2, 7], "{report}");
}
