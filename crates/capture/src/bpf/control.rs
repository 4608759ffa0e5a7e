//! What user space switches while the programs run.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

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
}
