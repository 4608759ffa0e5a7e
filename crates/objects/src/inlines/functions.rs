//! Finds a frame's function in a debug file's symbol table, by its name.

use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::relocation;
use crate::kallsyms::can_name_function;

/// Wherever a kernel is loaded, its functions keep their places within a page.
const PAGE_MASK: u64 = 0xfff;

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub start: u64,
    /// 0 for a label in assembly code.
    pub size: u64,
    section: Option<object::SectionIndex>,
}

pub(super) struct Functions {
    /// Namesakes are in address order.
    by_name: FxHashMap<Box<str>, Vec<Function>>,
    is_module: bool,
}

impl Functions {
    pub fn read(elf: &object::File) -> Self {
        let mut by_name: FxHashMap<Box<str>, Vec<Function>> = FxHashMap::default();
        let code = elf.symbols().filter(|it| relocation::is_code(elf, it));
        for symbol in code.filter(|it| it.kind() != SymbolKind::Section) {
            let Some(name) = symbol
                .name()
                .ok()
                .filter(|it| can_name_function(it.as_bytes()))
            else {
                continue;
            };
            let namesakes = by_name.entry(name.into()).or_default();
            namesakes.reserve_exact(1);
            namesakes.push(Function {
                start: relocation::address(elf, &symbol),
                size: symbol.size(),
                section: symbol.section_index(),
            });
        }
        for namesakes in by_name.values_mut() {
            namesakes.sort_by_key(|it| it.start);
        }
        Self {
            by_name,
            is_module: elf.kind() == ObjectKind::Relocatable,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The function that holds an address: its name, its start, and its place from 1 if it has
    /// namesakes.
    pub fn containing(&self, address: u64) -> Option<(&str, u64, Option<u32>)> {
        let holders = self.by_name.iter().filter_map(|(name, namesakes)| {
            let holds = |it: &Function| address.wrapping_sub(it.start) < it.size;
            let place = namesakes.iter().position(holds)?;
            let number = (namesakes.len() > 1).then_some(place as u32 + 1);
            Some((&**name, namesakes[place].start, number))
        });
        holders.min()
    }

    /// `None` when in doubt. `loaded_at` is where the function began in memory, and `all_loaded`
    /// gives that for every function of its name, in order; either may be unknown.
    pub fn find(
        &self,
        name: &str,
        loaded_at: u64,
        all_loaded: impl FnOnce() -> Vec<u64>,
    ) -> Option<Function> {
        let namesakes = self.by_name.get(name)?;
        if let [only] = namesakes[..] {
            return Some(only);
        } else if loaded_at <= PAGE_MASK {
            return None;
        }
        // The loader moves a module's sections past each other.
        let keep_order = !self.is_module
            || namesakes
                .iter()
                .all(|it| it.section == namesakes[0].section);
        let loaded = all_loaded();
        if keep_order && loaded.len() == namesakes.len() {
            let place = loaded.iter().position(|&it| it == loaded_at)?;
            return Some(namesakes[place]);
        }
        let mut alike = (namesakes.iter()).filter(|it| (it.start ^ loaded_at) & PAGE_MASK == 0);
        let first = alike.next().copied();
        first.filter(|_| !self.is_module && alike.next().is_none())
    }
}
