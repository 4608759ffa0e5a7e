//! What the library writes is read by the library and by perf.

use std::io::Cursor;
use std::process::Command;

use kflame_perfdata::records::Mode;
use kflame_perfdata::write::{CodeMapping, Event, SampleFields, Stamp, Writer, field};

const PROGRAM: u64 = 0xffff_ffff_c000_0000;

fn recording() -> std::io::Result<Vec<u8>> {
    let mut clock = Event::new("cpu-clock", 1, 0);
    clock.sample_type |= field::PERIOD | field::CALLCHAIN;
    let events = vec![Event::new("dummy", 1, 9), clock];
    let mut writer = Writer::new(Cursor::new(Vec::new()), events)?;
    writer.set_machine("x86_64", "elsewhere", "6.1.0");
    let at = |tid, time, event| Stamp {
        pid: 7,
        tid,
        time,
        cpu: 3,
        event,
    };
    let mapping = CodeMapping {
        mode: Mode::User,
        start: 0x1000,
        bytes: 0x1000,
        offset: 0,
        path: b"/no/such/app",
        build_id: &[0xab; 20],
        device: (0, 0),
        inode: 0,
    };
    let sample = SampleFields {
        mode: Mode::Kernel,
        ip: PROGRAM + 4,
        period: 250,
        call_chain: &[-128i64 as u64, PROGRAM + 4, -512i64 as u64, 0x1234],
        branch_stack: &[],
    };
    writer.comm(at(7, 1, 0), b"eight ch", true)?;
    writer.mmap2(at(7, 2, 0), &mapping)?;
    writer.fork(at(8, 3, 0), (7, 7))?;
    writer.ksymbol(at(8, 4, 0), PROGRAM, 64, b"bpf_prog_0123_count", false)?;
    writer.switch(at(8, 5, 0), false, Some((1, 2)))?;
    writer.sample(at(8, 6, 1), &sample)?;
    writer.exit(at(8, 7, 0), (7, 7))?;
    Ok(writer.finish()?.into_inner())
}

#[test]
fn both_readers_find_the_task_the_code_and_the_sample() {
    let bytes = recording().unwrap();
    let opened = crate::open(&bytes);
    let ours = format!("{opened:?}");
    for expected in ["eight ch", "bpf_prog_0123_count", &"ab".repeat(20)] {
        assert!(ours.contains(expected), "{expected} in {ours}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut perf = Command::new("perf");
    perf.args(["script", "--show-switch-events", "--ns", "-i"]);
    let Ok(output) = perf.arg(file.path()).output() else {
        return crate::skip("perf is missing");
    };
    let theirs = String::from_utf8(output.stdout).unwrap();
    let theirs = Vec::from_iter(theirs.split_whitespace()).join(" ");
    for expected in [
        "IN prev pid/tid: 1/2",
        "eight ch 8 [003] 0.000000006: 250 cpu-clock:",
        "bpf_prog_0123_count+0x4",
        "234 [unknown] (/no/such/app)",
    ] {
        assert!(theirs.contains(expected), "{expected} in {theirs}");
    }
}
