//! The privileges and kernel settings that decide what can be traced.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
};

use crate::Problem;

/// The deepest stack that kflame asks for, and the kernel's default limit.
const FULL_DEPTH: u32 = 127;

/// sudo gives nothing to a root whose capabilities were taken away.
const GRANT_TO_ROOT: &str =
    "grant what is missing to its container or service, as with `docker run --privileged`";

/// A set of Linux capabilities, one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities(pub u64);

impl Capabilities {
    pub const SYS_ADMIN: u64 = 1 << 21;
    pub const PERFMON: u64 = 1 << 38;
    pub const BPF: u64 = 1 << 39;

    pub fn has(self, all: u64) -> bool {
        self.0 & all == all
    }

    pub fn allow_tracing(self) -> bool {
        self.has(Self::SYS_ADMIN) || self.has(Self::BPF | Self::PERFMON)
    }

    /// Which of the two that tracing needs are not here, such as `CAP_BPF and CAP_PERFMON`.
    fn lacking(self) -> String {
        let needed = [(Self::BPF, "CAP_BPF"), (Self::PERFMON, "CAP_PERFMON")];
        let lacking = needed.into_iter().filter(|&(bit, _)| !self.has(bit));
        Vec::from_iter(lacking.map(|(_, name)| name)).join(" and ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lockdown {
    None,
    /// The kernel cannot be changed, but can be traced.
    Integrity,
    /// BPF programs cannot read the kernel's memory.
    Confidentiality,
}

/// What /proc and /sys say. Each `*_problem` method judges one part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Environment {
    /// This process's command line, for the `sudo` hint.
    pub command: Vec<String>,
    pub root: bool,
    pub capabilities: Capabilities,
    /// Those that the programs it starts will have too, even if it is not root.
    pub ambient: Capabilities,
    /// Capabilities held in a user namespace do not count for tracing.
    pub in_user_namespace: bool,
    /// `None` when securityfs is not mounted or the kernel has no lockdown.
    pub lockdown: Option<Lockdown>,
    pub kptr_restrict: Option<u32>,
    pub addresses_hidden: bool,
    pub btf: bool,
    /// Whether the kernel has tracefs, mounted or not.
    pub tracefs: bool,
    pub kprobe_pmu: bool,
    pub perf_event_max_stack: Option<u32>,
    /// `None` if it is negative, too.
    pub perf_event_paranoid: Option<u32>,
    /// `None` when the kernel has no function tracer.
    pub ftrace_enabled: Option<bool>,
}

impl Environment {
    pub(crate) fn read(root: &Path) -> Self {
        let text = |path: &str| fs::read_to_string(root.join(path)).unwrap_or_default();
        let sysctl = |name: &str| text(&format!("proc/sys/kernel/{name}")).trim().parse().ok();
        let status = text("proc/self/status");
        let field = |key: &str, column: usize| {
            let values = status.lines().find_map(|line| line.strip_prefix(key))?;
            values.split_whitespace().nth(column)
        };
        let capabilities = |key| {
            let bits = field(key, 0).and_then(|hex| u64::from_str_radix(hex, 16).ok());
            Capabilities(bits.unwrap_or(0))
        };
        let uid_map = fs::read_to_string(root.join("proc/self/uid_map"));
        Self {
            command: command_line(),
            root: field("Uid:", 1) == Some("0"),
            capabilities: capabilities("CapEff:"),
            ambient: capabilities("CapAmb:"),
            in_user_namespace: uid_map
                .is_ok_and(|map| map.split_whitespace().ne(["0", "0", "4294967295"])),
            lockdown: parse_lockdown(&text("sys/kernel/security/lockdown")),
            kptr_restrict: sysctl("kptr_restrict"),
            addresses_hidden: addresses_hidden(&root.join("proc/kallsyms")),
            btf: root.join("sys/kernel/btf/vmlinux").exists(),
            tracefs: text("proc/filesystems").contains("\ttracefs\n"),
            kprobe_pmu: root.join("sys/bus/event_source/devices/kprobe").exists(),
            perf_event_max_stack: sysctl("perf_event_max_stack"),
            perf_event_paranoid: sysctl("perf_event_paranoid"),
            ftrace_enabled: sysctl("ftrace_enabled").map(|value: u32| value != 0),
        }
    }

    /// The first problem that rules out all tracing.
    pub fn fatal_problem(&self) -> Option<Problem> {
        self.privilege_problem()
            .or_else(|| self.lockdown_problem())
            .or_else(|| self.btf_problem())
    }

    pub fn privilege_problem(&self) -> Option<Problem> {
        let lacking = self.capabilities.lacking();
        if self.in_user_namespace {
            Some(Problem::new(
                "tracing the kernel is not allowed from inside a user namespace",
                "run kflame as root on the host, or in a privileged container that is not rootless",
            ))
        } else if self.capabilities.allow_tracing() {
            None
        } else if self.root {
            Some(Problem::new(
                format!("this process is root, but lacks {lacking}"),
                self.grant_capabilities(),
            ))
        } else if self.capabilities.0 != 0 {
            Some(Problem::new(
                format!("this process lacks {lacking}, which tracing the kernel needs"),
                self.grant_capabilities(),
            ))
        } else {
            let words: Vec<String> = self.command.iter().map(|w| shell_quoted(w)).collect();
            Some(Problem::new(
                format!("tracing the kernel needs root, or {lacking}"),
                format!("run: sudo {}", words.join(" ")),
            ))
        }
    }

    /// The file is closed to others first, and gets no capability if that fails.
    fn grant_capabilities(&self) -> String {
        if self.root {
            return GRANT_TO_ROOT.into();
        }
        let program = shell_quoted(self.command.first().map_or("kflame", String::as_str));
        format!(
            "use sudo, or let a trusted GROUP, and nobody else, read all kernel memory: \
             `sudo chown root:GROUP {program} && sudo chmod 750 {program} && \
             sudo setcap cap_bpf,cap_perfmon,cap_syslog=ep {program}`"
        )
    }

    /// Why perf events were refused, if they were. Only some kernels know a level above 2.
    pub fn perf_event_problem(&self) -> Option<Problem> {
        let level = self.perf_event_paranoid.filter(|&level| level > 2)?;
        (!self.capabilities.has(Capabilities::SYS_ADMIN)).then(|| {
            Problem::new(
                format!(
                    "perf events need CAP_SYS_ADMIN while kernel.perf_event_paranoid is {level}"
                ),
                format!(
                    "{}, or run `sudo sysctl kernel.perf_event_paranoid=2`",
                    if self.root { GRANT_TO_ROOT } else { "use sudo" }
                ),
            )
        })
    }

    pub fn lockdown_problem(&self) -> Option<Problem> {
        (self.lockdown == Some(Lockdown::Confidentiality)).then(|| {
            Problem::new(
                "the kernel is in lockdown=confidentiality, which forbids reading its memory",
                "reboot with `lockdown=integrity` on the kernel command line, which allows tracing",
            )
        })
    }

    pub fn btf_problem(&self) -> Option<Problem> {
        (!self.btf).then(Problem::no_btf)
    }

    pub fn address_problem(&self) -> Option<Problem> {
        self.addresses_hidden.then(|| self.hidden_addresses())
    }

    pub(crate) fn hidden_addresses(&self) -> Problem {
        match self.kptr_restrict {
            Some(level @ 2..) => Problem::new(
                format!("/proc/kallsyms hides addresses, because kernel.kptr_restrict is {level}"),
                "run `sudo sysctl kernel.kptr_restrict=1`, which shows them to root alone",
            ),
            _ => Problem::new(
                "/proc/kallsyms hides addresses from a process without CAP_SYSLOG",
                self.grant_capabilities(),
            ),
        }
    }

    /// Whether the kernel was built with no way to hook a function. One that has a way may still
    /// refuse it, which only attaching shows.
    pub fn function_hook_problem(&self) -> Option<Problem> {
        (!self.kprobe_pmu && self.ftrace_enabled.is_none()).then(Problem::no_function_hooks)
    }

    pub fn ftrace_problem(&self) -> Option<Problem> {
        (self.ftrace_enabled == Some(false)).then(|| {
            Problem::new(
                "kernel.ftrace_enabled is 0, so hooks on functions never fire",
                "run `sudo sysctl kernel.ftrace_enabled=1`",
            )
        })
    }

    pub fn stack_depth_problem(&self) -> Option<Problem> {
        let limit = self.perf_event_max_stack.filter(|&n| n < FULL_DEPTH)?;
        Some(Problem::new(
            format!(
                "kernel.perf_event_max_stack cuts the stacks that the kernel unwinds to {limit} frames"
            ),
            format!("run `sudo sysctl kernel.perf_event_max_stack={FULL_DEPTH}`"),
        ))
    }
}

/// Parses `none [integrity] confidentiality`.
fn parse_lockdown(text: &str) -> Option<Lockdown> {
    text.split_whitespace().find_map(|word| match word {
        "[none]" => Some(Lockdown::None),
        "[integrity]" => Some(Lockdown::Integrity),
        "[confidentiality]" => Some(Lockdown::Confidentiality),
        _ => None,
    })
}

/// Reads only as far as the first text symbol. Per-CPU symbols before it may truly be at zero.
fn addresses_hidden(kallsyms: &Path) -> bool {
    let Ok(file) = File::open(kallsyms) else {
        return true;
    };
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    let first = lines.find(|line| line.contains(" T ") || line.contains(" t "));
    first.is_none_or(|line| line.trim_start_matches('0').starts_with(' '))
}

fn command_line() -> Vec<String> {
    let mut words: Vec<_> = std::env::args_os().collect();
    // sudo has a PATH of its own, which lacks folders such as ~/.cargo/bin.
    if let (Some(program), Ok(path)) = (words.first_mut(), std::env::current_exe())
        && !program.as_encoded_bytes().contains(&b'/')
    {
        *program = path.into();
    }
    words.iter().map(|w| w.to_string_lossy().into()).collect()
}

fn shell_quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
