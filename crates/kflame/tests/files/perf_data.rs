//! `view` of what perf recorded, and of recordings that are written to be like it.

#![cfg(target_arch = "x86_64")]

use std::fs::{self, File};
use std::process::Command;

use kflame_perfdata::records::{Mode, kind};
use kflame_perfdata::write::{CodeMapping, Event, SampleFields, Stamp, Writer, field};

use crate::common::{Folder, printed, skip};

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const DEFERRED: u64 = -640_i64 as u64;
const TEXT: u64 = 0xffff_ffff_8100_0000;
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T entry_SYSCALL_64\n\
    ffffffff81000200 T do_exit\nffffffff81000300 T neighbour\n\
    ffffffff81000400 T asm_exc_page_fault\nffffffff81000500 T _etext\n";
/// Each function takes 16 bytes, from `MAIN` on.
const PROGRAM: &str = ".macro function name\n.type \\name, @function\n\\name: .fill 16\n\
    .size \\name, 16\n.endm\nfunction main\nfunction work\nfunction __restore_rt\n";
const MAIN: u64 = 0x40_1000;
const WORK: u64 = MAIN + 16;
const VIEW: &str = "view perf.data --symfs . --kallsyms kallsyms";

/// A recording of `PROGRAM`.
struct Script {
    folder: Folder,
    writer: Writer<File>,
    time: u64,
}

impl Script {
    fn new() -> Self {
        let folder = Folder::with(&[("kallsyms", KALLSYMS), ("p.s", PROGRAM)]);
        shell(
            &folder,
            "cc -nostdlib -static -Wl,-Ttext=0x401000,-e,0 p.s -o p",
        );
        let mut clock = Event::new("cpu-clock", 1, 0);
        clock.sample_type |= field::PERIOD | field::CALLCHAIN;
        let file = File::create(folder.path("perf.data")).unwrap();
        let writer = Writer::new(file, vec![clock]).unwrap();
        let mut script = Self {
            folder,
            writer,
            time: 0,
        };
        for (mode, start, offset, path) in [
            (Mode::Kernel, TEXT, TEXT, "[kernel.kallsyms]_text"),
            (Mode::User, MAIN, 0x1000, "/p"),
        ] {
            let mapping = CodeMapping {
                mode,
                start,
                bytes: 0x1000,
                offset,
                path: path.as_bytes(),
                build_id: &[],
                device: (0, 0),
                inode: 0,
            };
            let stamp = script.stamp(1);
            script.writer.mmap2(stamp, &mapping).unwrap();
        }
        script.name(1, "a");
        script
    }

    fn stamp(&mut self, tid: u32) -> Stamp {
        self.time += 1;
        Stamp {
            pid: 1,
            tid,
            time: self.time,
            ..Stamp::default()
        }
    }

    fn name(&mut self, tid: u32, name: &str) {
        let stamp = self.stamp(tid);
        self.writer.comm(stamp, name.as_bytes(), false).unwrap();
    }

    fn sample(&mut self, tid: u32, call_chain: &[u64]) {
        let (mode, ip) = match *call_chain {
            [KERNEL, ip, ..] => (Mode::Kernel, ip),
            [USER, ip, ..] => (Mode::User, ip),
            _ => (Mode::User, WORK + 1),
        };
        let sample = SampleFields {
            mode,
            ip,
            period: 5,
            call_chain,
            branch_stack: &[],
        };
        let stamp = self.stamp(tid);
        self.writer.sample(stamp, &sample).unwrap();
    }

    fn user_stack(&mut self, tid: u32, cookie: u64, stack: &[u64]) {
        let words = [&[cookie, stack.len() as u64], stack].concat();
        let body = Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes));
        let stamp = self.stamp(tid);
        (self
            .writer
            .stamped(stamp, kind::CALLCHAIN_DEFERRED, 2, &body))
        .unwrap();
    }

    fn finish(self) -> Folder {
        self.writer.finish().unwrap();
        self.folder
    }
}

#[track_caller]
fn shell(folder: &Folder, script: &str) -> String {
    printed(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder.0),
    )
}

/// Sorted, and without the program's name as an object.
#[track_caller]
fn stacks(folder: &Folder, args: &str) -> Vec<String> {
    let text = folder.stdout(args).replace(" [p]", "");
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    lines.sort();
    lines
}

/// Builds `p` from C, and has the real perf record it as perf.data.
fn recorded(source: &str, cc_flags: &str, perf_flags: &str) -> Option<Folder> {
    let folder = Folder::with(&[("p.c", source)]);
    let record = "perf record -q -N --no-bpf-event";
    let mut trial = Command::new("sh");
    trial.args(["-c", &format!("{record} -e cpu-clock:u -o trial true")]);
    if !trial
        .current_dir(&folder.0)
        .output()
        .unwrap()
        .status
        .success()
    {
        skip("perf is missing, or may not sample");
        return None;
    }
    shell(
        &folder,
        &format!("cc -fno-omit-frame-pointer {cc_flags} p.c -o p"),
    );
    shell(
        &folder,
        &format!("{record} -e cpu-clock:u -c 100000 {perf_flags}"),
    );
    Some(folder)
}

#[test]
fn a_return_address_names_the_call_before_it() {
    let source = "__attribute__((noreturn)) void finish(void) {\n\
            for (volatile int i = 0; i < 20000000; i++);\n\
            __asm__ volatile(\"syscall\" :: \"a\"(60), \"D\"(0)); __builtin_unreachable(); }\n\
        void caller(void) { finish(); }\nvoid never_runs(void) {}\n\
        void _start(void) { caller(); }\n";
    let flags = "-static -nostdlib -fno-toplevel-reorder -falign-functions=1";
    let Some(folder) = recorded(source, flags, "-g -o perf.data ./p") else {
        return;
    };
    let text = stacks(&folder, "view perf.data").concat();
    assert!(
        text.contains("_start;caller;finish ") && !text.contains("never_runs"),
        "{text}"
    );
}

#[test]
fn an_address_that_no_call_pushed_names_its_own_function() {
    let mut script = Script::new();
    let (entry, after_exit, fault) = (TEXT + 0x110, TEXT + 0x300, TEXT + 0x410);
    script.sample(1, &[KERNEL, entry, after_exit, USER, WORK, WORK]);
    script.sample(1, &[KERNEL, fault, after_exit]);
    script.sample(1, &[USER, MAIN + 1, WORK + 16]);
    assert_eq!(
        stacks(&script.finish(), &format!("{VIEW} --offsets")),
        [
            "a;__restore_rt+0x0;main+0x1 1",
            "a;main+0x10;work+0x0;do_exit+0x100;entry_SYSCALL_64+0x10 1",
            "a;neighbour+0x0;asm_exc_page_fault+0x10 1",
        ]
    );
}

#[test]
fn unnamed_kernel_code_is_drawn_as_the_kernels_and_the_picture_says_why() {
    let mut script = Script::new();
    script.sample(1, &[KERNEL, TEXT + 0x110, USER, MAIN, 0x99]);
    let folder = script.finish();
    folder.stdout("view perf.data --symfs . -o saved.pb.gz");
    for file in ["perf.data --symfs .", "saved.pb.gz"] {
        folder.stdout(&format!("view {file} -o a.svg"));
        let svg = folder.read("a.svg");
        assert!(svg.contains("1 object without symbols"), "{file}");
        let is_warm = |label: &str| {
            let (_, rest) = svg.split_once(&format!("<title>{label} (")).unwrap();
            let mut colour = rest.split_once("rgb(").unwrap().1.split(',');
            colour.next().unwrap().parse::<u8>().unwrap() > 200
        };
        assert!(
            is_warm("[unknown]") && !is_warm("[unknown] [unmapped]"),
            "{file}"
        );
    }
    folder.stdout(&format!("{VIEW} -o a.svg"));
    assert!(!folder.read("a.svg").contains("without symbols"));
}

#[test]
fn deferred_user_stacks_join_their_samples_and_no_sample_is_dropped() {
    let mut script = Script::new();
    script.name(2, "b");
    let in_kernel = |cookie| [KERNEL, TEXT + 0x110, DEFERRED, cookie];
    script.sample(1, &in_kernel(11));
    script.sample(2, &in_kernel(21));
    script.sample(1, &in_kernel(11));
    script.name(1, "renamed");
    script.user_stack(1, 11, &[WORK, WORK]);
    // On the way out, and then in user space.
    script.sample(1, &in_kernel(11));
    script.sample(1, &[DEFERRED, 13]);
    script.user_stack(1, 13, &[WORK + 1, MAIN + 5]);
    // The stack for 21 was lost, and the recording ends before that for 25.
    script.sample(2, &in_kernel(23));
    script.user_stack(2, 23, &[MAIN]);
    script.sample(2, &[DEFERRED, 25]);
    let folder = script.finish();
    assert_eq!(
        stacks(&folder, &format!("{VIEW} --metric period")),
        [
            "a;main;work;entry_SYSCALL_64 10",
            "b;entry_SYSCALL_64 5",
            "b;main;entry_SYSCALL_64 5",
            "b;work 5",
            "renamed;main;work 5",
            "renamed;main;work;entry_SYSCALL_64 5",
        ]
    );
    let warnings = folder.run(VIEW).stderr;
    assert!(
        warnings.contains("deferred user stack of 2 samples"),
        "{warnings}"
    );
}

#[test]
fn an_old_pipe_names_its_tracepoints_by_the_tracing_data() {
    let event = "syscalls:sys_enter_getppid";
    let folder = Folder::with(&[]);
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "-q",
        "--no-bpf-event",
        "-e",
        event,
        "-o",
        "-",
        "sh",
        "-c",
        ":",
    ]);
    let Some(output) = perf.output().ok().filter(|it| it.status.success()) else {
        return skip("perf is missing, or may not use tracepoints");
    };
    // An old perf wrote neither features nor updates of events.
    let (header, mut rest) = output.stdout.split_at(16);
    let mut old = header.to_vec();
    while !rest.is_empty() {
        let word = |at: usize| u32::from_le_bytes(*rest[at..].first_chunk().unwrap());
        let attached = if word(0) == kind::TRACING_DATA {
            word(8)
        } else {
            0
        };
        let (record, after) = rest.split_at(((word(4) >> 16) + attached) as usize);
        if ![kind::FEATURE, kind::EVENT_UPDATE].contains(&word(0)) {
            old.extend(record);
        }
        rest = after;
    }
    folder.write("old", old);
    assert!(
        folder
            .stdout(&format!("view old --event {event}"))
            .ends_with(" 1\n")
    );
}

#[test]
fn stubs_and_the_vdso_are_named() {
    let source = "#include <stdlib.h>\n#include <time.h>\n\
        int main(void) { struct timespec now;\n\
        for (int i = 0; i < 20000000; i++) i % 16 ? labs(i) : clock_gettime(CLOCK_MONOTONIC, &now); }\n";
    for output in ["-o perf.data ./p", "-o - ./p > perf.data"] {
        let Some(folder) = recorded(source, "-fno-builtin", output) else {
            return;
        };
        let text = folder.stdout("view perf.data");
        assert!(
            text.contains(";labs@plt [p] ") && text.contains("clock_gettime [vdso] "),
            "{text}"
        );
    }
}

#[test]
fn a_copy_of_a_recording_gets_no_names_from_a_program_that_has_changed() {
    let source = "void NAME(void) { for (volatile int i = 0; i < 20000000; i++); }\n\
        int main(void) { NAME(); }\n";
    let flags = "-Wl,--build-id=none -DNAME=old";
    for change in [
        "cc -DNAME=new p.c -o p",
        "cc -DNAME=new p.c -o q; touch -r p q; cp -p q p",
    ] {
        let Some(folder) = recorded(source, flags, "-o - ./p > perf.data") else {
            return;
        };
        let view_copies = || {
            fs::copy(folder.path("perf.data"), folder.path("copy")).unwrap();
            let mut piped = Command::new("sh");
            piped.args(["-c", "cat copy | \"$0\" view", crate::common::KFLAME]);
            [
                folder.stdout("view copy"),
                printed(piped.current_dir(&folder.0)),
            ]
        };
        assert!(view_copies().iter().all(|it| it.contains(";old [p] ")));
        // perf's clock is a little ahead of any that can be read.
        shell(&folder, &format!("sleep 2; {change}"));
        for text in view_copies() {
            assert!(
                text.contains(";[unknown] [p] ") && !text.contains(";new "),
                "{text}"
            );
        }
    }
}
