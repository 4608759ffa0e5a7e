//! The sections around the records of a recording in file mode.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use super::attributes::{EVENTS, IDS};
use super::features::FEATURE_BYTES;
use super::{Attribute, ByteOrder, Cursor, Damage, Header, feature};
use crate::Error;

const HEADER_BYTES: u64 = 104;
const SECTION_BYTES: u64 = 16;
/// An attribute fits in a page.
const MOST_ATTRIBUTE_BYTES: u64 = 4096 + SECTION_BYTES;

struct Sections<'a, R> {
    input: &'a mut R,
    /// Where the recording starts in the input, and how much of it there is.
    start: u64,
    length: u64,
}

impl<R: Read + Seek> Sections<'_, R> {
    /// `None` if the file ends too soon.
    fn read(&mut self, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
        if range.end > self.length {
            return Ok(None);
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.input.seek(SeekFrom::Start(self.start + range.start))?;
        self.input.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }
}

fn section(from: &mut Cursor) -> Option<Range<u64>> {
    let (offset, size) = (from.u64()?, from.u64()?);
    Some(offset..offset.saturating_add(size))
}

/// Fills in `header` from the recording that starts where `input` stands, and leaves `input` at the
/// first record. Gives the size of the records.
pub(super) fn read<R: Read + Seek>(
    input: &mut R,
    header: &mut Header,
    damage: &mut Option<Damage>,
) -> Result<u64, Error> {
    let start = input.stream_position()?;
    let length = input.seek(SeekFrom::End(0))?.saturating_sub(start);
    let mut file = Sections {
        input,
        start,
        length,
    };
    let bytes = file.read(8..HEADER_BYTES)?.ok_or(Error::CutHeader)?;
    let mut fields = Cursor::new(&bytes, header.order);
    let mut parse = || {
        let (size, entry_bytes) = (fields.u64()?, fields.u64()?);
        let (attributes, data) = (section(&mut fields)?, section(&mut fields)?);
        let _event_types = section(&mut fields)?;
        (size >= HEADER_BYTES).then_some((entry_bytes, attributes, data))
    };
    let (entry_bytes, attributes, mut data) =
        parse().ok_or(Error::BadHeader("its size is wrong"))?;
    read_events(&mut file, attributes, entry_bytes, header)?;

    let numbers = feature_numbers(fields);
    if numbers.contains(&feature::DIR_FORMAT) {
        return Err(Error::InParts);
    }
    if data.is_empty() {
        // perf fills in the size last. An empty recording has features, and the first follows
        // their table.
        let table_end = data
            .start
            .saturating_add(SECTION_BYTES * numbers.len() as u64);
        let first = file.read(data.start..data.start.saturating_add(8))?;
        if first.and_then(|it| Cursor::new(&it, header.order).u64()) != Some(table_end) {
            *damage = Some(Damage::Unfinished);
            data.end = length;
        }
    }
    if damage.is_none() && data.end > length {
        *damage = Some(Damage::CutOff);
    }
    if damage.is_none() && !read_features(&mut file, data.end, &numbers, header)? {
        *damage = Some(Damage::FeaturesMissing);
    }
    let data = data.start.min(length)..data.end.min(length);
    input.seek(SeekFrom::Start(start + data.start))?;
    Ok(data.end - data.start)
}

fn read_events<R: Read + Seek>(
    file: &mut Sections<R>,
    table: Range<u64>,
    entry_bytes: u64,
    header: &mut Header,
) -> Result<(), Error> {
    const WRONG_SIZE: Error = Error::BadHeader("an event's size is wrong");
    if !(SECTION_BYTES..=MOST_ATTRIBUTE_BYTES).contains(&entry_bytes) {
        return Err(WRONG_SIZE);
    }
    EVENTS.check((table.end - table.start) / entry_bytes)?;
    let table = file.read(table)?.ok_or(Error::CutHeader)?;
    let mut id_count = 0;
    for entry in table.chunks_exact(entry_bytes as usize) {
        let mut entry = Cursor::new(entry, header.order);
        let attribute = entry.part(entry_bytes - SECTION_BYTES);
        let attribute = attribute.and_then(|mut it| Attribute::parse(&mut it));
        let (attribute, ids) = attribute.zip(section(&mut entry)).ok_or(WRONG_SIZE)?;
        id_count += (ids.end - ids.start) / 8;
        IDS.check(id_count)?;
        let ids = file.read(ids)?.ok_or(Error::CutHeader)?;
        header
            .events
            .add(attribute, Cursor::new(&ids, header.order))?;
    }
    match header.events.attributes() {
        [] => Err(Error::BadHeader("it lists no event")),
        _ => Ok(()),
    }
}

/// The bitmap is of the machine's `long`s. As in perf, the host name's bit, which is always set,
/// tells their size.
fn feature_numbers(bitmap: Cursor) -> Vec<u8> {
    let mut words: Vec<u64> = bitmap.words().collect();
    let has_host_name = |word: u64| word >> feature::HOSTNAME & 1 == 1;
    let is_32_bit = |&word: &u64| !has_host_name(word) && has_host_name(word >> 32);
    if bitmap.order == ByteOrder::Big && words.first().is_some_and(is_32_bit) {
        words
            .iter_mut()
            .for_each(|word| *word = word.rotate_left(32));
    }
    let is_set = |&bit: &u8| words[usize::from(bit / 64)] >> (bit % 64) & 1 == 1;
    (0..=u8::MAX).filter(is_set).collect()
}

/// Tells whether all were there.
fn read_features<R: Read + Seek>(
    file: &mut Sections<R>,
    table_start: u64,
    numbers: &[u8],
    header: &mut Header,
) -> Result<bool, Error> {
    let table_end = table_start.saturating_add(SECTION_BYTES * numbers.len() as u64);
    let Some(table) = file.read(table_start..table_end)? else {
        return Ok(false);
    };
    let mut table = Cursor::new(&table, header.order);
    let (mut bytes, mut whole) = (0, true);
    for &number in numbers {
        let Some(range) = section(&mut table).filter(|it| it.end <= file.length) else {
            whole = false;
            continue;
        };
        bytes += range.end - range.start;
        FEATURE_BYTES.check(bytes)?;
        header.add_feature(number, file.read(range)?.unwrap_or_default());
    }
    Ok(whole)
}
