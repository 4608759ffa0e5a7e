//! The kernel's type information, parsed by libbpf.

use std::{
    ffi::{CStr, CString},
    fmt, io,
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::{self, NonNull},
    sync::{Arc, OnceLock},
};

use libbpf_rs::libbpf_sys as sys;

use crate::name_index::NameIndex;

/// The `FUNC` type by which fentry names a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BtfFunction {
    pub id: u32,
    /// The module whose BTF holds `id`, or `None` for the kernel's own.
    pub module: Option<String>,
}

/// The BTF of the kernel, or of one module on top of the kernel's.
pub struct Btf {
    raw: NonNull<sys::btf>,
    /// libbpf keeps a pointer to the base, so it must outlive `raw`.
    base: Option<Arc<Btf>>,
    functions: OnceLock<NameIndex>,
}

// SAFETY: the object is owned, and libbpf ties it to no thread.
unsafe impl Send for Btf {}
// SAFETY: after parsing, only libbpf functions that read the object are called.
unsafe impl Sync for Btf {}

impl Btf {
    /// Parses a raw BTF file. A module's file needs the kernel's BTF as `base`.
    pub(crate) fn load(path: &Path, base: Option<Arc<Btf>>) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let raw_base = base.as_ref().map_or(ptr::null_mut(), |b| b.raw.as_ptr());
        // SAFETY: the path is a C string, and the base is null or kept alive in the result.
        let raw = unsafe { sys::btf__parse_raw_split(path.as_ptr(), raw_base) };
        Ok(Self {
            raw: NonNull::new(raw).ok_or_else(io::Error::last_os_error)?,
            base,
            functions: OnceLock::new(),
        })
    }

    /// The type id of the function with this name. A module's BTF answers only for the module.
    pub fn function(&self, name: &str) -> Option<u32> {
        let first = self.base.as_ref().map_or(1, |base| base.end_id());
        let name_of = |item: u32| {
            let (kind, name) = self.kind_and_name(first + item)?;
            (kind == sys::BTF_KIND_FUNC).then(|| self.string(name))?
        };
        self.functions
            .get_or_init(|| NameIndex::build(self.end_id() - first, name_of))
            .candidates(name.as_bytes())
            .find(|&item| name_of(item) == Some(name.as_bytes()))
            .map(|item| first + item)
    }

    /// Whether a struct, union, enum or typedef has this name, here or in the base.
    pub fn has_type(&self, name: &str) -> bool {
        const KINDS: [u32; 5] = [
            sys::BTF_KIND_TYPEDEF,
            sys::BTF_KIND_STRUCT,
            sys::BTF_KIND_UNION,
            sys::BTF_KIND_ENUM,
            sys::BTF_KIND_ENUM64,
        ];
        KINDS.iter().any(|&kind| self.find(name, kind).is_some())
    }

    /// Whether the kernel that this describes has no ORC tables to unwind by.
    pub fn unwinds_by_frame_pointers(&self) -> bool {
        !self.has_type("orc_entry")
    }

    /// The id of the typedef with this name, such as a tracepoint's `btf_trace_NAME`.
    pub fn typedef(&self, name: &str) -> Option<u32> {
        self.find(name, sys::BTF_KIND_TYPEDEF)
    }

    fn find(&self, name: &str, kind: u32) -> Option<u32> {
        let name = CString::new(name).ok().filter(|name| !name.is_empty())?;
        // SAFETY: `raw` is live and the name is a C string.
        let id = unsafe { sys::btf__find_by_name_kind(self.raw.as_ptr(), name.as_ptr(), kind) };
        u32::try_from(id).ok().filter(|&id| id != 0)
    }

    /// One more than the highest type id.
    fn end_id(&self) -> u32 {
        // SAFETY: `raw` is live.
        unsafe { sys::btf__type_cnt(self.raw.as_ptr()) }
    }

    fn kind_and_name(&self, id: u32) -> Option<(u32, u32)> {
        // SAFETY: libbpf checks the id, and returns null or a type that lives as long as `raw`.
        let header = unsafe { sys::btf__type_by_id(self.raw.as_ptr(), id).as_ref() }?;
        Some(((header.info >> 24) & 0x1f, header.name_off))
    }

    fn string(&self, offset: u32) -> Option<&[u8]> {
        // SAFETY: `raw` is live, and libbpf checks the offset.
        let string = unsafe { sys::btf__name_by_offset(self.raw.as_ptr(), offset) };
        // SAFETY: libbpf has checked that the string section ends in NUL; it lives as long as `raw`.
        (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_bytes())
    }
}

impl Drop for Btf {
    fn drop(&mut self) {
        // SAFETY: `raw` is owned, and any BTF split from it would still hold a reference to `self`.
        unsafe { sys::btf__free(self.raw.as_ptr()) }
    }
}

impl fmt::Debug for Btf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Btf({} types)", self.end_id() - 1)
    }
}
