//! A stepped command does what it would have done, however the stepping ends.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use kflame_branch::step::{self, Error};

use crate::programs::Program;
use crate::replay;

#[test]
fn each_instruction_counts_once() {
    let program = Program::build("counted.S");
    let execution = program.step(&[]);
    let stepped = &execution.stepped;
    assert_eq!(stepped.status.code(), Some(7));
    // Nine loops, a call, a jump, and twice out of the kernel and into it.
    assert_eq!((stepped.instructions, stepped.branches), (32, 15));
    assert_eq!(replay::checked(&execution.data, stepped).instructions, 32);
}

#[test]
fn signals_work_as_without_a_tracer() {
    let program = Program::build("behaviour.c");
    for mode in ["traps", "restarts", "job-control", "long-fill", "killed"] {
        let alone = program.command(&[mode]).status().unwrap();
        assert!(alone.success() || alone.signal() == Some(libc::SIGKILL));
        let execution = program.step(&[mode]);
        assert_eq!(execution.stepped.status, alone, "{mode}");
        replay::checked(&execution.data, &execution.stepped);
    }
}

#[test]
fn children_that_outlive_the_command_run_on() {
    let program = Program::build("behaviour.c");
    let (mut output, input) = io::pipe().unwrap();
    let mut command = program.command(&["survivors"]);
    command.stdout(input);
    let data = program.folder.path().join("perf.data");
    let stepped = step::record(command, &File::create(&data).unwrap()).unwrap();
    assert!(stepped.status.success());
    let mut letters = Vec::new();
    output.read_to_end(&mut letters).unwrap();
    letters.sort_unstable();
    assert_eq!(letters, b"abc");
    replay::checked(&data, &stepped);
}

#[test]
fn stopping_keeps_the_trace_and_lets_the_command_go() {
    let program = Program::build("behaviour.c");
    for (mode, tasks) in [("spin", 2), ("sleep", 1)] {
        let (mut output, input) = io::pipe().unwrap();
        let mut command = program.command(&[mode]);
        command.stdout(input);
        let (data, stop) = (program.folder.path().join(mode), AtomicBool::new(false));
        let mut followed = thread::scope(|scope| {
            scope.spawn(|| {
                output.read_exact(&mut [0]).unwrap();
                stop.store(true, Ordering::Relaxed);
            });
            step::follow(command, &File::create(&data).unwrap(), &stop).unwrap()
        });
        // SAFETY: it takes no pointer.
        unsafe { libc::kill(followed.child.id() as i32, libc::SIGTERM) };
        let (status, stepped) = (followed.child.wait().unwrap(), followed.stepped);
        assert_eq!((status.code(), stepped.tasks), (Some(5), tasks));
        assert!(replay::checked(&data, &stepped).instructions > 1000);
    }
}

#[test]
fn failures_name_their_cause() {
    let missing = Command::new("/no/such/command");
    let error = step::record(missing, &tempfile::tempfile().unwrap()).unwrap_err();
    assert!(matches!(error, Error::Spawn(it) if it.kind() == io::ErrorKind::NotFound));
    let full = File::create("/dev/full").unwrap();
    let error = step::record(Command::new("true"), &full).unwrap_err();
    assert!(matches!(error, Error::Write(it) if it.kind() == io::ErrorKind::StorageFull));
}
