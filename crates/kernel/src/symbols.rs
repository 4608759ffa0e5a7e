//! The running kernel's text symbols, with an index by name.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader},
    ops::Deref,
    path::Path,
    sync::OnceLock,
};

use kflame_objects::Kallsyms;
pub use kflame_objects::KernelSymbol as Symbol;

use crate::{Error, name_index::NameIndex, names::base_name};

const INITCALL: &str = "__initcall__kmod_";
/// The data symbols whose addresses are kept.
const LANDMARKS: [&str; 2] = ["high_memory", "_end"];

/// A snapshot of /proc/kallsyms.
pub struct Symbols {
    table: Kallsyms,
    /// What follows [`INITCALL`] in the names that start so.
    initcalls: Vec<Box<str>>,
    landmarks: [u64; LANDMARKS.len()],
    by_base_name: OnceLock<NameIndex>,
}

impl Symbols {
    /// How the names start that are of use although they are not code.
    pub const KEPT_DATA: [&str; 3] = [INITCALL, LANDMARKS[0], LANDMARKS[1]];

    /// Takes a new snapshot of the running kernel, with the modules and BPF programs it has now.
    pub fn read() -> Result<Self, Error> {
        Self::read_from(Path::new("/proc/kallsyms"))
    }

    pub(crate) fn read_from(path: &Path) -> Result<Self, Error> {
        let read = File::open(path).and_then(Self::of_file);
        read.map_err(|error| Error::read(path, &error))
    }

    /// With variables too, of which a kernel lists its own only with CONFIG_KALLSYMS_ALL.
    pub(crate) fn read_with_data(path: &Path) -> Result<Self, Error> {
        let read = File::open(path).and_then(|it| Self::of_lines(BufReader::new(it), true));
        read.map_err(|error| Error::read(path, &error))
    }

    pub(crate) fn of_file(file: File) -> io::Result<Self> {
        Self::of_lines(BufReader::with_capacity(32 << 10, file), false)
    }

    /// Parses text in the format of /proc/kallsyms, skipping lines that are not text symbols.
    pub fn parse(text: impl AsRef<str>) -> Self {
        Self::of_lines(text.as_ref().as_bytes(), false).expect("memory can always be read")
    }

    fn of_lines(lines: impl BufRead, with_data: bool) -> io::Result<Self> {
        let (mut initcalls, mut landmarks) = (Vec::new(), [0; LANDMARKS.len()]);
        let table = Kallsyms::read(lines, with_data, |line| {
            let name = line.split_once(' ').and_then(|(_, rest)| rest.get(2..));
            initcalls.extend(name.and_then(|it| it.strip_prefix(INITCALL)).map(Box::from));
            if let Some(index) = LANDMARKS.iter().position(|&it| Some(it) == name) {
                let address = line.split(' ').next().unwrap_or_default();
                landmarks[index] = u64::from_str_radix(address, 16).unwrap_or(0);
            }
        })?;
        Ok(Self {
            table,
            initcalls,
            landmarks,
            by_base_name: OnceLock::new(),
        })
    }

    /// Every symbol with exactly this name, in address order.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.family(base_name(name))
            .map(|position| self.at(position))
            .filter(move |symbol| symbol.name == name)
    }

    /// Whether the kernel proper has a function of this name, if only as a compiler's copy.
    pub fn has_function(&self, name: &str) -> bool {
        self.family(name).any(|it| self.at(it).module.is_none())
    }

    pub(crate) fn landmark(&self, name: &str) -> Option<u64> {
        let index = LANDMARKS.iter().position(|&it| it == name)?;
        Some(self.landmarks[index]).filter(|&address| address != 0)
    }

    /// How far it is from a symbol's address to the next symbol of the same module.
    pub fn bytes_from(&self, address: u64) -> Option<u32> {
        let next = self
            .positions_in(&(address.checked_add(1)?..u64::MAX))
            .next()?;
        let (symbol, next) = (self.containing(address)?, self.at(next));
        (next.module == symbol.module).then(|| (next.address - address).try_into().ok())?
    }

    /// Each built-in module with an init function, from the data symbols named
    /// `__initcall__kmod_MODULE__COUNTER_LINE_FUNCTIONLEVEL`. They need CONFIG_KALLSYMS_ALL.
    pub(crate) fn initcalls(&self) -> impl Iterator<Item = (&str, &str)> {
        self.initcalls.iter().filter_map(|line| {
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
