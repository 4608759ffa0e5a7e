//! What the kernel logs during a scenario.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use super::trial::tell;

const WARNING: u8 = 4;

/// What any guest says when its host is busy, or soon after booting; and the kernel's unwinder, once,
/// of the one instruction for which its ORC tables are wrong.
const HARMLESS: [&str; 6] = [
    "WARNING: stack going in the wrong direction? at return_to_handler+",
    "hrtimer: interrupt took",
    "perf: interrupt took too long",
    "clocksource: ",
    "tsc: ",
    "random: crng init done",
];

/// Said of the tests' own pinned threads when their CPU goes offline. It has no level of its own.
const UNPINNED: &str = "no longer affine to cpu";

pub struct KernelLog {
    records: File,
    /// For a scenario in which the kernel narrates what it is asked to do. Warnings still fail it.
    pub allows_notices: bool,
}

impl KernelLog {
    pub fn from_now() -> Self {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut records = options.open("/dev/kmsg").expect("open the kernel's log");
        records.seek(SeekFrom::End(0)).expect("skip old records");
        Self {
            records,
            allows_notices: false,
        }
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        let mut unexpected = Vec::new();
        while let Some((level, message)) = self.next_record() {
            if HARMLESS.iter().any(|start| message.starts_with(start)) {
                tell(&format!("the kernel logged: {message}"));
            } else if !self.allows_notices || (level <= WARNING && !message.contains(UNPINNED)) {
                unexpected.push(message);
            }
        }
        assert!(unexpected.is_empty(), "the kernel logged {unexpected:#?}");
    }

    /// Each read gives one record: `PRIORITY,...;MESSAGE`, and lines of properties.
    fn next_record(&self) -> Option<(u8, String)> {
        let mut bytes = [0; 8192];
        let length = match (&self.records).read(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            result => result.expect("read the kernel's log before it wraps around"),
        };
        let record = String::from_utf8_lossy(&bytes[..length]);
        let (priority, rest) = record.split_once(',').expect("a priority");
        let (_, message) = rest.split_once(';').expect("a message");
        let level = priority.parse::<u8>().expect("a priority") % 8;
        Some((level, message.lines().next().unwrap_or("").to_owned()))
    }
}
