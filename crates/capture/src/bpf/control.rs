//! What user space switches while the programs run.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Loaded, Mapping, types};
use crate::error::Error;

pub(crate) struct Control(Mapping);

impl Control {
    pub fn of(object: &Loaded) -> Result<Self, Error> {
        object.mapping(".data.control").map(Self)
    }

    pub fn set_counting(&self, on: bool) {
        let counting = self.0.u32(offset_of!(types::control, counting));
        counting.store(on.into(), SeqCst);
    }

    pub fn generation(&self) -> &AtomicU32 {
        self.0.u32(offset_of!(types::control, generation))
    }

    /// Call it before counting starts.
    pub fn set_return_trampolines(&self, addresses: [u64; 2]) {
        for (place, address) in self.trampoline_places().zip(addresses) {
            place.store(address, SeqCst);
        }
    }

    /// Those that the kernel has.
    pub fn return_trampolines(&self) -> Vec<u64> {
        let addresses = self.trampoline_places().map(|it| it.load(SeqCst));
        addresses.filter(|&it| it != 0).collect()
    }

    fn trampoline_places(&self) -> impl Iterator<Item = &AtomicU64> {
        let first = offset_of!(types::control, return_trampolines);
        [first, first + size_of::<u64>()]
            .into_iter()
            .map(|at| self.0.u64(at))
    }
}
