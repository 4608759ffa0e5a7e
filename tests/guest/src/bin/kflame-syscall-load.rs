//! The workloads of the syscalls benchmark. Each makes CALLS system calls, after those of its start.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let calls = args.get(1).and_then(|text| text.parse().ok());
    let result = match (args.first().map(String::as_str), calls) {
        (Some("bytes"), Some(calls)) => bytes(calls),
        (Some("files"), Some(calls)) => files(calls),
        _ => {
            eprintln!("usage: kflame-syscall-load bytes|files CALLS");
            return ExitCode::from(2);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: the workload failed: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Copies a byte at a time, as `dd bs=1` does.
fn bytes(calls: u64) -> io::Result<()> {
    let (mut from, mut to) = (File::open("/dev/zero")?, File::create("/dev/null")?);
    let mut byte = [0];
    for _ in 0..calls / 2 {
        from.read_exact(&mut byte)?;
        to.write_all(&byte)?;
    }
    Ok(())
}

/// Looks for a missing file, and opens, reads and closes another.
fn files(calls: u64) -> io::Result<()> {
    let path = format!("/tmp/kflame-syscall-load-{}", std::process::id());
    let mut text = *b"A line that is longer than what a tracer shows of it.\n";
    fs::write(&path, text)?;
    for _ in 0..calls / 4 {
        drop(File::open("/tmp/kflame-syscall-load-missing"));
        File::open(&path)?.read_exact(&mut text)?;
    }
    fs::remove_file(path)
}
