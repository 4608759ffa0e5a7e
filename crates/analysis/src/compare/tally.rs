//! Gives each stack, timed or sampled, to the innermost hooked function in it.

use std::collections::HashMap;

use kflame_kernel::{Function, Symbols};
use kflame_profile::{Frame, Profile, bpf_program_name};

/// What both sides saw of one function, without the hooked functions that it called.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub function: String,
    pub cpu_ns: u64,
    /// Its own calls, and those that it made to hooked functions.
    pub hooked_calls: u64,
    pub samples: u64,
}

/// Finds a frame's function, by its index.
pub struct Owners<'a> {
    functions: &'a [&'a Function],
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Owners<'a> {
    pub fn new(functions: &'a [&'a Function], symbols: &'a Symbols) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (index, function) in functions.iter().enumerate() {
            // A sampled frame may bear any of the function's aliases.
            let aliases = symbols.aliases(function.address).map(|it| it.name);
            for name in aliases.chain([function.name.as_str()]) {
                by_name.entry(name).or_default().push(index);
            }
        }
        Self { functions, by_name }
    }

    fn of(&self, frame: &Frame) -> Option<usize> {
        let cold = frame.name.split_once(".cold").map(|(name, _)| name);
        let mut named = self.by_name.get(cold.unwrap_or(&frame.name))?.iter();
        named
            .find(|&&index| {
                let function = self.functions[index];
                let same_place = [0, function.address].contains(&frame.namesake);
                function.module == frame.module && (same_place || function.address == 0)
            })
            .copied()
    }

    /// A metric's sum for each function, over the stacks in which it is one of the innermost
    /// `levels` hooked functions. Nothing outside one of kflame's programs is charged for it.
    pub fn sums(&self, profile: &Profile, metric_index: usize, levels: usize) -> Vec<u64> {
        let (mut sums, mut ids) = (vec![0; self.functions.len()], Vec::new());
        for (node, value) in profile.stacks(metric_index) {
            profile.path(node, &mut ids);
            let outwards = ids.iter().rev().map(|&id| profile.frame(id));
            let frames = outwards.take_while(|frame| !is_probe(frame));
            for index in frames.filter_map(|frame| self.of(frame)).take(levels) {
                sums[index] += value;
            }
        }
        sums
    }
}

fn is_probe(frame: &Frame) -> bool {
    bpf_program_name(&frame.name).is_some_and(|it| it.starts_with("kflame_"))
}

#[cfg(test)]
mod tests {
    use kflame_profile::Metric;

    use super::*;

    #[test]
    fn a_sample_belongs_to_the_innermost_function_unless_it_is_in_a_probe() {
        let mut profile = Profile::new(vec![Metric::count("samples")]);
        let stacks = [
            ("x a y", 1),
            ("a b y", 2),
            ("a b.cold", 4),
            ("a alias_of_b", 8),
            ("a bpf_prog_0_kflame_fentry y", 16),
            ("a bpf_prog_0_firewall", 32),
            ("a bpf_prog_0_kflame_fentry interrupt b", 64),
            ("x", 128),
        ];
        for (stack, samples) in stacks {
            let frame = |name: &str| Frame::kernel(name.replace("_0_", "_0123456789abcdef_"));
            let ids = stack.split(' ').map(|it| profile.intern(frame(it)));
            let ids: Vec<_> = ids.collect();
            let node = profile.stack(&ids, false);
            profile.add(node, 0, samples);
        }
        let symbols = Symbols::parse(
            "ffffffff81000100 t a\nffffffff81000200 t alias_of_b\nffffffff81000200 t b\n",
        );
        let functions = [("a", 0x100), ("b", 0x200)].map(|(name, offset)| Function {
            name: name.into(),
            module: None,
            address: 0xffffffff81000000 + offset,
            namesake: None,
            offset: 0,
            unique_name: true,
            by_glob: false,
        });
        let functions = functions.each_ref();
        let owners = Owners::new(&functions, &symbols);
        assert_eq!(owners.sums(&profile, 0, 1), [1 + 32, 2 + 4 + 8 + 64]);
        assert_eq!(owners.sums(&profile, 0, 2), [33 + 2 + 4 + 8, 78]);
    }
}
