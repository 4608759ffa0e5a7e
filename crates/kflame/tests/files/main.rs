//! `view` and `diff`, as a script uses them.

#[path = "../common/mod.rs"]
mod common;
mod converting;
mod diff;
#[path = "../../../../tests/fuzz/checks.rs"]
mod fuzz_checks;
mod lines;
mod merging;
mod mistakes;
mod perf_data;
mod serving;
mod tracers;

use std::fs::File;

use common::Folder;
use kflame_formats::pprof;
use kflame_profile::{Frame, Metric, Profile, Unit};

#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    /// A profile of the stack `outer;inner`, with these metrics and values.
    fn save(&self, name: &str, values: &[(Metric, u64)], adjust: impl FnOnce(&mut Profile)) {
        let mut profile = Profile::new(values.iter().map(|it| it.0.clone()).collect());
        let frames = ["outer", "inner"].map(|name| profile.intern(Frame::kernel(name)));
        let node = profile.stack(&frames, false);
        for (index, (_, value)) in values.iter().enumerate() {
            profile.add(node, index, *value);
        }
        adjust(&mut profile);
        pprof::write(&profile, File::create(self.path(name)).unwrap()).unwrap();
    }

    fn run(&self, args: &str) -> Ran {
        let output = self.feed(args, b"");
        Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn stdout(&self, args: &str) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    #[track_caller]
    fn assert_refused(&self, args: &str, code: i32, words: &str) {
        let ran = self.run(args);
        assert!(
            ran.code == code && ran.stderr.contains(words) && ran.stdout.is_empty(),
            "{ran:?}"
        );
    }
}

fn of_event(name: &str, event: &str) -> Metric {
    Metric {
        event: Some(event.into()),
        ..Metric::count(name)
    }
}

fn save_hits(folder: &Folder, name: &str, hits: u64) {
    folder.save(name, &[(Metric::count("hits"), hits)], |profile| {
        (profile.accounting.hits, profile.accounting.counted) = (hits, hits);
    });
}

fn save_wall(folder: &Folder) {
    let wall = Metric::new("wall", Unit::Nanoseconds);
    folder.save("wall", &[(wall, 3)], |_| {});
}
