//! Which call a number stands for.

/// Each ABI has this many slots. A call's slot is its number, but for the two kinds below.
pub const SLOTS: usize = 1024;
/// Stands for every number from here up.
pub const UNKNOWN_SLOT: usize = 991;
/// The call that `socketcall(N, ...)` makes has this slot plus N.
pub const SOCKETCALL_SLOT: usize = 992;

/// From `SYS_SOCKET`, which is 1, in linux/net.h.
const SOCKETCALLS: [&str; 20] = [
    "socket",
    "bind",
    "connect",
    "listen",
    "accept",
    "getsockname",
    "getpeername",
    "socketpair",
    "send",
    "recv",
    "sendto",
    "recvfrom",
    "shutdown",
    "setsockopt",
    "getsockopt",
    "sendmsg",
    "recvmsg",
    "accept4",
    "recvmmsg",
    "sendmmsg",
];

/// Calls up to 7.3 that the `syscalls` crate lacks. New calls have one number in every ABI.
const RECENT: [&str; 3] = ["listns", "rseq_slice_yield", "fchroot"];
const FIRST_RECENT: usize = 470;

/// A convention for calling the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Abi {
    X86_64,
    I386,
    Arm64,
}

impl Abi {
    pub const ALL: [Self; 3] = [Self::X86_64, Self::I386, Self::Arm64];

    /// Those of the architecture that this program was built for, its own first.
    pub const HOST: &[Self] = match cfg!(target_arch = "aarch64") {
        true => &[Self::Arm64],
        false => &[Self::X86_64, Self::I386],
    };

    pub fn label(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::I386 => "i386",
            Self::Arm64 => "arm64",
        }
    }

    /// The bytes in a pointer or a `long`.
    pub fn word(self) -> usize {
        match self {
            Self::I386 => 4,
            Self::X86_64 | Self::Arm64 => 8,
        }
    }

    pub fn name(self, slot: usize) -> Option<&'static str> {
        if let Some(name) = slot.checked_sub(FIRST_RECENT).and_then(|it| RECENT.get(it)) {
            return Some(name);
        }
        let name = match self {
            Self::X86_64 => syscalls::x86_64::Sysno::new(slot)?.name(),
            Self::I386 if slot > SOCKETCALL_SLOT => SOCKETCALLS.get(slot - SOCKETCALL_SLOT - 1)?,
            Self::I386 => syscalls::x86::Sysno::new(slot)?.name(),
            // The library lists the 64-bit time calls of 32-bit machines, which arm64 lacks.
            Self::Arm64 if (403..=423).contains(&slot) => return None,
            Self::Arm64 => syscalls::aarch64::Sysno::new(slot)?.name(),
        };
        Some(match name {
            "fstatat" => "newfstatat",
            _ => name.trim_start_matches("r#"),
        })
    }

    /// Every call, as its slot and name.
    pub fn calls(self) -> impl Iterator<Item = (usize, &'static str)> {
        (0..SLOTS).filter_map(move |slot| Some((slot, self.name(slot)?)))
    }

    /// The name under which the 64-bit kernel describes this call's parameters. `None` if they lie
    /// otherwise in this ABI, as where a 64-bit value takes two registers.
    pub fn native_name(self, name: &str) -> Option<&str> {
        if self != Self::I386 {
            return Some(name);
        }
        Some(match name {
            "clone" | "fadvise64" | "fallocate" | "fanotify_mark" | "ftruncate64" | "mmap"
            | "pread64" | "preadv" | "preadv2" | "pwrite64" | "pwritev" | "pwritev2"
            | "readahead" | "select" | "sync_file_range" | "truncate64" | "lookup_dcookie" => {
                return None;
            }
            "_newselect" => "select",
            "fcntl64" => "fcntl",
            "fstat64" => "fstat",
            "fstatat64" => "newfstatat",
            "lstat64" => "lstat",
            "mmap2" => "mmap",
            "sendfile64" => "sendfile",
            "stat64" => "stat",
            "ugetrlimit" => "getrlimit",
            _ if name.ends_with("time64") && !name.ends_with("_time64") => &name[..name.len() - 2],
            _ => name.trim_end_matches("_time64").trim_end_matches("32"),
        })
    }

    /// The call's event in the `syscalls` group of tracefs.
    pub fn trace_event(self, name: &str) -> Option<String> {
        let inner_name: &str = match (self, self.native_name(name)?) {
            (_, name @ ("stat" | "lstat" | "fstat" | "uname")) => &format!("new{name}"),
            (_, "sendfile") => "sendfile64",
            (_, "umount2") => "umount",
            (Self::Arm64, "fadvise64") => "fadvise64_64",
            (Self::Arm64, "personality") => "arm64_personality",
            (_, name) => name,
        };
        Some(format!("sys_enter_{inner_name}"))
    }
}
