//! Saying what a file seems to be, when it is nothing that can be read.

use crate::{ReadError, folded};

const FORMATS: &str = "kflame reads pprof, folded text and perf.data";
const PICTURE: &str = "a browser shows it; to open a run again, save it with `-o NAME.pb.gz`";
const UNPACK: &str = "unpack it first; gzip is the only compression that kflame undoes";
const SYMBOLS: &str = "a program is no profile; a kernel's symbols are given with `--vmlinux`";
const GUNZIP: &str = "decompress it first: `zcat FILE | kflame view -`";

const MAGIC: &[(&[u8], &str, &str)] = &[
    (b"\x7fELF", "an ELF file", SYMBOLS),
    (b"PERFILE2", "a gzipped perf.data file", GUNZIP),
    (b"2ELIFREP", "a gzipped perf.data file", GUNZIP),
    (b"\x1f\x8b", "gzipped twice", GUNZIP),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh91AY&SY", "compressed with bzip2", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
];

fn refuse(seems: &'static str, next_step: &'static str) -> Result<(), ReadError> {
    Err(ReadError::OtherFormat { seems, next_step })
}

pub fn refuse_by_magic(head: &[u8]) -> Result<(), ReadError> {
    match MAGIC.iter().find(|(magic, ..)| head.starts_with(magic)) {
        Some((magic, ..)) if magic.iter().all(u8::is_ascii_graphic) && is_folded(head) => Ok(()),
        Some(&(_, seems, next_step)) => refuse(seems, next_step),
        None => Ok(()),
    }
}

/// Whether most lines end in a count. Names may hold anything, so that outweighs every other sign.
pub fn is_folded(head: &[u8]) -> bool {
    let lines = head.split(|&byte| byte == b'\n');
    let lines: Vec<&[u8]> = lines.filter_map(folded::content).collect();
    let counted = lines.iter().filter(|line| folded::ends_in_count(line));
    counted.count() * 2 > lines.len()
}

/// Other formats have a few lines that end in a number, which must not pass for a profile.
pub fn refuse_other_text(head: &[u8]) -> Result<(), ReadError> {
    if is_folded(head) {
        return Ok(());
    }

    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let text = text.trim_start();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| text.starts_with(it));
    let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if head.iter().filter(is_control).count() * 20 > head.len() {
        Err(ReadError::NotText(None))
    } else if starts(&["<!doctype html", "<html"]) {
        refuse("an HTML page", PICTURE)
    } else if starts(&["<?xml", "<svg", "<!doctype svg"]) && text.contains("<svg") {
        refuse("an SVG picture", PICTURE)
    } else if starts(&["<?xml"]) {
        refuse("an XML document", FORMATS)
    } else if is_json(text) {
        refuse("JSON", FORMATS)
    } else if text.lines().any(is_perf_script) {
        let next_step = "give kflame the perf.data file that it was made from";
        refuse("the output of `perf script`", next_step)
    } else if text.lines().any(|it| it.starts_with("]: ")) && text.contains('@') {
        let next_step = "fold it first, with `stackcollapse-bpftrace.pl`";
        refuse("the output of bpftrace", next_step)
    } else {
        Ok(())
    }
}

fn is_json(text: &str) -> bool {
    let inside = text.strip_prefix(['{', '[']).map(str::trim_start);
    inside.is_some_and(|it| it.starts_with(['"', '{', '[', '}', ']']))
}

/// A frame, as in `ffffffff81000000 name+0x1 (file)`, or a sample's `123.456789:` and its event.
fn is_perf_script(line: &str) -> bool {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_time = |word: &&str| {
        let parts = word.strip_suffix(':').and_then(|it| it.split_once('.'));
        parts.is_some_and(|(_, part)| part.len() >= 6 && part.parse::<u64>().is_ok())
    };
    let is_frame = matches!(words[..], [address, _, .., file]
        if line.starts_with('\t') && u64::from_str_radix(address, 16).is_ok() && file.ends_with(')'));
    let mut after_time = words.iter().copied().skip_while(|it| !is_time(it)).skip(1);
    is_frame || after_time.any(|event| event.ends_with(':'))
}
