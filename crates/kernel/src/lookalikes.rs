//! Whether a function's BTF may be that of a namesake which has no symbol, as an inlined one.
//!
//! pahole before 1.25 gives a symbol the first prototype of that name that it meets. fentry saves
//! only the arguments that BTF lists, so with too few the function runs on with garbage.

use crate::{
    Function, Kernel,
    names::{base_name, has_suffix},
};

/// How many symbols on each side are asked.
const NEIGHBOURS: usize = 8;
/// One is too few, since two functions of a file can both have namesakes in the same other file.
const WITNESSES: usize = 2;

/// The first pahole that can check, and the first kernel whose build asks it to.
const CHECKING_PAHOLE: u32 = 125;
const CHECKING_KERNEL: (u32, u32) = (6, 4);

impl Kernel {
    /// Whether pahole has left out each function whose namesakes differ in prototype. Modules are
    /// built with the kernel's flags for it, so the answer holds for them too.
    pub fn btf_has_checked_prototypes(&self) -> bool {
        let by_config = || {
            let pahole = self.config("PAHOLE_VERSION").and_then(|it| it.parse().ok());
            self.version() >= CHECKING_KERNEL && pahole >= Some(CHECKING_PAHOLE)
        };
        *self
            .checked_prototypes
            .get_or_init(|| by_config() || self.describes_clones() == Some(true))
    }

    /// The flags that make pahole check also make it describe functions that exist only as clones.
    fn describes_clones(&self) -> Option<bool> {
        let (symbols, btf) = (self.symbols().ok()?, self.btf().ok()?);
        let names = symbols
            .iter()
            .filter(|it| it.module.is_none())
            .map(|it| it.name);
        let clones = names.filter(|name| has_suffix(name, "isra") || has_suffix(name, "constprop"));
        let mut only_cloned = clones
            .map(base_name)
            .filter(|it| symbols.named(it).next().is_none());
        Some(only_cloned.any(|name| btf.function(name).is_some()))
    }

    /// A guess, for where pahole has not checked and fentry is asked for, or is the only hook.
    ///
    /// A source file's functions lie together in memory, and in BTF too. So one that BTF has far
    /// from its neighbours is in doubt. Most of those are innocent, such as a file's only function.
    pub fn doubts_prototype(&self, function: &Function) -> bool {
        !self.btf_has_checked_prototypes() && self.lacks_witnesses(function).unwrap_or(false)
    }

    fn lacks_witnesses(&self, function: &Function) -> Option<bool> {
        let (symbols, module) = (self.symbols().ok()?, function.module.as_deref());
        let of_module = module.and_then(|it| self.module_btf(it));
        let btf = match module {
            Some(_) => of_module.as_deref()?,
            None => self.btf().ok()?,
        };
        let mut ids = btf.functions(&function.name);
        let own = btf.stretch_of(ids.next()?);
        if ids.next().is_some() {
            return Some(true);
        }
        let positions_of = |name| {
            let is_it =
                move |&it: &usize| (symbols.at(it).name, symbols.at(it).module) == (name, module);
            symbols.family(base_name(name)).filter(is_it)
        };
        let position = positions_of(&function.name).next()?;
        let around =
            position.saturating_sub(NEIGHBOURS)..symbols.len().min(position + NEIGHBOURS + 1);
        let stretches: Vec<usize> = around
            .filter(|&it| it != position && symbols.at(it).module == module)
            .map(|it| symbols.at(it).name)
            .filter(|name| positions_of(name).count() == 1)
            .filter_map(|name| Some(btf.stretch_of(btf.function(name)?)))
            .collect();
        let witnesses = stretches.iter().filter(|&&it| it == own).count();
        Some(witnesses < WITNESSES.min(stretches.len()))
    }
}
