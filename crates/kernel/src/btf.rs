//! The kernel's type information, parsed by libbpf.

use std::{
    ffi::{CStr, CString},
    fmt, io,
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::{self, NonNull},
    slice,
    sync::{Arc, OnceLock},
};

use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashMap;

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
    names: OnceLock<NameIndex>,
    /// The first id of each stretch of functions.
    stretches: OnceLock<Vec<u32>>,
    /// The enums that have a constant of each name.
    constants: OnceLock<FxHashMap<Box<str>, Vec<u32>>>,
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
        Self::own(raw, base)
    }

    /// Since Linux 6.16 this maps the kernel's own copy, and reads nothing.
    pub(crate) fn of_running_kernel() -> io::Result<Self> {
        // SAFETY: the call has no preconditions.
        Self::own(unsafe { sys::btf__load_vmlinux_btf() }, None)
    }

    fn own(raw: *mut sys::btf, base: Option<Arc<Btf>>) -> io::Result<Self> {
        Ok(Self {
            raw: NonNull::new(raw).ok_or_else(io::Error::last_os_error)?,
            base,
            names: OnceLock::new(),
            stretches: OnceLock::new(),
            constants: OnceLock::new(),
        })
    }

    /// The type id of the function with this name. A module's BTF answers only for the module.
    pub fn function(&self, name: &str) -> Option<u32> {
        self.functions(name).next()
    }

    pub(crate) fn functions(&self, name: &str) -> impl Iterator<Item = u32> {
        self.named(name, &[sys::BTF_KIND_FUNC])
    }

    /// The number of the stretch of functions, unbroken by other types, in which this one lies.
    /// An old pahole writes one for each source file, and a newer one has all functions at the end.
    pub(crate) fn stretch_of(&self, function: u32) -> usize {
        const KINDS: [u32; 3] = [
            sys::BTF_KIND_FUNC,
            sys::BTF_KIND_FUNC_PROTO,
            sys::BTF_KIND_DECL_TAG,
        ];
        let starts = self.stretches.get_or_init(|| {
            let mut is_within = false;
            let starts = self.entries().filter(|(_, entry)| {
                let was_within = std::mem::replace(&mut is_within, KINDS.contains(&entry.kind));
                is_within && !was_within
            });
            starts.map(|(id, _)| id).collect()
        });
        starts.partition_point(|&start| start <= function)
    }

    /// The ids of the types of these kinds with this name, leaving out those of the base.
    pub(crate) fn named(&self, name: &str, kinds: &[u32]) -> impl Iterator<Item = u32> {
        let first = self.first_id();
        let name_of = move |item: u32| {
            let offset = self.entry(first + item)?.name;
            (offset != 0).then(|| self.string(offset))?
        };
        self.names
            .get_or_init(|| NameIndex::build(self.end_id() - first, name_of))
            .candidates(name.as_bytes())
            .filter(move |&item| name_of(item) == Some(name.as_bytes()))
            .map(move |item| first + item)
            .filter(|&id| self.entry(id).is_some_and(|it| kinds.contains(&it.kind)))
    }

    /// Every type, leaving out those of the base.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u32, Entry<'_>)> {
        (self.first_id()..self.end_id()).filter_map(|id| Some((id, self.entry(id)?)))
    }

    pub(crate) fn constants(&self) -> &FxHashMap<Box<str>, Vec<u32>> {
        self.constants.get_or_init(|| {
            let mut constants = FxHashMap::<_, Vec<_>>::default();
            for (id, entry) in self.entries() {
                for (name, _) in entry.constants() {
                    let name = self.text(name).into();
                    constants.entry(name).or_default().push(id);
                }
            }
            constants
        })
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
        let in_base = self.base.as_ref().and_then(|base| base.find(name, kind));
        in_base.or_else(|| self.named(name, &[kind]).next())
    }

    /// One more than the highest type id.
    fn end_id(&self) -> u32 {
        // SAFETY: `raw` is live.
        unsafe { sys::btf__type_cnt(self.raw.as_ptr()) }
    }

    fn first_id(&self) -> u32 {
        self.base.as_ref().map_or(1, |base| base.end_id())
    }

    pub(crate) fn entry(&self, id: u32) -> Option<Entry<'_>> {
        // SAFETY: `raw` is live, and libbpf checks the id.
        let start = unsafe { sys::btf__type_by_id(self.raw.as_ptr(), id) };
        // SAFETY: libbpf returns null or a type that lives as long as `raw`.
        let header = unsafe { start.as_ref() }?;
        let (kind, count) = (
            (header.info >> 24) & 0x7f,
            (header.info & 0xff_ffff) as usize,
        );
        let words = match kind {
            sys::BTF_KIND_INT => 1,
            sys::BTF_KIND_ARRAY => 3,
            sys::BTF_KIND_STRUCT | sys::BTF_KIND_UNION | sys::BTF_KIND_ENUM64 => 3 * count,
            sys::BTF_KIND_ENUM | sys::BTF_KIND_FUNC_PROTO => 2 * count,
            _ => 0,
        };
        Some(Entry {
            kind,
            name: header.name_off,
            flag: header.info >> 31 == 1,
            // SAFETY: both members of the union are a u32.
            size_or_type: unsafe { header.__bindgen_anon_1.size },
            // SAFETY: libbpf has checked that this many words follow a header of this kind.
            words: unsafe { slice::from_raw_parts(start.add(1).cast(), words) },
        })
    }

    /// A name, or nothing if it is not UTF-8.
    pub(crate) fn text(&self, offset: u32) -> &str {
        let bytes = self.string(offset).unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }

    fn string(&self, offset: u32) -> Option<&[u8]> {
        // SAFETY: `raw` is live, and libbpf checks the offset.
        let string = unsafe { sys::btf__name_by_offset(self.raw.as_ptr(), offset) };
        // SAFETY: libbpf has checked that the string section ends in NUL; it lives as long as `raw`.
        (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_bytes())
    }
}

/// One type as BTF encodes it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry<'a> {
    pub kind: u32,
    pub name: u32,
    pub flag: bool,
    pub size_or_type: u32,
    /// What follows the header: members, constants or parameters.
    pub words: &'a [u32],
}

impl Entry<'_> {
    /// An enum's names and values. The flag says that they are signed.
    pub(crate) fn constants(self) -> impl Iterator<Item = (u32, i64)> {
        let (words, stride) = match self.kind {
            sys::BTF_KIND_ENUM => (self.words, 2),
            sys::BTF_KIND_ENUM64 => (self.words, 3),
            _ => (&[][..], 1),
        };
        words.chunks_exact(stride).map(move |it| match it.get(2) {
            Some(&high) => (it[0], i64::from(high) << 32 | i64::from(it[1])),
            None if self.flag => (it[0], i64::from(it[1] as i32)),
            None => (it[0], i64::from(it[1])),
        })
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
