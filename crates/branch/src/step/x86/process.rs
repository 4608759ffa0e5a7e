//! What /proc tells of a stepped process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use kflame_objects::{build_id_of, open_regular};

use super::ptrace::Tracee;

/// It lasts until the process calls exec.
pub struct Process {
    memory: File,
    code: Vec<Region>,
}

/// An executable mapping.
#[derive(Clone, PartialEq, Eq)]
pub struct Region {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: Vec<u8>,
}

/// /proc/TID/status, which is empty if the task has gone.
pub struct Status(String);

impl Process {
    pub fn open(task: Tracee) -> io::Result<Self> {
        Ok(Self {
            memory: File::open(format!("/proc/{}/mem", task.0))?,
            code: Vec::new(),
        })
    }

    /// Gives as much as could be read.
    pub fn read<'a>(&self, address: u64, bytes: &'a mut [u8]) -> &'a [u8] {
        let count = self.memory.read_at(bytes, address).unwrap_or(0);
        &bytes[..count]
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|it| it.addresses.contains(&address))
    }

    /// The code that was mapped since the last call, with its build ids.
    pub fn new_code(&mut self, task: Tracee) -> Vec<(Region, Vec<u8>)> {
        let maps = fs::read(format!("/proc/{}/maps", task.0)).unwrap_or_default();
        let lines = maps.split(|&byte| byte == b'\n');
        let old = std::mem::replace(&mut self.code, lines.filter_map(Region::parse).collect());
        let new = self.code.iter().filter(|it| !old.contains(it));
        new.map(|it| (it.clone(), self.build_id(task, it).unwrap_or_default()))
            .collect()
    }

    fn build_id(&self, task: Tracee, region: &Region) -> Option<Vec<u8>> {
        if region.path == b"[vdso]" {
            let Range { start, end } = region.addresses;
            let (copy, mut bytes) = (tempfile::tempfile().ok()?, vec![0; (end - start) as usize]);
            copy.write_all_at(self.read(start, &mut bytes), 0).ok()?;
            return build_id_of(&copy);
        }
        let path = Path::new(OsStr::from_bytes(region.path.strip_prefix(b"/")?));
        let within_its_root = Path::new(&format!("/proc/{}/root", task.0)).join(path);
        let open = |path: &Path| open_regular(path, |it| it.ino() == region.inode);
        let file = open(&Path::new("/").join(path)).or_else(|_| open(&within_its_root));
        build_id_of(&file.ok()?)
    }
}

impl Region {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), access) = (next()?.split_once('-')?, next()?);
        let (offset, (major, minor), inode) = (next()?, next()?.split_once(':')?, next()?);
        let path = match fields.next().unwrap_or_default().trim_ascii_start() {
            b"" => b"//anon",
            path => path,
        };
        access.contains('x').then_some(Self {
            addresses: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode: inode.parse().ok()?,
            path: path.into(),
        })
    }
}

impl Status {
    pub fn of(task: Tracee) -> Self {
        let bytes = fs::read(format!("/proc/{}/status", task.0)).unwrap_or_default();
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    pub fn has_signal(&self, set: &str, signal: i32) -> bool {
        let set = (self.field(set)).and_then(|it| u64::from_str_radix(it, 16).ok());
        set.is_some_and(|it| it >> (signal - 1) & 1 == 1)
    }

    fn field(&self, name: &str) -> Option<&str> {
        (self.0.lines()).find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }
}

pub fn name_of(task: Tracee) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{}/comm", task.0)).ok()?;
    name.pop();
    Some(name)
}
