//! The code that libipt reads.

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use libipt_sys as sys;

use super::{Failure, allocated, checked};

/// Mostly addresses: a page of code or of its cache takes memory only once it is touched.
const MOST_MAPPED_BYTES: u64 = 2 << 30;

/// Keeps parts of files mapped, each with its cache of blocks, for any number of images.
pub struct Sections(*mut sys::pt_image_section_cache);

/// One address space.
pub struct Image(pub(super) *mut sys::pt_image);

// SAFETY: it is tied to no thread.
unsafe impl Send for Sections {}
// SAFETY: the same, and libipt locks the sections that images share.
unsafe impl Send for Image {}

impl Default for Sections {
    fn default() -> Self {
        // SAFETY: the name is optional.
        unsafe {
            let cache = allocated(sys::pt_iscache_alloc(null()));
            sys::pt_iscache_set_limit(cache, MOST_MAPPED_BYTES);
            Self(cache)
        }
    }
}

impl Default for Image {
    fn default() -> Self {
        // SAFETY: the name is optional.
        Self(allocated(unsafe { sys::pt_image_alloc(null()) }))
    }
}

impl Image {
    /// Gives the section's number. They count up, and the same part at the same place keeps its own.
    pub fn add(
        &mut self,
        sections: &mut Sections,
        path: &Path,
        offset: u64,
        addresses: &Range<u64>,
    ) -> Result<u32, Failure> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|_| Failure::NoCode)?;
        let (start, size) = (addresses.start, addresses.end - addresses.start);
        // SAFETY: all are valid, libipt copies the path, and the address space is optional.
        unsafe {
            let added = sys::pt_iscache_add_file(sections.0, path.as_ptr(), offset, size, start);
            let number = checked(added)?;
            checked(sys::pt_image_add_cached(self.0, sections.0, added, null()))?;
            Ok(number)
        }
    }
}

impl Drop for Sections {
    fn drop(&mut self) {
        // SAFETY: it is not used again, and sections count their users.
        unsafe { sys::pt_iscache_free(self.0) };
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: it is not used again: a decoder is given its image anew for each call.
        unsafe { sys::pt_image_free(self.0) };
    }
}
