//! The names of flags and other constants, from constants.txt.

use std::sync::LazyLock;

use crate::Abi;

/// A value has this name if its bits under `mask` equal `value`.
#[derive(Debug, PartialEq, Eq)]
pub struct Constant {
    pub name: &'static str,
    pub value: u64,
    pub mask: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Set {
    pub name: &'static str,
    /// Each constant is a whole value, so one without a name is an ordinary number.
    pub is_enum: bool,
    pub constants: Vec<Constant>,
}

/// Every set of this ABI.
pub fn sets(abi: Abi) -> &'static [Set] {
    static SETS: LazyLock<[Vec<Set>; 3]> = LazyLock::new(|| Abi::ALL.map(parse));
    &SETS[abi as usize]
}

fn parse(abi: Abi) -> Vec<Set> {
    let mut sets: Vec<Set> = Vec::new();
    let lines = include_str!("constants.txt").lines();
    let lines = lines.filter(|line| !line.starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    while let Some(word) = words.next() {
        if let "enum" | "flags" = word {
            sets.push(Set {
                name: words.next().expect("a set has a name"),
                is_enum: word == "enum",
                constants: Vec::new(),
            });
            continue;
        }
        let set = sets.last_mut().expect("a constant is in a set");
        let (name, numbers) = word.split_once('=').expect("a constant has a value");
        let (usual, arm64) = numbers.split_once(",arm64=").unwrap_or((numbers, numbers));
        let numbers = if abi == Abi::Arm64 { arm64 } else { usual };
        let (value, mask) = match numbers.split_once('/') {
            Some((value, mask)) => (number(value), number(mask)),
            None if set.is_enum || numbers == "0" => (number(numbers), u64::MAX),
            None => (number(numbers), number(numbers)),
        };
        set.constants.push(Constant { name, value, mask });
    }
    sets
}

fn number(text: &str) -> u64 {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.expect("a constant is a number")
}
