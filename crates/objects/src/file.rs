//! Opening and reading files that cannot be trusted.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use object::{ReadCache, ReadRef};

/// Several times the symbol tables of a web browser.
const MOST_BYTES_READ: u64 = 512 << 20;

/// Opens a regular file that `is_wanted` accepts.
///
/// Anything else is never opened: a FIFO would block, and opening a device can act on it.
pub fn open_regular(path: &Path, is_wanted: impl FnOnce(&Metadata) -> bool) -> io::Result<File> {
    let open = |path: &Path, flags| File::options().read(true).custom_flags(flags).open(path);
    let handle = open(path, libc::O_PATH)?;
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if !is_wanted(&metadata) {
        return Err(io::Error::other("it is not the file that was mapped"));
    }
    // The path may lead elsewhere by now. A lease on the file would block a plain open.
    let same_file = format!("/proc/self/fd/{}", handle.as_raw_fd());
    open(Path::new(&same_file), libc::O_NONBLOCK)
}

/// Refuses to read more than any real file needs, whatever its headers claim.
pub(crate) struct Rationed<'a> {
    cache: ReadCache<&'a File>,
    bytes_left: Cell<u64>,
}

impl<'a> Rationed<'a> {
    pub fn new(file: &'a File) -> Self {
        Self {
            cache: ReadCache::new(file),
            bytes_left: Cell::new(MOST_BYTES_READ),
        }
    }
}

impl<'a> ReadRef<'a> for &'a Rationed<'_> {
    fn len(self) -> Result<u64, ()> {
        (&self.cache).len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let left = self.bytes_left.get().checked_sub(size).ok_or(())?;
        self.bytes_left.set(left);
        (&self.cache).read_bytes_at(offset, size)
    }

    /// String tables are read whole.
    fn read_bytes_at_until(self, _: Range<u64>, _: u8) -> Result<&'a [u8], ()> {
        Err(())
    }
}
