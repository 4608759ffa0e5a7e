//! The links that hold programs on their hooks, and the calls that the kernel says they missed.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use kflame_kernel::Kernel;
use libbpf_rs::libbpf_sys as sys;

use super::definitions::Definitions;
use super::programs::Role;

pub(super) struct Link {
    role: Role,
    fd: OwnedFd,
    program: Arc<OwnedFd>,
    count: MissCount,
    /// How often the kernel skips the program for one missed call.
    pub skips_per_call: u64,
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
            skips_per_call: 1,
        }
    }

    pub fn counted_if(self, kernel_counts: bool) -> Self {
        let count = if kernel_counts {
            self.count
        } else {
            MissCount::Nowhere
        };
        Self { count, ..self }
    }

    pub fn of_definition(self, event: String) -> Self {
        let count = MissCount::InProfile(event);
        Self { count, ..self }
    }
}

/// What the kernel has counted, at the entries of functions and at their returns.
#[derive(Clone, Copy, Default)]
pub(super) struct Misses([u64; 2]);

impl Misses {
    /// A call that is missed at its entry is missed at its return too, and is one call.
    pub fn calls_since(self, earlier: Self) -> u64 {
        let sides = self.0.into_iter().zip(earlier.0);
        sides
            .map(|(now, then)| now.saturating_sub(then))
            .max()
            .unwrap_or(0)
    }
}

#[derive(Default)]
pub(super) struct Attachments {
    links: Vec<Link>,
    /// Links whose misses do no harm.
    held: Vec<OwnedFd>,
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

    pub fn definitions(&mut self, kernel: &Kernel) -> io::Result<&mut Definitions> {
        let open = || Definitions::open(kernel);
        let definitions = self.definitions.take().map_or_else(open, Ok)?;
        Ok(self.definitions.insert(definitions))
    }

    /// `None` unless the kernel counts for every link.
    pub fn misses(&self) -> Option<Misses> {
        let profile = self.definitions.as_ref().and_then(|it| it.misses().ok());
        let (mut misses, mut programs) = (Misses::default(), BTreeSet::new());
        for link in &self.links {
            let at_return = matches!(link.role, Role::Return | Role::Fexit);
            let mut count = match &link.count {
                MissCount::InLink => link_misses(&link.fd)?,
                MissCount::InProfile(event) => *profile.as_ref()?.get(event)?,
                MissCount::Nowhere => return None,
            };
            if programs.insert(link.program.as_raw_fd()) {
                let skips = info::<sys::bpf_prog_info>(&link.program)?.recursion_misses;
                count += skips.div_ceil(link.skips_per_call);
            }
            // A session stands for both sides.
            misses.0[0] += if at_return { 0 } else { count };
            misses.0[1] += if at_return || link.role == Role::Session {
                count
            } else {
                0
            };
        }
        Some(misses)
    }
}

fn link_misses(link: &OwnedFd) -> Option<u64> {
    let info = info::<sys::bpf_link_info>(link)?;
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

fn info<T: Default>(object: &OwnedFd) -> Option<T> {
    let (mut info, mut bytes) = (T::default(), size_of::<T>() as u32);
    let buffer = (&raw mut info).cast();
    // SAFETY: the kernel writes at most `bytes`, and the zeroed struct asks for no arrays.
    let status = unsafe { sys::bpf_obj_get_info_by_fd(object.as_raw_fd(), buffer, &mut bytes) };
    (status == 0).then_some(info)
}
