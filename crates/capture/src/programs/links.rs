//! What each BPF link attaches its program to.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::fs;
use std::os::fd::AsRawFd;
use std::ptr;

use libbpf_rs::libbpf_sys as sys;

use super::description::open_btf;
use super::{HeldProgram, ids_after};
use crate::bpf::{info_of, owned_fd};

pub(super) struct Link {
    pub program: u32,
    pub kind: String,
    /// `None` where the link does not say.
    pub place: Option<String>,
}

/// `cgroups` has their paths by id.
pub(super) fn links(cgroups: &HashMap<u64, String>) -> Vec<Link> {
    let mut names = BtfNames::default();
    let ids = ids_after(0, sys::bpf_link_get_next_id).unwrap_or_default();
    let read = |id| read_link(id, cgroups, &mut names);
    ids.into_iter().filter_map(read).collect()
}

fn read_link(id: u32, cgroups: &HashMap<u64, String>, names: &mut BtfNames) -> Option<Link> {
    // SAFETY: it takes a plain number.
    let link = owned_fd(unsafe { sys::bpf_link_get_fd_by_id(id) }).ok()?;
    let info: sys::bpf_link_info = info_of(&link).ok()?;
    let text = fs::read_to_string(format!("/proc/self/fdinfo/{}", link.as_raw_fd()));
    let text = text.unwrap_or_default();
    let field = |name: &str| {
        let value = |line| str::strip_prefix(line, name)?.strip_prefix(':');
        Some(
            text.lines()
                .find_map(value)?
                .split_whitespace()
                .next()?
                .to_owned(),
        )
    };
    let number = |name| field(name)?.parse::<u64>().ok();
    let place = match info.type_ {
        sys::BPF_LINK_TYPE_TRACING => {
            // SAFETY: the union holds only integers.
            let target = unsafe { info.__bindgen_anon_1.tracing };
            let held = HeldProgram::open(info.prog_id).ok()??;
            let program: sys::bpf_prog_info = info_of(&held.descriptor).ok()?;
            names.of(
                program.attach_btf_obj_id,
                target.target_btf_id.max(program.attach_btf_id),
            )
        }
        sys::BPF_LINK_TYPE_KPROBE_MULTI => {
            // SAFETY: as above.
            let count = unsafe { info.__bindgen_anon_1.kprobe_multi.count };
            (count > 0).then(|| kflame_profile::text::counted(count.into(), "function"))
        }
        _ => (field("tp_name").or_else(|| field("target_name")))
            .or_else(|| cgroups.get(&number("cgroup_id")?).cloned())
            .or_else(|| interface_name(number("ifindex")? as u32)),
    };
    let attach_type = number("attach_type").and_then(|it| attach_type_name(it as u32));
    // SAFETY: libbpf gives a constant string, or null.
    let link_type = || unsafe { owned(sys::libbpf_bpf_link_type_str(info.type_)) };
    Some(Link {
        program: info.prog_id,
        kind: (attach_type.or_else(link_type)).unwrap_or_else(|| "link".into()),
        place,
    })
}

pub(super) fn attach_type_name(number: u32) -> Option<String> {
    // SAFETY: libbpf gives a constant string, or null.
    let name = unsafe { owned(sys::libbpf_bpf_attach_type_str(number)) }?;
    Some(name.strip_prefix("trace_").unwrap_or(&name).into())
}

fn interface_name(index: u32) -> Option<String> {
    let mut name = [0; libc::IF_NAMESIZE];
    // SAFETY: the buffer has the size that the call needs, and it gives that buffer or null.
    unsafe { owned(libc::if_indextoname(index, name.as_mut_ptr())) }
}

/// # Safety
/// `text` must be null or a C string.
pub(super) unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    let text = unsafe { (!text.is_null()).then(|| CStr::from_ptr(text)) }?;
    Some(text.to_string_lossy().into_owned())
}

/// The BTF objects that have been parsed, by id. Any may be null.
#[derive(Default)]
struct BtfNames {
    vmlinux: Option<*mut sys::btf>,
    others: HashMap<u32, *mut sys::btf>,
}

impl BtfNames {
    fn of(&mut self, object: u32, type_id: u32) -> Option<String> {
        let (_held, info) = open_btf(object).ok()?;
        // SAFETY: each object lives until `self` is dropped, and null ones are not used.
        unsafe {
            let mut vmlinux = || {
                *self
                    .vmlinux
                    .get_or_insert_with(|| sys::btf__load_vmlinux_btf())
            };
            let base = if info.kernel_btf == 0 {
                ptr::null_mut()
            } else {
                vmlinux()
            };
            let load = || sys::btf__load_from_kernel_by_id_split(object, base);
            let btf = match !base.is_null() && type_id < sys::btf__type_cnt(base) {
                true => base,
                false => *self.others.entry(object).or_insert_with(load),
            };
            let found = sys::btf__type_by_id(btf.as_ref()?, type_id).as_ref()?;
            let name = owned(sys::btf__name_by_offset(btf, found.name_off))?;
            Some(name.strip_prefix("btf_trace_").unwrap_or(&name).into())
        }
    }
}

impl Drop for BtfNames {
    fn drop(&mut self) {
        for &btf in self.others.values().chain(&self.vmlinux) {
            // SAFETY: each is freed once, a base after those that extend it; null is allowed.
            unsafe { sys::btf__free(btf) };
        }
    }
}
