//! Where an address is certain to be memory, and no device.

use std::ops::Range;

use crate::Kernel;

/// Even with five levels of page tables
const USER_SPACE: Range<u64> = 0..1 << 56;
/// The kernel's image and its modules, up to the fixed mappings of devices such as the APIC.
const X86_IMAGE_AND_MODULES: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_ff00_0000;

pub struct PlainMemory {
    pub fixed: Vec<Range<u64>>,
    /// The address of the variable that holds the end of the direct map, which lies lowest.
    pub high_memory: Option<u64>,
}

impl Kernel {
    /// Without CONFIG_KALLSYMS_ALL, or with hidden addresses, less of it is known.
    pub fn plain_memory(&self) -> PlainMemory {
        let symbols = self.symbols().ok();
        let variable = |name| symbols?.landmark(name);
        let image = || Some(symbols?.address_of("_stext")?..variable("_end")?);
        let code = match cfg!(target_arch = "x86_64") {
            true => Some(X86_IMAGE_AND_MODULES),
            false => image().filter(|it| !it.is_empty()),
        };
        PlainMemory {
            fixed: [USER_SPACE].into_iter().chain(code).collect(),
            high_memory: variable("high_memory"),
        }
    }
}
