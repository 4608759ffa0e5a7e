//! Kernel symbols, moved to where the recorded boot put their code.

use std::rc::Rc;

use kflame_objects::{Kallsyms, KernelSymbol};

use crate::sideband::Machine;

pub(super) const PAGE_BYTES: u64 = 4096;

/// Symbols, and what turns a recorded address into one of theirs.
#[derive(Clone)]
pub(super) struct Table {
    pub symbols: Rc<Kallsyms>,
    pub shift: u64,
}

impl Table {
    /// With the offset into it. Of several names, perf takes the last.
    pub fn symbol_at(&self, address: u64) -> Option<(KernelSymbol<'_>, u64)> {
        let address = address.wrapping_add(self.shift);
        let first = self.symbols.containing(address)?;
        let aliases = self.symbols.aliases(first.address);
        let symbol = aliases
            .filter(|it| !marks_a_section(it.name))
            .last()
            .unwrap_or(first);
        Some((symbol, address - symbol.address))
    }

    /// Only a table that did not have to move can know where modules lay.
    pub fn is_unmoved(&self) -> bool {
        self.shift == 0
    }

    /// perf takes the kernel to end with its code or, in later versions, its data.
    pub fn ends_as_recorded(&self, machine: &Machine) -> Option<bool> {
        let end = machine.kernel_text()?.end.wrapping_add(self.shift);
        let address_of = |name| self.symbols.address_of(name);
        Some(address_of("_etext")? == end || address_of("_edata") == Some(end))
    }

    /// Whether the recorded kernel's size shows that these symbols are another's.
    pub fn is_of_other_size(&self, machine: &Machine) -> bool {
        const LEAST_DATA_BYTES: u64 = 1 << 20;
        let Some(end) = machine.kernel_text().map(|it| it.end) else {
            return false;
        };
        // An older perf gives the next module's start as the kernel's end.
        let is_exact = !matches!(end % PAGE_BYTES, 0 | 0xfff);
        let past_code = |etext| end.wrapping_add(self.shift).saturating_sub(etext);
        let address_of = |name| self.symbols.address_of(name);
        // A list of code alone cannot tell where the data ends.
        let may_end_with_data = address_of("_edata").is_none()
            && address_of("_etext").map(past_code) > Some(LEAST_DATA_BYTES);
        is_exact && !may_end_with_data && self.ends_as_recorded(machine) == Some(false)
    }

    pub fn relocated(symbols: &Rc<Kallsyms>, machine: &Machine) -> Option<Self> {
        let (name, recorded) = machine.kernel_text()?.reference.as_ref()?;
        let shift = symbols.address_of(name)?.wrapping_sub(*recorded);
        let symbols = symbols.clone();
        (!symbols.hidden()).then_some(Self { symbols, shift })
    }
}

fn marks_a_section(name: &str) -> bool {
    matches!(name, "_text" | "_stext" | "_sinittext")
        || name.starts_with("__") && (name.ends_with("text_start") || name.ends_with("text_end"))
}
