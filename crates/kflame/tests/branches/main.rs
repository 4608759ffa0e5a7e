//! `branches calls`, `branches insns` and `view` on traces, as a script uses them.
#![cfg(target_arch = "x86_64")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../../../../tests/perfetto/mod.rs"]
mod perfetto;
mod recorded;
mod stepped;
mod written;

use std::path::Path;
use std::process::Command;

use common::{Folder, printed};
use serde_json::Value;

impl Folder {
    /// Holds the program `chain`, whose labels are in chain.S.
    fn new() -> Self {
        let folder = Self::with(&[]);
        folder.build("chain", 0x40_0000);
        folder
    }

    fn build(&self, name: &str, address: u64) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/branches/chain.S");
        let mut gcc = Command::new("gcc");
        gcc.args(["-nostdlib", "-static", "-no-pie", "-o", name]);
        gcc.arg(format!("-Wl,-Ttext-segment={address:#x}"));
        printed(gcc.arg(source).current_dir(&self.0));
    }

    /// Standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str) -> (String, String) {
        let output = self.feed(arguments, b"");
        let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{arguments}: {error}");
        (out, error)
    }

    /// Sorted, and without the program's name as an object.
    #[track_caller]
    fn folded(&self, arguments: &str) -> Vec<String> {
        let text = self.run(arguments).0.replace(" [chain]", "");
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        lines.sort();
        lines
    }

    #[track_caller]
    fn objects(&self, arguments: &str) -> Vec<Value> {
        let text = self.run(&format!("{arguments} --json")).0;
        Vec::from_iter(text.lines().map(|it| serde_json::from_str(it).unwrap()))
    }

    /// As in `0?_start 1:outer`. A frame that was found has `?`, and one after a gap `!`.
    #[track_caller]
    fn calls(&self, arguments: &str) -> String {
        let word = |it: &Value| {
            let mark = match it["how"].as_str().unwrap() {
                _ if it["after_gap"].is_string() => '!',
                "found" | "caller" => '?',
                _ => ':',
            };
            format!("{}{mark}{}", it["depth"], it["function"].as_str().unwrap())
        };
        let calls = self.objects(&format!("branches calls {arguments}"));
        Vec::from_iter(calls.iter().map(word)).join(" ")
    }

    /// What Perfetto shows of a timeline, as in `0:_start 1:outer`. It must show every slice.
    #[track_caller]
    fn in_perfetto(&self, name: &str) -> Option<String> {
        let seen = perfetto::slices(self.read(name).as_bytes())?;
        let mut times = [
            self.slices(name),
            Vec::from_iter(seen.iter().map(|it| (it.3, it.4))),
        ];
        times.iter_mut().for_each(|it| it.sort_unstable());
        assert_eq!(times[0], times[1]);
        let words = seen.iter().map(|it| format!("{}:{}", it.1, it.2));
        Some(Vec::from_iter(words).join(" ").replace(" [chain]", ""))
    }

    /// The start and the length of each slice of a timeline, in nanoseconds.
    fn slices(&self, name: &str) -> Vec<(u64, u64)> {
        let slice = |it: &Value| {
            let nanoseconds = |key| Some((it.get(key)?.as_f64()? * 1e3).round() as u64);
            Some((nanoseconds("ts")?, nanoseconds("dur")?))
        };
        let timeline = self.json(name);
        Vec::from_iter(
            timeline["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(slice),
        )
    }
}

/// The sum of the counts of folded lines.
fn total(stacks: &[String]) -> u64 {
    let count = |it: &String| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    stacks.iter().map(count).sum()
}
