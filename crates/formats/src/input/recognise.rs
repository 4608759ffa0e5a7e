//! Saying what a file seems to be, when it is nothing that can be read.

use crate::{ReadError, folded};

const FORMATS: &str = "kflame reads pprof, perf.data, folded text, and the text of `perf script`, \
    bpftrace, BCC and function_graph";
const PICTURE: &str = "a browser shows it; to open a run again, save it with `-o NAME.pb.gz`";
const UNPACK: &str = "unpack it first; gzip is the only compression that kflame undoes";
const SYMBOLS: &str = "a program is no profile; a kernel's symbols are given with `--vmlinux`";
const GUNZIP: &str = "decompress it first: `zcat FILE | kflame view -`";
const CONVERT: &str = "Google's pprof converts it: `pprof -proto PROGRAM FILE > NAME.pb.gz`";
const REPORT: &str = "print it first: `trace-cmd report FILE | kflame view -`";
const GRAPH: &str = "of ftrace's logs, kflame reads that of the function_graph tracer";
const SCRIPT: &str = "give kflame the perf.data file, or the output of `perf script`";
const GPERFTOOLS: &str = "a CPU profile of gperftools";
const OLD_PPROF: &str = "a text profile of Go, gperftools or jemalloc";

/// How one of a text's first lines starts.
const HEADINGS: &[(&str, &str, &str)] = &[
    ("heap profile: ", OLD_PPROF, CONVERT),
    ("heap_v2/", OLD_PPROF, CONVERT),
    ("goroutine profile: ", OLD_PPROF, CONVERT),
    ("threadcreate profile: ", OLD_PPROF, CONVERT),
    ("--- contention", OLD_PPROF, CONVERT),
    ("--- mutex:", OLD_PPROF, CONVERT),
    ("--- heapz ", OLD_PPROF, CONVERT),
    ("--- threadz ", OLD_PPROF, CONVERT),
    ("# Overhead ", "the output of `perf report`", SCRIPT),
    ("# Children ", "the output of `perf report`", SCRIPT),
];
const HEADING_LINES: usize = 40;

const MAGIC: &[(&[u8], &str, &str)] = &[
    (b"\x7fELF", "an ELF file", SYMBOLS),
    (b"PERFILE2", "a gzipped perf.data file", GUNZIP),
    (b"2ELIFREP", "a gzipped perf.data file", GUNZIP),
    (b"\x1f\x8b", "gzipped twice", GUNZIP),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh91AY&SY", "compressed with bzip2", UNPACK),
    (b"\x17\x08Dtracing", "a recording of trace-cmd", REPORT),
    (b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0", GPERFTOOLS, CONVERT),
    (b"\0\0\0\0\x03\0\0\0\0\0\0\0", GPERFTOOLS, CONVERT),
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
    most_lines(head, folded::ends_in_count)
}

/// Whether most lines are several frames and a count, as no other tool's are.
pub fn is_mostly_stacks(head: &[u8]) -> bool {
    most_lines(head, folded::is_stack)
}

fn most_lines(head: &[u8], test: fn(&[u8]) -> bool) -> bool {
    let lines = head.split(|&byte| byte == b'\n');
    let lines: Vec<&[u8]> = lines.filter_map(folded::content).collect();
    lines.iter().filter(|line| test(line)).count() * 2 > lines.len()
}

pub fn refuse_by_heading(head: &[u8]) -> Result<(), ReadError> {
    let text = String::from_utf8_lossy(head);
    for line in text.lines().take(HEADING_LINES) {
        if let Some(&(_, seems, next_step)) = HEADINGS.iter().find(|it| line.starts_with(it.0)) {
            return refuse(seems, next_step);
        }
        // The latency tracers can print a graph too.
        if line.starts_with("# tracer: ") && !text.contains("FUNCTION CALLS") {
            return match line.trim_end().ends_with("function_graph") {
                true => Ok(()),
                false => refuse("the log of another of ftrace's tracers", GRAPH),
            };
        }
    }
    Ok(())
}

/// Other formats have a few lines that end in a number, which must not pass for a profile.
pub fn refuse_other_text(head: &[u8]) -> Result<(), ReadError> {
    if head.starts_with(b"Attach") && memchr::memmem::find(head, b"\n@").is_some() {
        let next_step = "put a stack in a map's key, as in `@[kstack] = count()`";
        return refuse("the output of bpftrace, with no stacks", next_step);
    } else if is_folded(head) {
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
    } else {
        Ok(())
    }
}

fn is_json(text: &str) -> bool {
    let inside = text.strip_prefix(['{', '[']).map(str::trim_start);
    inside.is_some_and(|it| it.starts_with(['"', '{', '[', '}', ']']))
}
