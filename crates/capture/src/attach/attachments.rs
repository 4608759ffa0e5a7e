//! The links that hold programs on their hooks, and the calls that the kernel says they missed.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys as sys;

use super::definitions::Definitions;
use super::programs::Role;
use crate::bpf::info_of;

pub(super) struct Link {
    role: Role,
    fd: OwnedFd,
    program: Arc<OwnedFd>,
    count: MissCount,
    /// A session before 6.14. Its link counts the calls that found no return slot, and its
    /// program is skipped twice for one missed call.
    pub has_shared_slots: bool,
}

/// Where the kernel counts the calls for which it did not even try the program.
enum MissCount {
    InLink,
    /// Under this event's name in kprobe_profile
    InProfile(String),
    Nowhere,
}

impl Link {
    pub fn new(role: Role, fd: OwnedFd, program: Arc<OwnedFd>) -> Self {
        Self {
            role,
            fd,
            program,
            count: MissCount::InLink,
            has_shared_slots: false,
        }
    }

    pub fn counted_if(mut self, kernel_counts: bool) -> Self {
        if !kernel_counts {
            self.count = MissCount::Nowhere;
        }
        self
    }

    pub fn of_definition(self, event: String) -> Self {
        let count = MissCount::InProfile(event);
        Self { count, ..self }
    }
}

/// What the kernel has counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Misses {
    entries: u64,
    returns: u64,
}

impl Misses {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            entries: self.entries.saturating_sub(earlier.entries),
            returns: self.returns.saturating_sub(earlier.returns),
        }
    }

    /// A call that is missed at its entry is missed at its return too, and is one call.
    pub fn calls(self) -> u64 {
        self.entries.max(self.returns)
    }

    pub fn without_slot(self) -> u64 {
        self.returns.saturating_sub(self.entries)
    }
}

#[derive(Default)]
pub(super) struct Attachments {
    links: Vec<Link>,
    /// Links whose misses do no harm.
    held: Vec<OwnedFd>,
    /// And programs.
    ignored: Vec<Arc<OwnedFd>>,
    /// Last, since it can be dropped only after the links.
    definitions: Option<Definitions>,
}

impl Attachments {
    pub fn add(&mut self, links: impl IntoIterator<Item = Link>) {
        self.links.extend(links);
    }

    pub fn hold(&mut self, links: Vec<OwnedFd>) {
        self.held.extend(links);
    }

    pub fn ignore_misses_of(&mut self, program: &Arc<OwnedFd>) {
        self.ignored.push(Arc::clone(program));
    }

    pub fn definitions(&mut self, kernel: &Kernel) -> io::Result<&mut Definitions> {
        let open = || Definitions::open(kernel);
        let definitions = self.definitions.take().map_or_else(open, Ok)?;
        Ok(self.definitions.insert(definitions))
    }

    /// `None` unless the kernel counts for every link.
    pub fn misses(&self) -> Option<Misses> {
        let profile = self.definitions.as_ref().and_then(|it| it.misses().ok());
        let (mut misses, mut programs) = (Misses::default(), BTreeSet::new());
        let is_ignored = |link: &Link| self.ignored.iter().any(|it| Arc::ptr_eq(it, &link.program));
        for link in self.links.iter().filter(|it| !is_ignored(it)) {
            let untried = match &link.count {
                MissCount::InLink => link_misses(&link.fd)?,
                MissCount::InProfile(event) => *profile.as_ref()?.get(event)?,
                MissCount::Nowhere => return None,
            };
            let skips = match programs.insert(link.program.as_raw_fd()) {
                true => program_misses(&link.program)?,
                false => 0,
            };
            let (entries, returns) = match link.role {
                _ if link.has_shared_slots => (skips.div_ceil(2), untried + skips.div_ceil(2)),
                Role::Session => (untried + skips, untried + skips),
                Role::Return | Role::Fexit => (0, untried + skips),
                _ => (untried + skips, 0),
            };
            misses.entries += entries;
            misses.returns += returns;
        }
        Some(misses)
    }
}

fn program_misses(program: &OwnedFd) -> Option<u64> {
    let info: sys::bpf_prog_info = info_of(program).ok()?;
    Some(info.recursion_misses)
}

fn link_misses(link: &OwnedFd) -> Option<u64> {
    let info: sys::bpf_link_info = info_of(link).ok()?;
    // SAFETY: the link's type says which member of the union the kernel has filled.
    Some(unsafe {
        let event = info.__bindgen_anon_1.perf_event;
        match info.type_ {
            sys::BPF_LINK_TYPE_KPROBE_MULTI => info.__bindgen_anon_1.kprobe_multi.missed,
            sys::BPF_LINK_TYPE_PERF_EVENT
                if matches!(
                    event.type_,
                    sys::BPF_PERF_EVENT_KPROBE | sys::BPF_PERF_EVENT_KRETPROBE
                ) =>
            {
                event.__bindgen_anon_1.kprobe.missed
            }
            _ => 0,
        }
    })
}
