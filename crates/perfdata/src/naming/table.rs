//! Kernel symbols, moved to where the recorded boot put their code.

use std::rc::Rc;

use kflame_objects::{Kallsyms, KernelSymbol};

use crate::sideband::Machine;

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
