//! Probes defined in tracefs. Unlike a descriptor, a definition outlives a killed process.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use kflame_kernel::{Kernel, Problem};

/// Followed by the id of the process that made the definitions.
const GROUP_PREFIX: &str = "kflame_";

/// Waits in the background until kflame's end closes its input, and then removes the definitions
/// whose names start with `$0`. The kernel refuses until it has closed their perf events.
const JANITOR: &str = r#"
exec 3<&0 4>&1 </dev/null >/dev/null
(
    read -r _ <&3
    tries=0
    while left=$(grep -o "$0[0-9]*" /proc/self/fd/4) && [ $((tries += 1)) -le 600 ]; do
        for event in $left; do
            echo "-:$event" >&4 || { sleep 1; break; }
        done
    done
) &
"#;

/// Random, since a kflame in another PID namespace may have the same group, and the kernel merges
/// definitions of one name.
static EVENT_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("hook_{:x}_", RandomState::new().hash_one(()) as u32));

pub(super) enum ProbeType {
    Entry,
    Return { slots: usize },
    Tracepoint,
}

/// Dropping it removes the definitions, which nothing may use by then.
pub(super) struct Definitions {
    commands: File,
    events_folder: PathBuf,
    profile: PathBuf,
    group: String,
    events: Vec<String>,
}

impl Definitions {
    pub fn open(kernel: &Kernel) -> io::Result<Self> {
        static LIFELINE: OnceLock<Option<PipeWriter>> = OnceLock::new();
        let needs_root = || {
            let cause = "writing dynamic_events needs root or CAP_DAC_OVERRIDE";
            io::Error::other(Problem::new(cause, "use sudo"))
        };
        let tracefs = kernel.tracefs();
        let tracefs = tracefs.map_err(|_| {
            kernel
                .tracefs_problem()
                .map_or_else(needs_root, io::Error::other)
        })?;
        let path = tracefs.path("dynamic_events");
        let group = format!("{GROUP_PREFIX}{}", std::process::id());
        let definitions = Self {
            // Without append, opening the file would delete everybody's definitions.
            commands: match File::options().append(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(needs_root()),
                opened => opened,
            }?,
            events_folder: tracefs.path(format!("events/{group}")),
            profile: tracefs.path("kprobe_profile"),
            group,
            events: Vec::new(),
        };
        let all = fs::read_to_string(path)?;
        LIFELINE.get_or_init(|| {
            definitions.remove_abandoned(&all);
            // Without it, the next run removes what this one leaves. Another user's shell could
            // be debugged, and made to define any kprobe.
            // SAFETY: getuid takes no arguments.
            let is_root = unsafe { libc::getuid() } == 0;
            is_root.then(|| definitions.start_janitor().ok())?
        });
        Ok(definitions)
    }

    /// Gives the name and the id of the new trace event.
    pub fn define(&mut self, kind: ProbeType, place: &str) -> io::Result<(String, u64)> {
        static DEFINED: AtomicUsize = AtomicUsize::new(0);
        let kind = match kind {
            ProbeType::Entry => "p".into(),
            ProbeType::Return { slots } => format!("r{slots}"),
            ProbeType::Tracepoint => "t".into(),
        };
        let event = format!("{}{}", *EVENT_PREFIX, DEFINED.fetch_add(1, Relaxed));
        let command = format!("{kind}:{}/{event} {place}\n", self.group);
        (&self.commands).write_all(command.as_bytes())?;
        self.events.push(event.clone());
        let id = fs::read_to_string(self.events_folder.join(format!("{event}/id")))?;
        Ok((event, id.trim().parse().map_err(io::Error::other)?))
    }

    /// By event.
    pub fn misses(&self) -> io::Result<HashMap<String, u64>> {
        let row = |line: &str| {
            let mut columns = line.split_whitespace();
            Some((columns.next()?.to_owned(), columns.nth(1)?.parse().ok()?))
        };
        Ok(fs::read_to_string(&self.profile)?
            .lines()
            .filter_map(row)
            .collect())
    }

    fn start_janitor(&self) -> io::Result<PipeWriter> {
        let (input, lifeline) = io::pipe()?;
        Command::new("/bin/sh")
            .args(["-c", JANITOR, &format!("{}/{}", self.group, *EVENT_PREFIX)])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .process_group(0)
            .stdin(input)
            .stdout(self.commands.try_clone()?)
            .stderr(Stdio::null())
            .status()?;
        Ok(lifeline)
    }

    /// For runs that were killed together with their janitors.
    fn remove_abandoned(&self, dynamic_events: &str) {
        let is_gone =
            |pid: u32| pid == std::process::id() || !Path::new(&format!("/proc/{pid}")).exists();
        for line in dynamic_events.lines() {
            let event = line.split([':', ' ']).nth(1).unwrap_or_default();
            let owner = event
                .strip_prefix(GROUP_PREFIX)
                .and_then(|it| it.split_once('/'));
            // The kernel keeps one that is in use, such as by a kflame in another PID namespace.
            if owner
                .and_then(|(pid, _)| pid.parse().ok())
                .is_some_and(is_gone)
            {
                self.remove(event);
            }
        }
    }

    fn remove(&self, event: &str) {
        let _ = (&self.commands).write_all(format!("-:{event}\n").as_bytes());
    }
}

impl Drop for Definitions {
    fn drop(&mut self) {
        for event in &self.events {
            self.remove(&format!("{}/{event}", self.group));
        }
    }
}
