//! What the guest's kernel has and is doing, learned without kflame, and changes to its settings.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::sync::LazyLock;

use crate::process::eventually;

pub const TRACEFS: &str = "/sys/kernel/tracing";
pub const TRANSPORTS: [&str; 2] = ["counts", "rows"];

static KALLSYMS: LazyLock<String> = LazyLock::new(|| read("/proc/kallsyms"));

#[track_caller]
pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

#[track_caller]
pub fn write(path: &str, text: &str) {
    if let Err(error) = fs::write(path, text) {
        panic!("cannot write `{text}` to {path}: {error}");
    }
}

pub fn release() -> String {
    read("/proc/sys/kernel/osrelease")
}

/// The first symbol whose name starts with `prefix`.
pub fn find_symbol(prefix: &str) -> Option<&'static str> {
    let at = KALLSYMS.find(&format!(" {prefix}"))?;
    KALLSYMS[at..].split_whitespace().next()
}

/// As `name+0xSIZE`.
pub fn end_of_function_before(name: &str) -> Option<String> {
    let at = KALLSYMS.find(&format!(" {name}\n"))?;
    let mut lines = KALLSYMS[..at]
        .lines()
        .rev()
        .map(|it| Vec::from_iter(it.split(' ')));
    let (next, before) = (lines.next()?, lines.next()?);
    let address = |line: &[&str]| u64::from_str_radix(line[0], 16).ok();
    let size = address(&next)? - address(&before)?;
    (size > 0).then(|| format!("{}+{size:#x}", before[2]))
}

/// The ways in which this kernel can hook a function, as `--backend` names them.
pub fn backends() -> Vec<&'static str> {
    static FOUND: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let needs = [
            ("fentry", "register_ftrace_direct"),
            ("kprobe", "register_kprobe"),
            ("kprobe-multi", "register_fprobe"),
        ];
        let found = needs
            .into_iter()
            .filter(|(_, symbol)| find_symbol(symbol).is_some());
        found.map(|(backend, _)| backend).collect()
    });
    assert!(!FOUND.is_empty(), "this kernel cannot hook functions");
    FOUND.clone()
}

/// Those that miss nothing while several tasks call a function.
pub fn exact_backends() -> Vec<&'static str> {
    let is_exact = |backend: &&str| *backend != "fentry" || !preempts();
    backends().into_iter().filter(is_exact).collect()
}

/// Whether it is an x86 kernel that unwinds without ORC.
pub fn has_frame_pointers() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| find_symbol("unwind_module_init").is_none());
    cfg!(target_arch = "x86_64") && *FOUND
}

/// Whether the kernel switches tasks in the middle of its own code.
pub fn preempts() -> bool {
    let mode = fs::read_to_string("/sys/kernel/debug/sched/preempt").unwrap_or_default();
    read("/proc/version").contains("PREEMPT")
        && !mode.contains("(none)")
        && !mode.contains("(voluntary)")
}

/// Panics unless perf gets a call chain for a tracepoint on every CPU.
#[track_caller]
pub fn assert_perf_unwinds() {
    let run = crate::process::shell(
        "perf record -q --no-bpf-event -B -N --synth no -g -e sched:sched_process_exec -o p.data -- \
         sh -c 'for cpu in $(seq 0 $(($(nproc) - 1))); do taskset -c $cpu true; done' && \
         perf script -i p.data -F comm,ip",
    );
    let samples: Vec<_> = run.assert_exit(0).stdout.split_terminator("\n\n").collect();
    let has_chain = |sample: &&str| sample.matches("ffff").count() >= 3;
    assert!(samples.len() > 1 && samples.iter().all(has_chain), "{run}");
}

/// Every backend with every transport.
pub fn backends_and_transports() -> Vec<(&'static str, &'static str)> {
    let pairs = |backend| TRANSPORTS.map(|transport| (backend, transport));
    backends().into_iter().flat_map(pairs).collect()
}

/// The functions that have a hook on their entry, by any backend.
pub fn hooked_functions() -> BTreeSet<String> {
    let by_ftrace = read(&format!("{TRACEFS}/enabled_functions"));
    let by_ftrace = by_ftrace
        .lines()
        .filter(|line| !line.starts_with(char::is_whitespace));
    // On arm64 a kprobe is a breakpoint, of which ftrace knows nothing.
    let kprobes = read("/sys/kernel/debug/kprobes/list");
    let kprobes = kprobes
        .lines()
        .filter(|line| !line.contains("[DISABLED]") && !line.contains("[GONE]"));
    let kprobes = kprobes.filter_map(|line| line.split_whitespace().nth(2)?.split('+').next());
    let names = by_ftrace.filter_map(|line| line.split_whitespace().next());
    names.chain(kprobes).map(str::to_owned).collect()
}

/// A changed control file, which is put back on drop.
pub struct Setting {
    path: String,
    afterwards: String,
    append: bool,
}

impl Setting {
    /// Changes a sysctl, given as `kernel/kptr_restrict`.
    pub fn sysctl(name: &str, value: &str) -> Self {
        let path = format!("/proc/sys/{name}");
        Self::file(&path, value, &read(&path))
    }

    pub fn tracefs(file: &str, value: &str, afterwards: &str) -> Self {
        Self::file(&format!("{TRACEFS}/{file}"), value, afterwards)
    }

    pub fn file(path: &str, value: &str, afterwards: &str) -> Self {
        Self {
            path: path.to_owned(),
            afterwards: afterwards.to_owned(),
            append: false,
        }
        .apply(value)
    }

    /// Adds to a list in tracefs, where a plain write would clear everybody's entries.
    pub fn tracefs_entry(file: &str, add: &str, remove: &str) -> Self {
        let path = format!("{TRACEFS}/{file}");
        Self {
            path,
            afterwards: remove.to_owned(),
            append: true,
        }
        .apply(add)
    }

    fn apply(self, value: &str) -> Self {
        if let Err(error) = self.store(value) {
            panic!("cannot write `{value}` to {}: {error}", self.path);
        }
        self
    }

    /// Retries on EBUSY, since the kernel releases an earlier test's hooks in the background.
    fn store(&self, value: &str) -> std::io::Result<()> {
        let mut options = fs::File::options();
        options
            .write(true)
            .append(self.append)
            .truncate(!self.append);
        let mut result = Ok(());
        let _ = eventually(|| {
            result = options
                .open(&self.path)
                .and_then(|mut file| file.write_all(value.as_bytes()));
            !matches!(&result, Err(error) if error.raw_os_error() == Some(libc::EBUSY))
        });
        result
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        let result = self.store(&self.afterwards);
        if !std::thread::panicking() {
            result.unwrap_or_else(|error| panic!("cannot restore {}: {error}", self.path));
        }
    }
}
