//! Runs each `$` line in the `console` blocks of the README and the manual, page by page.
//!
//! What they print is kept in manual.txt in `$KFLAME_OUT`, to bring the pages up to date from.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::process::{Finished, Process, shell};
use kflame_guest_tests::{guest_only, kernel, note};

struct Example<'a> {
    command: &'a str,
    shown: Vec<&'a str>,
}

fn pages() -> Vec<PathBuf> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(checkout.join("docs")).unwrap();
    let mut pages: Vec<_> = docs.map(|it| it.unwrap().path()).collect();
    pages.retain(|it| it.extension().is_some_and(|ending| ending == "md"));
    pages.push(checkout.join("README.md"));
    pages
}

fn examples(page: &str) -> Vec<Example<'_>> {
    let mut examples: Vec<Example> = Vec::new();
    for block in page.split("```console\n").skip(1) {
        for line in block.lines().take_while(|&it| it != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => examples.push(Example {
                    command,
                    shown: Vec::new(),
                }),
                None => examples.last_mut().unwrap().shown.push(line),
            }
        }
    }
    examples
}

fn run(command: &str, folder: &Path) -> Finished {
    let command = command.trim_start_matches("sudo ");
    let script = format!("cd {}; exec {command} 2>&1", folder.display());
    let mut process = Process::shell(&script);
    let has_end = command.contains(" -- ") || command.contains(" -d ");
    if command.starts_with("kflame callers") && !has_end {
        process.wait_for_line("stdout", "attached");
        process.signal(libc::SIGINT);
    }
    process.wait()
}

/// The COMMAND of `errors` is meant to fail, and kflame's own failures are 125 and up.
fn has_worked(command: &str, run: &Finished) -> bool {
    let may_fail = command.contains("kflame errors ");
    run.status.success() || (may_fail && matches!(run.status.code(), Some(1..125)))
}

/// Figures differ from run to run.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|it| it.len() > 3 && !it.contains(char::is_numeric))
}

#[test]
fn every_example_runs_and_starts_as_shown() {
    guest_only!(Tpm);
    if !kernel::release().starts_with("7.") {
        return note("skipped: the manual's examples are from 7.3");
    }
    // The module that leaks.md loads rests on the test driver.
    let _driver = Driver::load();
    let module = "kflame_plug_a.ko";
    let built = Path::new(&env::var("KFLAME_TEST_MODULES").unwrap()).join(module);
    let (mut transcript, mut failures, mut count) = (String::new(), Vec::new(), 0);
    for page in pages() {
        let (text, folder) = (
            fs::read_to_string(&page).unwrap(),
            tempfile::tempdir().unwrap(),
        );
        // Each page loads null_blk with parameters of its own.
        shell("rmmod null_blk");
        fs::copy(&built, folder.path().join(module)).unwrap();
        for Example { command, shown } in examples(&text) {
            let run = run(command, folder.path());
            let mut expected = shown
                .into_iter()
                .find(|&it| it != "...")
                .into_iter()
                .flat_map(words);
            if !has_worked(command, &run) || !expected.all(|word| run.stdout.contains(word)) {
                failures.push(format!("{}: {run}", page.display()));
            }
            transcript += &format!("$ {command}\n{}", run.stdout);
            count += 1;
        }
    }
    shell("rmmod null_blk");
    fs::write(env::var("KFLAME_OUT").unwrap() + "/manual.txt", transcript).unwrap();
    assert!(failures.is_empty(), "{}", failures.concat());
    assert!(count > 30, "only {count} examples were found");
}
