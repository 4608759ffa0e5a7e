//! The kernel's text symbols, as /proc/kallsyms gives them.

use std::{fmt, fs::File, io::Read, ops::Range, path::Path, sync::OnceLock};

use crate::{Error, name_index::NameIndex, names::base_name};

/// kallsyms gives no sizes. This is the most that the last symbol of a module is taken to span.
const LAST_SYMBOL_SPAN: u64 = 64 << 10;

/// A named place in the kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// `None` for the kernel proper; `bpf` for BPF programs and trampolines.
    pub module: Option<&'a str>,
    /// Zero when the kernel hides addresses.
    pub address: u64,
}

/// A snapshot of the text symbols, in address order, without the `__pfx_` and `__cfi_` padding
/// that precedes functions.
pub struct Symbols {
    text: String,
    entries: Vec<Entry>,
    by_base_name: OnceLock<NameIndex>,
}

/// A symbol whose strings are ranges of `Symbols::text`.
struct Entry {
    address: u64,
    name: Range<u32>,
    module: Range<u32>,
    boot_only: bool,
}

impl Symbols {
    /// Takes a new snapshot of the running kernel, with the modules and BPF programs it has now.
    pub fn read() -> Result<Self, Error> {
        Self::read_from(Path::new("/proc/kallsyms"))
    }

    pub(crate) fn read_from(path: &Path) -> Result<Self, Error> {
        // Files in /proc report no size, and this one has several megabytes.
        let mut bytes = Vec::with_capacity(16 << 20);
        File::open(path)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .map_err(|error| Error::read(path, &error))?;
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        Ok(Self::parse(text))
    }

    /// Parses text in the format of /proc/kallsyms, skipping lines that are not text symbols.
    pub fn parse(text: impl Into<String>) -> Self {
        let text = text.into();
        let mut entries = Vec::with_capacity(text.len() / 48);
        let mut in_boot_text = false;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            if let Some(mut entry) = parse_line(&text, start..end) {
                // Found by position in the file, which works with hidden addresses too.
                match slice(&text, &entry.name) {
                    "_sinittext" => in_boot_text = true,
                    "_einittext" => in_boot_text = false,
                    _ => {}
                }
                entry.boot_only = in_boot_text && entry.module.is_empty();
                entries.push(entry);
            }
            start = end + 1;
        }
        // Stable, because the kernel names an address by the first of its aliases.
        entries.sort_by_key(|entry| entry.address);
        Self {
            text,
            entries,
            by_base_name: OnceLock::new(),
        }
    }

    /// Whether the kernel gave every address as zero.
    pub fn hidden(&self) -> bool {
        self.entries.last().is_none_or(|entry| entry.address == 0)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every symbol, in address order.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.len()).map(|position| self.at(position))
    }

    /// Every symbol with exactly this name, in address order.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Symbol<'a>> {
        self.family(base_name(name))
            .map(|position| self.at(position))
            .filter(move |symbol| symbol.name == name)
    }

    /// The symbol whose code holds this address.
    ///
    /// Code loaded after the snapshot may be taken for the tail of the module or BPF program
    /// before it: take a new snapshot when either may have come or gone.
    pub fn containing(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.entries.partition_point(|e| e.address <= address);
        let start = self.entries[..after].last()?.address;
        if start == 0 {
            return None;
        }
        let mut aliases = self.aliases(start);
        let symbol = aliases.next()?;
        let ends_text = |symbol: Symbol| matches!(symbol.name, "_etext" | "_einittext");
        if ends_text(symbol) || aliases.any(ends_text) {
            return None;
        }
        let bounded = after < self.len() && self.at(after).module == symbol.module;
        (bounded || address - start < LAST_SYMBOL_SPAN).then_some(symbol)
    }

    /// Every symbol that starts at this address.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let first = self.entries.partition_point(|e| e.address < address);
        (first..self.len())
            .map(|position| self.at(position))
            .take_while(move |symbol| address != 0 && symbol.address == address)
    }

    /// The positions of the symbols that start among these addresses.
    pub(crate) fn positions_in(&self, addresses: &Range<u64>) -> Range<usize> {
        let below = |address| self.entries.partition_point(|e| e.address < address);
        below(addresses.start)..below(addresses.end)
    }

    /// Each built-in module with an init function, from the data symbols named
    /// `__initcall__kmod_MODULE__COUNTER_LINE_FUNCTIONLEVEL`. They need CONFIG_KALLSYMS_ALL.
    pub(crate) fn initcalls(&self) -> impl Iterator<Item = (&str, &str)> {
        const MARK: &str = " __initcall__kmod_";
        memchr::memmem::find_iter(self.text.as_bytes(), MARK).filter_map(|start| {
            let line = self.text[start + MARK.len()..].lines().next()?;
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

    pub(crate) fn at(&self, position: usize) -> Symbol<'_> {
        let entry = &self.entries[position];
        Symbol {
            name: slice(&self.text, &entry.name),
            module: (!entry.module.is_empty()).then(|| slice(&self.text, &entry.module)),
            address: entry.address,
        }
    }

    /// Whether this is `__init` code, which the kernel frees after boot.
    pub(crate) fn is_boot_only(&self, position: usize) -> bool {
        self.entries[position].boot_only
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Symbols({})", self.len())
    }
}

fn slice<'a>(text: &'a str, range: &Range<u32>) -> &'a str {
    &text[range.start as usize..range.end as usize]
}

/// Parses `ADDRESS TYPE NAME`, with `\t[MODULE]` after it for a module's symbol.
fn parse_line(text: &str, span: Range<usize>) -> Option<Entry> {
    let line = &text.as_bytes()[span.clone()];
    let digits = match line.get(16) {
        Some(b' ') if line[8] != b' ' => 16,
        _ => memchr::memchr(b' ', line)?,
    };
    let [_, b't' | b'T' | b'w' | b'W', b' ', rest @ ..] = &line[digits..] else {
        return None;
    };
    if rest.is_empty() || rest.starts_with(b"__pfx_") || rest.starts_with(b"__cfi_") {
        return None;
    }
    let address = u64::from_str_radix(&text[span.start..span.start + digits], 16).ok()?;
    let end = u32::try_from(span.end).ok()?;
    let start = end - rest.len() as u32;
    let (name, module) = match rest {
        [.., b']'] => {
            let bracket = memchr::memrchr(b'[', rest)?;
            let name_len = rest[..bracket].trim_ascii_end().len() as u32;
            (start..start + name_len, start + bracket as u32 + 1..end - 1)
        }
        _ => (start..end, 0..0),
    };
    Some(Entry {
        address,
        name,
        module,
        boot_only: false,
    })
}
