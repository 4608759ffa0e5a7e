//! Turns the kernel's `name+0x25/0x80 [module]` into a profile's frames.

use std::sync::Arc;

use kflame_kernel::{Function, Site, Symbol, Symbols};
use kflame_profile::{CodeSite, Frame, FrameKind, Place, UNKNOWN};
use rustc_hash::{FxHashMap, FxHashSet};

/// A module's functions keep their place within a page wherever it is loaded.
const PAGE_MASK: u64 = 0xfff;

#[derive(Debug, PartialEq, Eq)]
struct Row<'a> {
    name: &'a str,
    /// The offset and the function's size. A name that was cut has lost them.
    place: Option<(u64, u64)>,
    module: Option<&'a str>,
}

impl<'a> Row<'a> {
    fn parse(text: &'a str) -> Self {
        let split = || {
            let (name, rest) = text.split_once("+0x")?;
            let (offset, rest) = rest.split_once("/0x")?;
            let (size, module) = match rest.split_once(" [") {
                Some((size, module)) => (size, Some(module.strip_suffix(']')?)),
                None => (rest, None),
            };
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            let place = Some((hex(offset)?, hex(size)?));
            Some(Self {
                name,
                place,
                module,
            })
        };
        split().unwrap_or(Self {
            // The kernel prints an address that it cannot name, and none may reach a profile.
            name: if text.starts_with("0x") {
                UNKNOWN
            } else {
                text
            },
            place: None,
            module: None,
        })
    }
}

pub(crate) struct FrameNamer {
    /// If there were none at the start, they are read for the first frame of a module.
    symbols: Option<Arc<Symbols>>,
    started_with_symbols: bool,
    pub offsets: bool,
    /// A function of one of these stays one frame, however it is rebuilt.
    hooked_modules: FxHashSet<String>,
    /// Where functions of modules that were loaded later were first seen, by place and size.
    newcomers: FxHashMap<(String, u64, u64), u64>,
}

impl FrameNamer {
    pub fn new(symbols: Arc<Symbols>, offsets: bool) -> Self {
        Self {
            symbols: Some(symbols),
            started_with_symbols: true,
            ..Self::without_symbols(offsets)
        }
    }

    /// Its frames of the kernel proper all have their address as `namesake`, even unique ones.
    pub fn without_symbols(offsets: bool) -> Self {
        Self {
            symbols: None,
            started_with_symbols: false,
            offsets,
            hooked_modules: FxHashSet::default(),
            newcomers: FxHashMap::default(),
        }
    }

    /// Each hook's own frame. A tracepoint has none.
    pub fn hooked(&mut self, sites: &[Site]) -> Vec<Option<Frame>> {
        self.hooked_modules
            .extend(sites.iter().filter_map(Site::module).map(Into::into));
        let frame = |site: &Site| match site {
            Site::Function(function) => Some(self.function(function)),
            Site::Tracepoint(_) => None,
        };
        sites.iter().map(frame).collect()
    }

    fn function(&mut self, function: &Function) -> Frame {
        let module = function.module.as_deref();
        Frame {
            namesake: self.namesake(&function.name, module, function.address, 0),
            module: function.module.clone(),
            offset: Some(function.offset.into()).filter(|&it| it != 0),
            // Unlike the offsets of its callers, this is no return address.
            site: (function.offset != 0).then(|| CodeSite::at(Place::Instruction(function.offset))),
            ..Frame::kernel(&*function.name)
        }
    }

    pub fn frame(&mut self, address: u64, text: &str) -> Frame {
        let row = Row::parse(text);
        let (whole_name, (offset, size)) = (
            self.whole_name(row.name, address),
            row.place.unwrap_or_default(),
        );
        let symbol = Symbol {
            name: whole_name.as_deref().unwrap_or(row.name),
            module: row.module,
            address: address.wrapping_sub(offset),
        };
        let mut frame = symbol.frame(address);
        frame.offset = frame.offset.filter(|_| self.offsets && row.place.is_some());
        frame.namesake = match (frame.kind, row.place) {
            (FrameKind::Kernel, Some(_)) => {
                self.namesake(row.name, row.module, symbol.address, size)
            }
            _ => 0,
        };
        frame
    }

    /// A Rust symbol can be longer than a row, and cannot be demangled without its end.
    fn whole_name(&mut self, name: &str, address: u64) -> Option<String> {
        let start = name.strip_suffix("...").filter(|it| it.starts_with("_R"))?;
        let symbol = self.symbols().containing(address)?;
        (symbol.name.starts_with(start) || start.starts_with(symbol.name))
            .then(|| symbol.name.into())
    }

    fn symbols(&mut self) -> &Symbols {
        let read = || Arc::new(Symbols::read().unwrap_or_else(|_| Symbols::parse("")));
        self.symbols.get_or_insert_with(read)
    }

    /// Tells functions of one name apart, yet keeps one function one when its module is reloaded.
    fn namesake(&mut self, name: &str, module: Option<&str>, start: u64, size: u64) -> u64 {
        if module.is_none() && !self.started_with_symbols {
            return start;
        }
        let named = self.symbols().named(name).filter(|it| it.module == module);
        let known: Vec<u64> = named.map(|symbol| symbol.address).collect();
        let is_awaited =
            known.is_empty() && module.is_some_and(|it| self.hooked_modules.contains(it));
        if known.len() == 1 || is_awaited {
            return 0;
        }
        let Some(module) = module.filter(|_| !known.contains(&start)) else {
            return start;
        };
        let moved = |&&it: &&u64| it != 0 && (it ^ start) & PAGE_MASK == 0;
        known.iter().find(moved).copied().unwrap_or_else(|| {
            let key = (format!("{module}:{name}"), start & PAGE_MASK, size);
            *self.newcomers.entry(key).or_insert(start)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn namer(offsets: bool) -> FrameNamer {
        let symbols = Symbols::parse(
            "ffffffff81000100 t show\n\
             ffffffff81000200 t show\n\
             ffffffffc0001040 t alone\t[drv]\n\
             ffffffffc0001080 t twin\t[drv]\n\
             ffffffffc00020c0 t twin\t[drv]\n",
        );
        FrameNamer::new(Arc::new(symbols), offsets)
    }

    #[test]
    fn call_sites_of_one_function_are_one_frame_unless_offsets_are_wanted() {
        for offsets in [false, true] {
            let mut namer = namer(offsets);
            let first = namer.frame(0xffffffff81000110, "show+0x10/0x80");
            let second = namer.frame(0xffffffff81000120, "show+0x20/0x80");
            assert_eq!(first != second, offsets);
        }
    }

    #[test]
    fn namesakes_are_ordered_by_address() {
        let mut namer = namer(false);
        let high = namer.frame(0xffffffff81000210, "show+0x10/0x80");
        let low = namer.frame(0xffffffff81000110, "show+0x10/0x80");
        assert!(low.namesake < high.namesake);
    }

    #[test]
    fn the_kernel_proper_needs_no_symbols() {
        let mut namer = FrameNamer::without_symbols(false);
        let high = namer.frame(0xffffffff81000210, "show+0x10/0x80");
        let low = namer.frame(0xffffffff81000110, "show+0x10/0x80");
        assert!(low.namesake < high.namesake);
        assert_eq!(low, namer.frame(0xffffffff81000120, "show+0x20/0x80"));
        assert!(namer.symbols.is_none());
    }

    #[test]
    fn a_reloaded_module_keeps_its_frames() {
        let mut namer = namer(false);
        let mut seen = Vec::new();
        for (address, text) in [
            (0xffffffffc0001050, "alone+0x10/0x40 [drv]"),
            (0xffffffffc0001090, "twin+0x10/0x40 [drv]"),
            (0xffffffffc00020d0, "twin+0x10/0x40 [drv]"),
            (0xffffffffc0100010, "late+0x10/0x40 [new]"),
            (0xffffffffc0100050, "late+0x10/0x40 [new]"),
        ] {
            let frame = namer.frame(address, text);
            assert_eq!(frame, namer.frame(address + 0x7000, text));
            assert!(!seen.contains(&frame), "{frame:?}");
            seen.push(frame);
        }
    }

    #[test]
    fn odd_rows() {
        let mut namer = namer(true);
        assert_eq!(namer.frame(1, "0xffffffffc0001000").name, UNKNOWN);
        assert_eq!(namer.frame(1, "very_long...").name, "very_long...");
        let program = namer.frame(1, "bpf_prog_0123456789abcdef_x+0x1/0x2");
        assert_eq!(program.kind, FrameKind::Bpf);
        let function = namer.frame(1, "bpf_prog_run_generic_xdp_two+0x1/0x2");
        assert_eq!(function.kind, FrameKind::Kernel);
    }

    proptest! {
        #[test]
        fn rows_parse_back(
            name in "[a-z_][a-z0-9_.]{0,30}",
            place: (u64, u64),
            module in proptest::option::of("[a-z0-9_]{1,12}"),
        ) {
            let suffix = module.as_ref().map_or(String::new(), |module| format!(" [{module}]"));
            let text = format!("{name}+{:#x}/{:#x}{suffix}", place.0, place.1);
            let row = Row { name: &name, place: Some(place), module: module.as_deref() };
            prop_assert_eq!(Row::parse(&text), row);
        }

        #[test]
        fn any_text_gives_a_frame(address: u64, text in "(bpf_prog_|\\+0x|/0x| \\[|\\]|.){0,24}") {
            let frame = namer(true).frame(address, &text);
            prop_assert!(text.starts_with(&frame.name) || frame.name == UNKNOWN);
        }
    }
}
