//! The running kernel's text symbols, with an index by name.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader},
    ops::Deref,
    path::Path,
    sync::OnceLock,
};

pub use kflame_objects::KernelSymbol as Symbol;
use kflame_objects::{Kallsyms, can_name_function};

use crate::{Error, name_index::NameIndex, names::base_name};

const INITCALL: &str = "__initcall__kmod_";

/// A snapshot of /proc/kallsyms.
pub struct Symbols {
    table: Kallsyms,
    by_base_name: OnceLock<NameIndex>,
}

impl Symbols {
    /// Takes a new snapshot of the running kernel, with the modules and BPF programs it has now.
    pub fn read() -> Result<Self, Error> {
        Self::read_from(Path::new("/proc/kallsyms"))
    }

    pub(crate) fn read_from(path: &Path) -> Result<Self, Error> {
        Self::read_until(path, |_| false)
    }

    /// Stops after the line that `is_last` picks. The kernel takes long to print each.
    pub(crate) fn read_until(
        path: &Path,
        is_last: impl FnMut(&[u8]) -> bool,
    ) -> Result<Self, Error> {
        let bytes = useful_lines(path, is_last).map_err(|error| Error::read(path, &error))?;
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        Ok(Self::parse(text))
    }

    /// Parses text in the format of /proc/kallsyms, skipping lines that are not text symbols.
    pub fn parse(text: impl Into<String>) -> Self {
        Self {
            table: Kallsyms::parse(text),
            by_base_name: OnceLock::new(),
        }
    }

    /// Every symbol with exactly this name, in address order.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.family(base_name(name))
            .map(|position| self.at(position))
            .filter(move |symbol| symbol.name == name)
    }

    /// Each built-in module with an init function, from the data symbols named
    /// `__initcall__kmod_MODULE__COUNTER_LINE_FUNCTIONLEVEL`. They need CONFIG_KALLSYMS_ALL.
    pub(crate) fn initcalls(&self) -> impl Iterator<Item = (&str, &str)> {
        memchr::memmem::find_iter(self.text().as_bytes(), INITCALL).filter_map(|start| {
            let line = self.text()[start + INITCALL.len()..].lines().next()?;
            let (module, rest) = line.split_once("__")?;
            let call = rest.splitn(3, '_').nth(2)?;
            let numbered = call.strip_suffix('s').unwrap_or(call);
            let named = || {
                ["early", "rootfs", "con"]
                    .iter()
                    .find_map(|it| call.strip_suffix(it))
            };
            let function = numbered.strip_suffix(|c: char| c.is_ascii_digit());
            Some((module, function.or_else(named)?))
        })
    }

    /// The positions of a function, its namesakes and the compiler's copies of them.
    pub(crate) fn family(&self, base: &str) -> impl Iterator<Item = usize> {
        let base_at = |position: usize| base_name(self.at(position).name);
        let build = || NameIndex::build(self.len() as u32, |i| Some(base_at(i as _).as_bytes()));
        self.by_base_name
            .get_or_init(build)
            .candidates(base.as_bytes())
            .map(|position| position as usize)
            .filter(move |&position| base_at(position) == base)
    }
}

/// Padding and data are most of the file, and are never held.
fn useful_lines(path: &Path, mut is_last: impl FnMut(&[u8]) -> bool) -> io::Result<Vec<u8>> {
    let mut file = BufReader::new(File::open(path)?);
    // Files in /proc report no size. Room that stays unused costs no memory.
    let mut kept = Vec::with_capacity(16 << 20);
    loop {
        let start = kept.len();
        if file.read_until(b'\n', &mut kept)? == 0 || is_last(&kept[start..]) {
            return Ok(kept);
        }
        let line = &kept[start..];
        let is_useful = match &line[memchr::memchr(b' ', line).unwrap_or(0)..] {
            [_, b't' | b'T' | b'w' | b'W', _, name @ ..] => can_name_function(name),
            [_, _, _, name @ ..] => name.starts_with(INITCALL.as_bytes()),
            _ => false,
        };
        if !is_useful {
            kept.truncate(start);
        }
    }
}

impl Deref for Symbols {
    type Target = Kallsyms;

    fn deref(&self) -> &Kallsyms {
        &self.table
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Symbols({})", self.len())
    }
}
