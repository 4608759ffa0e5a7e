//! The output of `perf script`.

use std::collections::BTreeMap;
use std::process::Command;

use inferno::collapse::{Collapse, perf};
use kflame_profile::{FrameKind, Profile, Unit};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{folded_of, metric_of, open, refusal};

type Stacks = BTreeMap<String, u64>;

/// By bare names, since inferno keeps no module, and cuts a name at its parameters.
fn ours(profile: &Profile, metric: &str) -> Stacks {
    let metric = profile
        .metrics()
        .iter()
        .position(|it| it.to_string() == metric);
    let (mut stacks, mut path) = (Stacks::new(), Vec::new());
    for (node, value) in profile.stacks(metric.expect("the metric")) {
        profile.path(node, &mut path);
        let names: Vec<_> = path
            .iter()
            .map(|&it| plain(&profile.frame(it).name))
            .collect();
        *stacks.entry(names.join(";")).or_default() += value;
    }
    stacks
}

/// inferno names unknown code after its file, keeps a symbol's version and joins a task's words.
fn plain(name: &str) -> String {
    match name.starts_with('[') {
        true => "?".into(),
        false => name.split('@').next().unwrap().replace(' ', "_"),
    }
}

fn infernos(text: &str, event: &str) -> Stacks {
    let (mut options, mut folded) = (perf::Options::default(), Vec::new());
    (options.event_filter, options.nthreads) = (Some(event.into()), 1);
    let mut folder = perf::Folder::from(options);
    // inferno misses a period that is followed by a padded event.
    let text = Vec::from_iter(text.split(' ').filter(|it| !it.is_empty())).join(" ");
    // It also takes the first number for the pid.
    let text = text.replace("Web worker 3 ", "Web_worker_3 ");
    folder.collapse(text.as_bytes(), &mut folded).unwrap();
    let mut stacks = Stacks::new();
    for line in String::from_utf8(folded).unwrap().lines() {
        let (stack, value) = line.rsplit_once(' ').unwrap();
        let names: Vec<_> = stack.split(';').map(plain).collect();
        *stacks.entry(names.join(";")).or_default() += value.parse::<u64>().unwrap();
    }
    stacks
}

#[test]
fn a_real_recording_agrees_with_inferno_whatever_its_fields() {
    let file = format!("{}/script.data", env!("CARGO_TARGET_TMPDIR"));
    let work = "printf 'Web worker 3' >/proc/self/comm; i=0; \
        while [ $i -lt 20000 ]; do i=$((i+1)); echo >/dev/null; done; cat /dev/null";
    let mut record = Command::new("perf");
    record.args("record -q -g -N -e cpu-clock -e page-faults -o".split(' '));
    let recorded = record.args([&file, "sh", "-c", work]).output();
    if !recorded.is_ok_and(|it| it.status.success()) {
        let reason = "needs perf, and the right to sample a child";
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{reason}");
        return eprintln!("skipped: {reason}");
    }
    let script = |flags: &str| {
        let mut perf = Command::new("perf");
        perf.args(["script", "--no-inline", "-i", &file]);
        let output = perf.args(flags.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let text = script("");
    assert!(text.contains("Web worker 3 "));
    let whole = open(&text).profile;
    let events: Vec<_> = whole
        .metrics()
        .iter()
        .filter_map(|it| it.event.clone())
        .collect();
    assert_eq!(events.len(), 4);
    for event in &events {
        let theirs = infernos(&text, event.split(':').next().unwrap());
        assert_eq!(ours(&whole, &format!("period of {event}")), theirs);
    }

    let (all, period) = (whole.accounting.counted, format!("period of {}", events[0]));
    for flags in [
        "--header --show-mmap-events --show-task-events",
        "-F +pid,+misc --ns",
        "-F comm,period,event,ip,sym",
        "-F comm,tid,time,period,event,ip,sym,dso",
    ] {
        let text = script(flags);
        for text in [text.replace('\t', "        "), text] {
            let opened = open(text);
            assert_eq!(opened.warnings, [""; 0], "{flags}");
            assert_eq!(
                ours(&opened.profile, &period),
                ours(&whole, &period),
                "{flags}"
            );
        }
    }
    for flags in [
        "",
        "-F ip,sym",
        "-F comm,tid,ip,sym,dso",
        "-F comm,event,ip,sym",
    ] {
        for chains in ["", "-G"] {
            let opened = open(script(&format!("{flags} {chains}")));
            assert_eq!(opened.warnings, [""; 0], "{flags} {chains}");
            let has_task = folded_of(&opened.profile).contains("Web worker\\x203;");
            assert_eq!(has_task, flags != "-F ip,sym", "{flags} {chains}");
            assert_eq!(opened.profile.accounting.counted, all, "{flags} {chains}");
        }
    }
}

#[test]
fn frames_and_metrics_are_named_as_for_perf_data() {
    let profile = open(
        "[ perf record: Woken up 1 times to write data ]
dd 7 [001] 5.000001: 250000 cpu-clock:pppH:
\tffffffffc0000010 tpm_transmit+0x1 ([tpm])
\tffffffffc0000020 hda_irq+0x1 (/lib/modules/6.1/snd-hda.ko.xz)
\tffffffffc0000030 bpf_prog_0123456789abcdef_x+0x1 (bpf_prog_0123456789abcdef_x)
\tffffffff81000040 [unknown] ([kernel.kallsyms])
\t            1230 inner+0x1 (inlined)
\t            1230 call(int (*)(int))+0x1 (/opt/my app (deleted))
  app.cc:12
\t            1240 read@@GLIBC_2.2.5+0x1 (/lib/libc.so.6)

dd 7 5.000002: PERF_RECORD_LOST lost 4
      dd 7 [001] 5.000003: sched:sched_waking: comm=a pid=3 ffffffff81000050 wake+0x1 (/boot/vmlinux)
      dd 7 [001] 5.000004: sched:sched_waking: comm=a pid=3
$ ",
    );
    assert_eq!(profile.warnings, [""; 0]);
    let profile = profile.profile;
    assert_eq!(
        folded_of(&profile),
        "dd;read [libc.so.6];call(int (*)(int)) [my app];inner (inlined) [my app];[unknown];\
         bpf_prog_0123456789abcdef_x;hda_irq [snd_hda];tpm_transmit [tpm] 1\n"
    );
    assert_eq!(profile.frames()[2].source.as_ref().unwrap().line, 12);
    assert_eq!(profile.frames()[4].kind, FrameKind::Kernel);
    let period = &profile.metrics()[1];
    assert_eq!(period.to_string(), "period of cpu-clock:pppH");
    assert_eq!(period.unit, Unit::Nanoseconds);
    let wakeups = metric_of(&profile, "samples of sched:sched_waking");
    assert_eq!(wakeups, "dd 1\ndd;wake 1\n");
    assert_eq!((profile.accounting.hits, profile.accounting.lost), (7, 4));
}

#[test]
fn samples_at_a_cut_end_do_not_pass_for_whole() {
    let (header, inner, outer) = (
        "a 1 1.000001: 1 cycles:\n",
        "\t10 f+0x1 (/a)\n",
        "\t20 g+0x1 (/a)\n",
    );
    let opened = open(format!("{outer}\n{header}{inner}{outer}\n{header}{inner}"));
    assert!(opened.warnings[0].contains("starts inside a sample"));
    let profile = opened.profile;
    let cuts = profile
        .stacks(0)
        .map(|(node, _)| profile.path(node, &mut Vec::new()));
    assert_eq!(Vec::from_iter(cuts), [false, true]);

    let one_line = [header, inner, outer].concat().replace('\n', "\r");
    assert!(refusal(one_line).contains("not text at line 1"));
}

proptest! {
    #[test]
    fn any_samples_are_read_as_inferno_reads_them(
        samples in vec(("[a-f]{1,3}([/ -][a-f]{1,3}){0,2}", 1..9999_u32, vec("[a-f_]{1,5}", 1..6)), 1..8),
    ) {
        let mut text = String::new();
        for (task, period, frames) in samples {
            text += &format!("{task} {:5} [001] 7.000001: {period:10} cycles: \n", 12);
            for name in frames {
                text += &format!("\tffffffff81000010 {name}+0x1f ([kernel.kallsyms])\n");
            }
            text += "\n";
        }
        prop_assert_eq!(ours(&open(&text).profile, "period of cycles"), infernos(&text, "cycles"));
    }
}
