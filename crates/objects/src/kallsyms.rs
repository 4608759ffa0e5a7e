//! A kernel's text symbols, in the format of /proc/kallsyms.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::ops::Range;

use crate::kernel_symbol::KernelSymbol;

/// kallsyms gives no sizes. This is the most that the last symbol of a module is taken to span.
const LAST_SYMBOL_SPAN: u64 = 64 << 10;

/// A snapshot of the text symbols, in address order, without the `__pfx_` and `__cfi_` padding
/// that precedes functions.
pub struct Kallsyms {
    text: String,
    entries: Vec<Entry>,
}

/// A symbol whose strings lie in `Kallsyms::text`. It is small, since there are so many.
struct Entry {
    address: u64,
    start: u32,
    name_bytes: u16,
    in_module: bool,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Text,
    BootText,
    /// The kernel proper, past `_etext`
    PastText,
    Data,
}

impl Entry {
    fn name<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start as usize..][..self.name_bytes.into()]
    }

    fn module<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = &text[self.start as usize + usize::from(self.name_bytes)..];
        let line = self.in_module.then(|| rest.lines().next())??;
        line.trim_ascii().strip_prefix('[')?.strip_suffix(']')
    }
}

impl Kallsyms {
    /// Parses text in the format of /proc/kallsyms, skipping lines that are not text symbols.
    pub fn parse(text: impl Into<String>) -> Self {
        let text = text.into();
        let mut entries = Vec::with_capacity(text.len() / 48);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            entries.extend(parse_line(&text, start..end, false));
            start = end + 1;
        }
        Self::new(text, entries)
    }

    /// Like [`Self::parse`], but holds no more of the text than the names of code, and `with_data`
    /// those of variables. `inspect` sees every other line.
    pub fn read(
        mut file: impl BufRead,
        with_data: bool,
        mut inspect: impl FnMut(&str),
    ) -> io::Result<Self> {
        // Room that stays unused costs no memory, and growing would.
        let (mut text, mut entries) =
            (String::with_capacity(16 << 20), Vec::with_capacity(1 << 19));
        avoid_huge_pages(text.as_ptr(), text.capacity());
        avoid_huge_pages(entries.as_ptr(), entries.capacity());
        let mut bytes = Vec::new();
        while file.read_until(b'\n', &mut bytes)? > 0 {
            let line =
                str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::from);
            let line = line.strip_suffix('\n').unwrap_or(&line);
            if let Some(entry) = parse_line(line, 0..line.len(), with_data)
                && let Ok(start) = text.len().try_into()
            {
                text.extend([&line[entry.start as usize..], "\n"]);
                entries.push(Entry { start, ..entry });
            } else {
                inspect(line);
            }
            bytes.clear();
        }
        Ok(Self::new(text, entries))
    }

    fn new(text: String, mut entries: Vec<Entry>) -> Self {
        let (mut place, mut after_boot_text) = (Place::Text, Place::Text);
        for entry in &mut entries {
            // Found by position in the file, which works with hidden addresses too.
            match entry.name(&text) {
                "_sinittext" => place = Place::BootText,
                "_einittext" if place == Place::BootText => place = after_boot_text,
                "_etext" => (place, after_boot_text) = (Place::PastText, Place::PastText),
                _ => {}
            }
            if !entry.in_module && entry.place != Place::Data {
                entry.place = place;
            }
        }
        // Stable, because the kernel names an address by the first of its aliases.
        entries.sort_by_key(|entry| entry.address);
        Self { text, entries }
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
    pub fn iter(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        (0..self.len()).map(|position| self.at(position))
    }

    /// Takes the code of the kernel proper to end where its last symbol starts.
    pub fn ended_at_last_symbol(&self) -> Option<Self> {
        let last = self.iter().filter(|it| it.module.is_none()).last()?.address;
        Some(Self::parse(format!(
            "{}\n{last:016x} T _etext\n",
            self.text
        )))
    }

    /// The address of a symbol of the kernel proper, be it code or data, in what [`Self::parse`] was given.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let text = self.text.as_bytes();
        let end = memchr::memmem::find(text, format!(" {name}\n").as_bytes())?;
        let start = memchr::memrchr(b'\n', &text[..end]).map_or(0, |it| it + 1);
        u64::from_str_radix(self.text[start..end].split(' ').next()?, 16).ok()
    }

    /// The symbol whose code holds this address.
    ///
    /// Code loaded after the snapshot may be taken for the tail of the module or BPF program
    /// before it: take a new snapshot when either may have come or gone.
    pub fn containing(&self, address: u64) -> Option<KernelSymbol<'_>> {
        let after = self.entries.partition_point(|e| e.address <= address);
        let start = self.entries[..after].last()?.address;
        if start == 0 {
            return None;
        }
        let mut aliases = self.aliases(start);
        let symbol = aliases.next()?;
        let ends_text =
            |symbol: KernelSymbol| matches!(symbol.name, "_etext" | "_einittext" | "_end");
        if ends_text(symbol) || aliases.any(ends_text) {
            return None;
        }
        let bounded = after < self.len() && self.at(after).module == symbol.module;
        (bounded || address - start < LAST_SYMBOL_SPAN).then_some(symbol)
    }

    /// Whether a later symbol of the same module shows where this one ends.
    pub fn is_bounded(&self, symbol: &KernelSymbol) -> bool {
        let after = (self.entries).partition_point(|e| e.address <= symbol.address);
        after < self.len() && self.at(after).module == symbol.module
    }

    /// Every symbol that starts at this address.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = KernelSymbol<'_>> {
        let first = self.entries.partition_point(|e| e.address < address);
        (first..self.len())
            .map(|position| self.at(position))
            .take_while(move |symbol| address != 0 && symbol.address == address)
    }

    /// The positions of the symbols that start among these addresses.
    pub fn positions_in(&self, addresses: &Range<u64>) -> Range<usize> {
        let below = |address| self.entries.partition_point(|e| e.address < address);
        below(addresses.start)..below(addresses.end)
    }

    pub fn at(&self, position: usize) -> KernelSymbol<'_> {
        let entry = &self.entries[position];
        KernelSymbol {
            name: entry.name(&self.text),
            module: entry.module(&self.text),
            address: entry.address,
        }
    }

    /// Whether this is `__init` code, which the kernel frees after boot.
    pub fn is_boot_only(&self, position: usize) -> bool {
        self.entries[position].place == Place::BootText
    }

    /// 7.3's kallsyms lists some variables as text, such as `jiffies`.
    pub fn is_variable(&self, position: usize) -> bool {
        matches!(self.entries[position].place, Place::PastText | Place::Data)
    }
}

/// Not the padding before a function, nor arm64's `$x` and `$d`, which mark code and data.
pub(crate) fn can_name_function(name: &[u8]) -> bool {
    !matches!(name, [] | [b'$', ..]) && !name.starts_with(b"__pfx_") && !name.starts_with(b"__cfi_")
}

/// Keeps room that is mostly unused from becoming resident 2 MiB at a time.
fn avoid_huge_pages<T>(room: *const T, capacity: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = room.addr().next_multiple_of(HUGE_PAGE);
    let bytes = (room.addr() + capacity * size_of::<T>()).saturating_sub(start);
    let start = room.with_addr(start).cast_mut().cast();
    // SAFETY: this advice changes no memory's contents, and may fail without harm.
    unsafe { libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE) };
}

/// Parses `ADDRESS TYPE NAME`, with `\t[MODULE]` after it for a module's symbol.
fn parse_line(text: &str, span: Range<usize>, with_data: bool) -> Option<Entry> {
    let line = &text.as_bytes()[span.clone()];
    let digits = match line.get(16) {
        Some(b' ') if line[8] != b' ' => 16,
        _ => memchr::memchr(b' ', line)?,
    };
    let (place, rest) = match &line[digits..] {
        [_, b't' | b'T' | b'w' | b'W', b' ', rest @ ..] => (Place::Text, rest),
        [_, _, b' ', rest @ ..] if with_data => (Place::Data, rest),
        _ => return None,
    };
    if !can_name_function(rest) {
        return None;
    }
    // `from_str_radix` would take a twentieth of kflame's time to start.
    let add_digit =
        |sum: u64, &digit: &u8| Some(sum << 4 | u64::from(char::from(digit).to_digit(16)?));
    let address = line[..digits].iter().try_fold(0, add_digit);
    let address = address.filter(|_| (1..=16).contains(&digits))?;
    let (name, in_module) = match rest {
        [inner @ .., b']'] => {
            let bracket = memchr::memrchr(b'[', inner)?;
            (inner[..bracket].trim_ascii_end(), bracket + 1 < inner.len())
        }
        _ => (rest, false),
    };
    Some(Entry {
        address,
        start: (span.end - rest.len()).try_into().ok()?,
        name_bytes: name.len().try_into().ok()?,
        in_module,
        place,
    })
}
