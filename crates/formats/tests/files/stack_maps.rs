//! The stacks that bpftrace and BCC print.

use inferno::collapse::{Collapse, dtrace};
use kflame_profile::{FrameKind, Metric, Unit};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{folded_of, metric_of, open, refusal};

/// One program's output from bpftrace 0.17, and from a recent one with two more maps.
const OLD: &str = include_str!("../fixtures/bpftrace-old.txt");
const NEW: &str = include_str!("../fixtures/bpftrace-new.txt");
const WRITE: &str = "entry_SYSCALL_64_after_hwframe;do_syscall_64;ksys_write;vfs_write;kft_write;\
    kft_run_chain;kft_chain_outer;kft_chain_middle;kft_chain_inner;kft_leaf";

#[test]
fn each_of_bpftraces_maps_is_a_metric() {
    for (text, pid, user) in [(OLD, 156, "[unknown]"), (NEW, 164, "[unknown];[unknown]")] {
        let opened = open(text);
        assert!(opened.warnings.len() == 1 && opened.warnings[0].contains("--metric"));
        for (map, line) in [
            ("@a", format!("{WRITE} 2")),
            ("@b", format!("sh;{pid};{user};{WRITE} 2")),
            ("@c", format!("sh;{user};{WRITE} 6")),
            ("@f.count", "kft_chain_inner;kft_leaf 2".into()),
            ("@g.total", format!("kft_chain_inner;kft_leaf {}", 2 * pid)),
        ] {
            let folded = metric_of(&opened.profile, map);
            let has_line = folded.lines().any(|it| it == line);
            assert!(has_line && folded.lines().count() == 2, "{map}: {folded}");
        }
        assert!(opened.profile.metrics().iter().all(|it| it.name != "@e"));
    }
    let profile = open(NEW).profile;
    assert_eq!(metric_of(&profile, "@r"), "[unknown];[unknown] 3\n");
    assert!(metric_of(&profile, "@t").ends_with("sh;1;kft_leaf 2\n"));
}

#[test]
fn empty_stacks_count_and_broken_ones_are_reported() {
    let opened = open(
        "  g+1\n, cat]: 9\n@[, cat]: 2\n@[\n  f+1\n, (sd-pam)]: 3\n@[\n  g+1\n, a]: -1\n@[\n  f+",
    );
    assert_eq!(folded_of(&opened.profile), "(sd-pam);f 3\ncat 2\n");
    assert!(!opened.names_its_metrics);
    let said = opened.warnings.concat();
    assert!(said.contains("2 stacks of which a part") && said.contains("1 stack with a neg"));
    assert!(refusal("@[\n  f+1\n").contains("cut off"));
}

#[test]
fn bccs_banner_says_what_was_counted() {
    let stack = "    schedule\n    entry_SYSCALL_64\n    read\n    -                Web worker (9)\n        7\n\n";
    for (banner, metric, value) in [
        ("", Metric::count("count"), 7),
        (
            "Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.\n^C\n",
            Metric::count("samples"),
            7,
        ),
        (
            "Tracing off-CPU time (us) of all threads by user + kernel stack for 5 secs.\n\n",
            Metric::new("sleep", Unit::Nanoseconds),
            7000,
        ),
    ] {
        let profile = open(format!("{banner}{stack}")).profile;
        assert_eq!(profile.metrics(), [metric]);
        let line = format!("Web worker;read;entry_SYSCALL_64;schedule {value}\n");
        assert_eq!(folded_of(&profile), line);
        let kinds: Vec<_> = profile.frames().iter().map(|it| it.kind).collect();
        assert_eq!(
            kinds[..3],
            [FrameKind::Label, FrameKind::User, FrameKind::Kernel]
        );
    }
}

#[test]
fn bccs_other_layouts_are_read() {
    for (text, line) in [
        (
            "  ffffffff81000010 f+0x1\n  ffffffff81000020 b'g'\n    --\n  7f0010 main\n    dd [5]\n    3\n\nDetaching...\n",
            "dd;main;g;f 3\n",
        ),
        (
            "    waker:           a 1\n    w\n    wake\n    --               --\n    schedule\n    f\n    target:          b 2\n        4\n",
            "b;f;schedule;[woken by];wake;w;a 4\n",
        ),
    ] {
        assert_eq!(folded_of(&open(text).profile), line);
    }
}

proptest! {
    /// `stackcount` prints as DTrace does, which inferno can read.
    #[test]
    fn any_stacks_are_read_as_inferno_reads_them(
        stacks in vec((vec("[a-f_]{1,5}(\\.part\\.0)?", 1..6), 1..1000_u32), 1..8),
    ) {
        let (mut bcc, mut bpftrace) = ("Tracing 1 functions\n\n".to_owned(), String::new());
        for (frames, count) in stacks {
            bcc += &format!("  {}+0x1f\n    {count}\n\n", frames.join("\n  "));
            bpftrace += &format!("@[\n    {}+31\n]: {count}\n", frames.join("+5\n    "));
        }
        let mut theirs = Vec::new();
        let mut options = dtrace::Options::default();
        options.nthreads = 1;
        dtrace::Folder::from(options).collapse(bcc.as_bytes(), &mut theirs).unwrap();
        let theirs = folded_of(&open(theirs).profile);
        prop_assert_eq!(&folded_of(&open(bcc).profile), &theirs);
        prop_assert_eq!(&folded_of(&open(bpftrace).profile), &theirs);
    }
}
