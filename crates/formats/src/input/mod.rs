//! Opening a file by its content.

mod gzip;
pub mod lines;
mod recognise;

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use kflame_profile::Profile;

use self::gzip::Gunzip;
use crate::{ReadError, folded, pprof, tracers};

/// How much of a file is looked at to tell what it is.
const HEAD: usize = 64 << 10;

/// A profile that was read. It has at least one metric, and `shown_metric` is one of them.
#[derive(Debug)]
pub struct Opened {
    pub profile: Profile,
    /// What was left out or changed. Names in them are escaped.
    pub warnings: Vec<String>,
    /// False for text with one kind of value, whose metric is called `count` for want of a name.
    pub names_its_metrics: bool,
}

/// Reads pprof, folded text or the text of another tracer, any of which may be gzipped.
pub fn read(mut input: impl BufRead) -> Result<Opened, ReadError> {
    let is_cut = Cell::new(false);
    let head = take_head(&mut input)?;
    if !head.starts_with(gzip::MAGIC) {
        return read_plain(head, &mut input, &is_cut);
    }
    let plain = Gunzip::new(Cursor::new(head).chain(input), &is_cut);
    let mut plain = BufReader::with_capacity(HEAD, plain);
    let head = take_head(&mut plain)?;
    read_plain(head, &mut plain, &is_cut)
}

/// `is_cut` is set, by the time the input ends, if it is known to have ended early.
fn read_plain(
    head: Vec<u8>,
    rest: &mut dyn BufRead,
    is_cut: &Cell<bool>,
) -> Result<Opened, ReadError> {
    recognise::refuse_by_magic(&head)?;
    let mut whole = head.as_slice().chain(rest);
    let mut opened = match pprof::starts(&head) && !recognise::is_folded(&head) {
        true => pprof::read(&mut whole, is_cut)?,
        false => read_text(whole, is_cut)?,
    };
    if is_cut.get() {
        let warning = "the file is cut off; only the stacks before the cut are shown";
        opened.warnings.insert(0, warning.into());
        let accounting = &mut opened.profile.accounting;
        accounting.damaged_files = accounting.damaged_files.max(1);
    }
    Ok(opened)
}

/// UTF-8, or UTF-16 with a byte order mark.
fn read_text(bytes: impl Read, is_cut: &Cell<bool>) -> Result<Opened, ReadError> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let mut text = decoder.utf8_passthru(true).strip_bom(true).build(bytes);
    let head = take_head(&mut text)?;
    let mut whole = BufReader::with_capacity(HEAD, head.as_slice().chain(text));
    if !recognise::is_mostly_stacks(&head) {
        recognise::refuse_by_heading(&head)?;
        if let Some(reader) = tracers::reader_for(&head) {
            return tracers::read(reader, &mut whole, is_cut);
        }
    }
    match recognise::refuse_other_text(&head) {
        Err(_) if is_cut.get() => Err(ReadError::CutOff),
        Err(error) => Err(error),
        Ok(()) => folded::read(&head, &mut whole, is_cut),
    }
}

fn take_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD as u64).read_to_end(&mut head)?;
    Ok(head)
}
