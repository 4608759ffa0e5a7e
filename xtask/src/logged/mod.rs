//! A real kernel's execution of a BPF program, logged by QEMU for the tests of branch traces.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::paths;
use crate::process::{self, Run};

/// The thunks are asked for, so that they do not depend on what QEMU's CPU claims to need.
const KERNEL_ARGUMENTS: &str = "nokaslr spectre_v2=retpoline,generic retbleed=force,unret";
const IN_GUEST: &str = r#"lookup /tmp/recording && cp -r /tmp/recording "$KFLAME_OUT""#;

/// Returns a folder with `qemu.log`, and the `recording` that `perf record --kcore` made meanwhile.
pub fn record(kernel: &Kernel) -> Result<PathBuf> {
    let out = paths::empty_folder(&paths::target().join("guest/logged"))?;
    let scratch = tempfile::tempdir()?;
    let [source, program, socket] = ["lookup.c", "lookup", "qmp"].map(|it| scratch.path().join(it));
    fs::write(&source, include_str!("lookup.c"))?;
    let mut compiler = process::command("cc");
    compiler.args(["-O1", "-Wall", "-Werror", "-static", "-o"]);
    compiler.args([&program, &source]).run()?;

    let programs = [program];
    let mut guest = Guest::new(kernel, &programs);
    // By the real clock, logged code is so slow that it would serve little but the timer.
    guest.icount = true;
    guest.append = KERNEL_ARGUMENTS.into();
    guest.timeout = Some(Duration::from_secs(300));
    guest.out = out.clone();
    let monitor = format!("unix:{}", socket.display());
    let log = out.join("qemu.log").display().to_string();
    let pausing = ["-device", "pvpanic", "-action", "panic=pause"];
    let more = [pausing, ["-qmp", &monitor, "-D", &log]];
    guest.qemu_arguments = more.concat().into_iter().map(Into::into).collect();

    let listener = UnixListener::bind(&socket)?;
    let switch = thread::spawn(move || switch_log(&listener.accept()?.0));
    guest.run_checked("the workload", &["sh", "-c", IN_GUEST])?;
    let switched = switch.join().ok().context("xtask panicked")?;
    switched.context("cannot switch QEMU's log")?;
    Ok(out)
}

/// Switches the log on when the guest first pauses, and off when it pauses again.
fn switch_log(mut monitor: &UnixStream) -> io::Result<()> {
    let mut messages = BufReader::new(monitor).lines();
    let mut wait_for = |word: &str| loop {
        let message = messages.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        if message.contains(word) {
            return io::Result::Ok(());
        }
    };
    let mut send = |command: Value| monitor.write_all(format!("{command}\n").as_bytes());
    send(json!({"execute": "qmp_capabilities"}))?;
    for (state, items) in [("on", "exec,nochain,int"), ("off", "none")] {
        wait_for("\"STOP\"")?;
        // QEMU 8.1 renamed `singlestep`. Each version only complains of the other's name.
        let by_instruction = ["singlestep", "one-insn-per-tb"].map(|it| format!("{it} {state}"));
        for line in by_instruction.into_iter().chain([format!("log {items}")]) {
            send(json!({"execute": "human-monitor-command", "arguments": {"command-line": line}}))?;
        }
        send(json!({"execute": "cont"}))?;
    }
    wait_for("\"RESUME\"")
}

/// Runs the tests that read such a folder.
pub fn test(folder: &Path) -> Result<()> {
    crate::cargo::test()
        .args(["--test", "encoded_traces", "--", "--ignored"])
        .env("KFLAME_LOGGED", folder)
        .run()
}
