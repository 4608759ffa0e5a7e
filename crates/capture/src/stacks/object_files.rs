//! Finds the file that a process had mapped, which may have exited since.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use kflame_objects::open_regular;

use crate::bpf::types::{file_identity, object_record};

/// The file's name, and then its folders' names.
pub(super) fn names(record: &object_record) -> impl Iterator<Item = &OsStr> {
    let names = record.names.split(|&byte| byte == 0);
    names
        .take_while(|name| !name.is_empty())
        .map(OsStr::from_bytes)
}

pub(super) fn open(record: &object_record) -> Option<File> {
    let open = |path: PathBuf| open_regular(&path, |it| is_same(it, &record.identity)).ok();
    let names: Vec<_> = names(record).collect();
    // The path starts at the namespace's root, and a changed root lies some way down it.
    let below = |root: &Path| {
        (1..=names.len()).rev().find_map(|kept| {
            let path: PathBuf = names[..kept].iter().rev().collect();
            open(root.join(path.strip_prefix("/").unwrap_or(&path)))
        })
    };
    let (pid, start, end) = (record.pid, record.start, record.end);
    open(format!("/proc/{pid}/map_files/{start:x}-{end:x}").into())
        .or_else(|| below(Path::new("/")))
        .or_else(|| below(&root_of_namespace(record.mount_namespace)?))
}

/// Overlays and subvolumes report devices of their own, and use an inode number's high bits.
fn is_same(file: &Metadata, mapped: &file_identity) -> bool {
    file.ino() as u32 == mapped.inode as u32
        && file.size() == mapped.bytes
        && file.mtime() == mapped.modified_seconds
        && file.mtime_nsec() == i64::from(mapped.modified_nanoseconds)
}

/// Through any process that still lives there.
fn root_of_namespace(namespace: u32) -> Option<PathBuf> {
    let is_member = |process: &PathBuf| {
        let found = process.join("ns/mnt").metadata();
        found.is_ok_and(|it| it.ino() == u64::from(namespace))
    };
    let mut processes = fs::read_dir("/proc").ok()?.flatten().map(|it| it.path());
    Some(processes.find(is_member)?.join("root"))
}
