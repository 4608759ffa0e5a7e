//! The things that code is mapped from.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::records::{BuildId, Mode, Record, kind};

pub(super) const KERNEL: &[u8] = b"[kernel.kallsyms]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageKind {
    Kernel,
    Module,
    /// Code that the kernel made and announced by name: a BPF program or a trampoline.
    Generated,
    File,
    Vdso,
    Anonymous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub device: (u32, u32),
    pub number: u64,
    /// Tells the files apart that had this number. 0 if it is not known.
    pub generation: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub kind: ImageKind,
    /// Or the name of generated code.
    pub path: Box<[u8]>,
    pub inode: Option<Inode>,
    /// See [`Machine::build_id`](super::Machine::build_id), which knows more.
    pub(super) build_id: Option<BuildId>,
}

impl Image {
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// What frames in it have in brackets.
    pub fn name(&self) -> String {
        let file = self.path.rsplit(|&byte| byte == b'/').next();
        let file = String::from_utf8_lossy(file.unwrap_or_default());
        let file = file.strip_suffix(" (deleted)").unwrap_or(&file);
        let bare = file.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        match self.kind {
            ImageKind::Kernel => "kernel".into(),
            ImageKind::Vdso => "vdso".into(),
            ImageKind::Anonymous => "anonymous".into(),
            ImageKind::Module => {
                let stem = file.rsplit_once(".ko").map(|it| it.0);
                bare.or(stem).unwrap_or(file).replace('-', "_")
            }
            ImageKind::File | ImageKind::Generated => bare.unwrap_or(file).into(),
        }
    }
}

/// Whether the kernel's code at this path is a module's. The kernel's own may be any vmlinux.
pub(super) fn is_module(path: &[u8]) -> bool {
    let endings = [".ko", ".ko.gz", ".ko.xz", ".ko.zst"];
    !path.starts_with(KERNEL)
        && (path.starts_with(b"[") || endings.iter().any(|it| path.ends_with(it.as_bytes())))
}

/// An `MMAP` or `MMAP2` record.
pub(super) struct Mapped {
    pub pid: u32,
    pub start: u64,
    pub bytes: u64,
    pub offset: u64,
    pub image: Image,
}

impl Mapped {
    pub fn parse(record: &Record) -> Option<Self> {
        const HAS_BUILD_ID: u16 = 1 << 14;
        let mut body = record.body;
        let (pid, _tid) = (body.u32()?, body.u32()?);
        let (start, bytes, offset) = (body.u64()?, body.u64()?, body.u64()?);
        let (mut build_id, mut inode) = (None, None);
        if record.kind == kind::MMAP2 {
            let mut identity = body.part(24)?;
            if record.misc & HAS_BUILD_ID != 0 {
                let size = identity.bytes(4)?[0];
                build_id = Some(BuildId::new(identity.bytes(size.into())?));
            } else {
                let (device, number) = ((identity.u32()?, identity.u32()?), identity.u64()?);
                inode = (number != 0).then_some(Inode {
                    device,
                    number,
                    generation: identity.u64()?,
                });
            }
            let _protection_and_flags = body.u64()?;
        }
        let path = body.until_nul();
        let starts_with_any = |all: &[&str]| all.iter().any(|it| path.starts_with(it.as_bytes()));
        let anonymous = [
            "//anon",
            "/dev/zero",
            "/anon_hugepage",
            "/SYSV",
            "[heap",
            "[stack",
            "[anon",
        ];
        let kind = match record.mode() {
            Mode::Kernel if is_module(path) => ImageKind::Module,
            Mode::Kernel => ImageKind::Kernel,
            _ if path == b"[vdso]" => ImageKind::Vdso,
            _ if path.is_empty() || starts_with_any(&anonymous) => ImageKind::Anonymous,
            _ => ImageKind::File,
        };
        let image = Image {
            kind,
            path: path.into(),
            inode,
            build_id: build_id.filter(|it| !it.is_empty()),
        };
        Some(Self {
            pid,
            start,
            bytes,
            offset,
            image,
        })
    }
}
