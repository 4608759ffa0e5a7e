//! Tells whether one of this machine's files is what a recording without build ids mapped.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kflame_objects::open_regular;

use super::host;
use crate::records::{Features, Timestamp};
use crate::sideband::Image;

/// The file, if it is the recorded inode and has not changed since.
pub(super) fn open_recorded(path: &Path, image: &Image, features: &Features) -> Option<File> {
    let inode = image.inode?;
    let file = open_regular(path, |file| {
        let device = (libc::major(file.dev()), libc::minor(file.dev()));
        // btrfs and overlays give `stat` another device than they give perf.
        inode.number == file.ino() && host::made(features).unwrap_or(inode.device == device)
    });
    let file = file.ok()?;
    // A rebuilt program often gets its old inode again, but then with a new generation.
    let generation = generation(&file).filter(|_| inode.generation != 0);
    let is_same_generation = generation.map(|it| u64::from(it) == inode.generation);

    // `cp` keeps even the generation of the file that it overwrites, and `cp -p` an old mtime.
    let metadata = file.metadata().ok()?;
    let ctime = Duration::new(
        metadata.ctime().try_into().ok()?,
        metadata.ctime_nsec() as u32,
    );
    let changed = (metadata.modified().ok()?).max(UNIX_EPOCH.checked_add(ctime)?);
    let mapped = features.mapped_by.and_then(wall_time);
    let is_changed = (mapped.iter().chain(&features.written)).any(|&it| it < changed);
    // A copy of the recording is younger than anything, so its own age proves nothing.
    (!is_changed && is_same_generation.unwrap_or(mapped.is_some())).then_some(file)
}

fn generation(file: &File) -> Option<u32> {
    // File systems write an int, though the request speaks of a long.
    let mut words = [0_u32; 2];
    // SAFETY: the buffer has room for either.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut words) };
    (result == 0).then_some(words[0])
}

/// `None` if the clock has not got so far in this boot.
fn wall_time(time: Timestamp) -> Option<SystemTime> {
    // The scheduler's clock runs at the raw one's pace, and starts a moment before it.
    const HEAD_START: Duration = Duration::from_secs(2);
    let clock = time.clock_id.unwrap_or(libc::CLOCK_MONOTONIC_RAW);
    // SAFETY: zeros are a valid timespec, which is all that the call writes.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        (clock >= 0 && libc::clock_gettime(clock, &raw mut now) == 0).then_some(now)?
    };
    let now = Duration::new(now.tv_sec.try_into().ok()?, now.tv_nsec as u32);
    let then = Duration::from_nanos(time.nanoseconds);
    let wall = SystemTime::now().checked_sub(now.saturating_sub(then));
    wall.filter(|_| then <= now + HEAD_START)
}
