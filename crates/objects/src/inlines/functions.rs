//! Finds a frame's function in a debug file's symbol table, by its name.

use std::cell::OnceCell;

use kflame_profile::demangle::kernel_name;
use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::relocation;
use super::sites::PAGE_MASK;
use crate::kallsyms::can_name_function;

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
    /// Rust functions, by the names that they are saved under.
    by_path: OnceCell<FxHashMap<String, Vec<Function>>>,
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
            by_path: OnceCell::new(),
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

    /// `None` when in doubt. `rank` and `in_page` are those of a [`kflame_profile::CodeSite`].
    pub fn find(
        &self,
        name: &str,
        rank: Option<(u32, u32)>,
        in_page: Option<u16>,
    ) -> Option<Function> {
        // A saved name ends in its number among the namesakes that its profile met.
        let numbered = name.rsplit_once('#');
        let numbered = numbered.filter(|it| it.1.parse::<u32>().is_ok());
        let name = numbered.map_or(name, |it| it.0);
        let (namesakes, rank) = match self.by_name.get(name) {
            Some(namesakes) => (namesakes, rank),
            None => (self.by_path().get(name)?, None),
        };
        if let [only] = namesakes[..] {
            return Some(only);
        }
        // The loader moves a module's sections past each other.
        let keep_order = !self.is_module
            || namesakes
                .iter()
                .all(|it| it.section == namesakes[0].section);
        if let Some((number, _)) = rank.filter(|it| keep_order && it.1 as usize == namesakes.len())
        {
            return namesakes.get(number.checked_sub(1)? as usize).copied();
        }
        let in_page = u64::from(in_page.filter(|_| !self.is_module)?);
        let mut alike = (namesakes.iter()).filter(|it| it.start & PAGE_MASK == in_page);
        alike.next().copied().filter(|_| alike.next().is_none())
    }

    fn by_path(&self) -> &FxHashMap<String, Vec<Function>> {
        self.by_path.get_or_init(|| {
            let mut by_path: FxHashMap<String, Vec<Function>> = FxHashMap::default();
            for (name, functions) in &self.by_name {
                let path = kernel_name(name);
                if *path != **name {
                    by_path.entry(path.into()).or_default().extend(functions);
                }
            }
            by_path
        })
    }
}
