//! A quicker way to the kernel's symbols than /proc/kallsyms.

use std::fs::File;

use kflame_kernel::{Kernel, Symbols};

use crate::bpf::types::kallsyms_settings;
use crate::bpf::{LoadTarget, Parts, Unloaded, iterate};
use crate::unwinding::OwnTypes;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kallsyms.bpf.o"));
const PROGRAM: &str = "kflame_kallsyms";

/// It reads as that file does, less most of the lines that [`Symbols`] skips. `None` if the kernel
/// refuses the iterator.
pub fn open_kallsyms(kernel: &Kernel) -> Option<File> {
    let mut object = Unloaded::open(OBJECT).ok()?;
    let types = OwnTypes(kernel.btf().ok()?, kernel.types(None).ok()?);
    let member = |name| Some(types.offset(&format!("kallsym_iter.{name}"))? as u32);
    let start = |name: &str| {
        name.as_bytes()
            .first_chunk()
            .map_or(0, |it| u32::from_ne_bytes(*it))
    };
    let settings = kallsyms_settings {
        kept_data: Symbols::KEPT_DATA.map(start),
        value: member("value")?,
        r#type: member("type")?,
        name: member("name")?,
        module_name: member("module_name")?,
        exported: member("exported")?,
        show_value: member("show_value")?,
    };
    object.set(".rodata.kallsyms", &settings).ok()?;
    let object = object.load(&[PROGRAM]).ok()?;
    let target = LoadTarget::iterator(kernel.btf().ok()?.function("bpf_iter_ksym")?);
    let program = object.template(PROGRAM).load(&Parts::default(), target);
    iterate(&program.ok()?).ok()
}
