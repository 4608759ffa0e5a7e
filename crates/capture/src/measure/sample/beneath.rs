//! The functions that a sample must lie beneath.

use kflame_kernel::{Symbol, Symbols};
use kflame_profile::Frame;
use rustc_hash::FxHashMap;

/// Functions by the names that the kernel gives their frames, so a reloaded module still matches.
#[derive(Clone, Debug, Default)]
pub struct FunctionSet(FxHashMap<String, Vec<(Option<String>, u64)>>);

impl FunctionSet {
    pub fn insert(&mut self, symbol: Symbol<'_>) {
        let places = self.0.entry(symbol.name.to_owned()).or_default();
        let module = symbol.frame(symbol.address).module;
        places.push((module, symbol.address));
    }

    /// Where it has all of a module's namesakes, the name alone will do, and so outlives a rebuild.
    pub(super) fn widened(&self, symbols: &Symbols) -> Self {
        let mut wide = self.clone();
        for (name, places) in &mut wide.0 {
            let exact = &self.0[name];
            for (module, address) in places {
                let is_held = |symbol: Symbol| exact.iter().any(|it| it.1 == symbol.address);
                let namesakes = symbols.named(name);
                if namesakes
                    .filter(|it| it.module == module.as_deref())
                    .all(is_held)
                {
                    *address = 0;
                }
            }
        }
        wide
    }

    pub(super) fn holds(&self, frame: &Frame) -> bool {
        let mut places = self.0.get(&frame.name).into_iter().flatten();
        places.any(|(module, address)| {
            let cannot_tell_apart = frame.namesake == 0 || *address == 0;
            *module == frame.module && (cannot_tell_apart || frame.namesake == *address)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bpf_program_is_found_though_its_frame_has_no_module() {
        let symbols = Symbols::parse("ffffffffc0001080 t bpf_prog_1_f\t[bpf]\n");
        let mut set = FunctionSet::default();
        symbols.iter().for_each(|it| set.insert(it));
        assert!(set.widened(&symbols).holds(&Frame::kernel("bpf_prog_1_f")));
    }

    #[test]
    fn namesakes_that_were_all_wanted_are_found_wherever_they_move() {
        let symbols =
            Symbols::parse("ffffffffc0001080 t twin\t[drv]\nffffffffc00020c0 t twin\t[drv]\n");
        let found = |wanted: usize| {
            let mut set = FunctionSet::default();
            symbols.iter().take(wanted).for_each(|it| set.insert(it));
            let frames = [0x1080, 0x20c0, 0x9100].map(|place| Frame {
                module: Some("drv".into()),
                namesake: 0xffffffffc0000000 + place,
                ..Frame::kernel("twin")
            });
            frames.map(|it| set.widened(&symbols).holds(&it))
        };
        assert_eq!(found(1), [true, false, false]);
        assert_eq!(found(2), [true; 3]);
    }
}
