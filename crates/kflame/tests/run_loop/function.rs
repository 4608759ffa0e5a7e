//! One function's source and merged view, and comparisons, through tmux.

use std::fs;

use kflame_formats::pprof;
use kflame_profile::{Frame, Metric, Profile, SourceLine, Unit};

use crate::tmux::Tmux;

/// A stack is like `a:3;b`, with lines of `file`. Each has been called once.
fn timed(file: &str, stacks: &[(&str, u64)]) -> Vec<u8> {
    let wall = Metric::new("wall", Unit::Nanoseconds);
    let mut profile = Profile::new(vec![wall, Metric::count("calls")]);
    for &(stack, ms) in stacks {
        let frame = |text: &str| {
            let (name, line) = text.split_once(':').unwrap_or((text, ""));
            let file = file.into();
            let source = line.parse().ok().map(|line| SourceLine { file, line });
            profile.intern(Frame {
                source,
                ..Frame::kernel(name)
            })
        };
        let frames: Vec<_> = stack.split(';').map(frame).collect();
        let node = profile.stack(&frames, false);
        profile.add(node, 0, ms * 1_000_000);
        profile.add(node, 1, 1);
    }
    let mut bytes = Vec::new();
    pprof::write(&profile, &mut bytes).unwrap();
    bytes
}

pub fn the_source_has_each_lines_share() {
    let stacks = [
        ("walk:3;walk:3;walk:4", 60),
        ("walk:3;leaf", 20),
        ("walk:2", 20),
    ];
    let text = b"void walk(void) {\n\tlock(); /* \x1b[2J */\n\twalk();\n\tspin();\n}\n";
    let files = [
        ("a", timed("/build/linux/fs/walk.c", &stacks)),
        ("b", timed("key", &stacks)),
        ("tree/fs/walk.c", text.into()),
        ("key", b"hidden\nhidden\nhidden\n".into()),
    ];
    let tmux = Tmux::kflame("view a --source-tree tree", &files);
    tmux.press(&["Up", "a"]).sees("tree/fs/walk.c");
    tmux.sees("       80.0%      3▸         walk();")
        .sees("60.0%  60.0%      4          spin();")
        .sees(r"lock(); /* \x1b[2J */")
        .sees("line 3: 80.0 ms of 100 ms wall");
    tmux.press(&["n"])
        .sees("4▸")
        .click("lock()", &[0])
        .sees("2▸");
    tmux.press(&["Escape"]).sees("▸walk");

    let tmux = Tmux::kflame("view a", &files);
    tmux.press(&["Up", "a"])
        .sees("--source-tree DIR")
        .sees("80.0%      3▸");
    let tmux = Tmux::kflame("view b", &files);
    tmux.press(&["Up", "a"])
        .sees("only regular files")
        .lacks("hidden");
}

pub fn the_merged_view_and_the_source_follow_a_capture() {
    let tmux = Tmux::start("", "--branches");
    fs::write(tmux.folder.path("outer.c"), "writer();\n\nreader();\n").unwrap();
    let goes_on = |text: &str| {
        let line = |screen: &str| {
            screen
                .lines()
                .find(|it| it.contains(text))
                .map(String::from)
        };
        let first = line(&tmux.screen_where(|it| line(it).is_some()));
        tmux.screen_where(|it| line(it).is_some() && line(it) != first);
    };
    tmux.sees("writer").press(&["Down", "Down", "Down", "b"]);
    tmux.sees("merged:").sees_line(&["▸outer", "100.0%"]);
    tmux.sees_line(&["reader", "75.0%", "writer", "25.0%"]);
    goes_on("100.0% of all");
    tmux.press(&["a"]).sees("75.0%      3▸ reader();");
    goes_on("line 3:");
    tmux.press(&["a", "Down", "Down", "b"])
        .sees_line(&["▸inner", "100.0%"]);
    tmux.screen_where(|it| {
        it.find("▏writer")
            .is_some_and(|at| Some(at) < it.find("▸inner"))
    });
    tmux.press(&["Escape"]).sees("callers:");
}

pub fn a_scaled_comparison_says_so_and_a_timed_one_ranks_by_total() {
    let files = [
        ("a", timed("", &[("probe;sleep", 300), ("probe", 100)])),
        ("b", timed("", &[("probe;sleep", 150), ("probe", 50)])),
    ];
    let tmux = Tmux::kflame("diff a b", &files);
    tmux.press(&["t"])
        .sees("▼total")
        .sees_line(&["-200 ms", "▸", "probe"]);
    tmux.sees("total 400 ms -> 200 ms").lacks("scaled");

    let tmux = Tmux::kflame("diff a b --normalise total", &files);
    tmux.press(&["Up", "m"])
        .sees("wall before")
        .sees("scaled by 0.5");
    tmux.sees("scaled 200 ms -> 200 ms")
        .sees("self scaled 50.0 ms -> 50.0 ms");
}
