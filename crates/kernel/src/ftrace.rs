//! The functions that ftrace can hook. fentry and kprobe-multi reach no others.

use crate::{Error, Symbol, Symbols, Tracefs, name_index::NameIndex};

pub(crate) enum Traceable {
    /// The sorted start addresses. Only these tell namesakes apart.
    Addresses(Vec<u64>),
    Names(Names),
}

/// The lines of available_filter_functions: `NAME` or `NAME [MODULE]`.
pub(crate) struct Names {
    text: String,
    /// Where each line starts, and then where one more would.
    starts: Vec<usize>,
    index: NameIndex,
}

impl Traceable {
    /// Slow: the kernel looks up a symbol for each of some 50,000 lines.
    pub(crate) fn read(tracefs: &Tracefs, symbols: &Symbols) -> Result<Self, Error> {
        // The list with addresses came in Linux 6.5.
        if !symbols.hidden()
            && let Ok(text) = tracefs.read("available_filter_functions_addrs")
        {
            return Ok(Self::Addresses(function_starts(&text, symbols)));
        }
        let text = tracefs.read("available_filter_functions")?;
        Ok(Self::Names(Names::parse(text)))
    }

    pub(crate) fn contains(&self, symbol: Symbol, symbols: &Symbols) -> bool {
        match self {
            Self::Addresses(starts) => starts.binary_search(&symbol.address).is_ok(),
            // ftrace lists a function under only one of its aliases.
            Self::Names(names) => {
                names.contains(symbol) || symbols.aliases(symbol.address).any(|s| names.contains(s))
            }
        }
    }
}

/// ftrace gives the address of the patched instruction, which may lie a little inside the function.
fn function_starts(text: &str, symbols: &Symbols) -> Vec<u64> {
    let start = |line: &str| {
        let (address, name) = line.split_once(' ')?;
        if name.starts_with("__ftrace_invalid_address__") {
            return None;
        }
        let symbol = symbols.containing(u64::from_str_radix(address, 16).ok()?)?;
        Some(symbol.address)
    };
    let mut starts: Vec<u64> = text.lines().filter_map(start).collect();
    starts.sort();
    starts
}

impl Names {
    fn parse(text: String) -> Self {
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
        let starts: Vec<usize> = [0].into_iter().chain(ends.map(|end| end + 1)).collect();
        let name = |number| Some(line(&text, &starts, number).0.as_bytes());
        let index = NameIndex::build(starts.len() as u32 - 1, name);
        Self {
            text,
            starts,
            index,
        }
    }

    fn contains(&self, symbol: Symbol) -> bool {
        self.index
            .candidates(symbol.name.as_bytes())
            .any(|number| line(&self.text, &self.starts, number) == (symbol.name, symbol.module))
    }
}

fn line<'a>(text: &'a str, starts: &[usize], number: u32) -> (&'a str, Option<&'a str>) {
    let line = &text[starts[number as usize]..starts[number as usize + 1] - 1];
    match line.strip_suffix(']').and_then(|l| l.split_once(" [")) {
        Some((name, module)) => (name, Some(module)),
        None => (line, None),
    }
}
