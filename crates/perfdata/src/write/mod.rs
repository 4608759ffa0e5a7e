//! Writes a little-endian perf.data in file mode, which perf reads too.

mod event;
mod records;

use std::collections::BTreeMap;
use std::io::{self, Seek, SeekFrom, Write};

pub use event::{Event, flag};
pub use records::{AuxBuffer, CodeMapping, SampleFields, Stamp};

pub use crate::records::field;
use crate::records::{Mode, feature};

const HEADER_BYTES: u64 = 104;
const SECTION_BYTES: u64 = 16;
/// The feature that lists where the `AUXTRACE` records are.
const BUFFER_INDEX: u8 = 18;

/// Until [`Self::finish`], the file reads as that of a `perf record` that was killed.
pub struct Writer<W> {
    out: W,
    events: Vec<Event>,
    data_start: u64,
    position: u64,
    features: BTreeMap<u8, Vec<u8>>,
    /// The offset and size of each `AUXTRACE` record.
    buffers: Vec<[u64; 2]>,
}

/// The fields of a record or a section.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32s(self, values: &[u32]) -> Self {
        (values.iter()).fold(self, |all, it| all.bytes(&it.to_le_bytes()))
    }

    fn u64s(self, values: &[u64]) -> Self {
        (values.iter()).fold(self, |all, it| all.bytes(&it.to_le_bytes()))
    }

    /// With the NULs that end it and fill up a word.
    fn text(self, text: &[u8]) -> Self {
        self.bytes(text).bytes(&[0; 8][text.len() % 8..])
    }

    fn counted_text(self, text: &[u8]) -> Self {
        let text = Self::default().text(text).0;
        self.u32s(&[text.len() as u32]).bytes(&text)
    }

    fn into_record(self, kind: u32, misc: u16) -> io::Result<Self> {
        let size = u16::try_from(8 + self.0.len())
            .map_err(|_| io::Error::other("a record is too long for perf.data"))?;
        let header = [kind, u32::from(misc) | u32::from(size) << 16];
        Ok(Self::default().u32s(&header).bytes(&self.0))
    }
}

impl<W: Write + Seek> Writer<W> {
    /// `out` must be empty. Records other than samples are the first event's, unless they say.
    pub fn new(out: W, events: Vec<Event>) -> io::Result<Self> {
        assert!(!events.is_empty(), "a recording has an event");
        let count = events.len() as u64;
        let mut writer = Self {
            out,
            events,
            data_start: HEADER_BYTES + count * (8 + event::BYTES + SECTION_BYTES),
            position: 0,
            features: BTreeMap::new(),
            buffers: Vec::new(),
        };
        let ids = Vec::from_iter((0..writer.events.len()).map(event::id));
        let mut start = writer.header(0).u64s(&ids);
        for (event, offset) in writer.events.iter().zip((HEADER_BYTES..).step_by(8)) {
            start = start.bytes(&event.attribute().0).u64s(&[offset, 8]);
        }
        writer.put(&start.0)?;
        Ok(writer)
    }

    /// As `uname` gives them with `-m`, `-n` and `-r`.
    pub fn set_machine(&mut self, arch: &str, host: &str, release: &str) {
        for (number, text) in [
            (feature::ARCH, arch),
            (feature::HOSTNAME, host),
            (feature::OS_RELEASE, release),
        ] {
            self.set_feature(number, Fields::default().counted_text(text.as_bytes()).0);
        }
    }

    pub fn set_command_line(&mut self, words: &[&[u8]]) {
        let count = Fields::default().u32s(&[words.len() as u32]);
        let all = words.iter().fold(count, |all, it| all.counted_text(it));
        self.set_feature(feature::COMMAND_LINE, all.0);
    }

    pub fn set_feature(&mut self, number: u8, bytes: Vec<u8>) {
        self.features.insert(number, bytes);
    }

    pub fn add_build_id(&mut self, mode: Mode, path: &[u8], id: &[u8]) -> io::Result<()> {
        const HAS_SIZE: u16 = 1 << 15;
        const HOST: u32 = u32::MAX;
        let (id, size) = records::padded_build_id(id);
        let entry = Fields::default().u32s(&[HOST]).bytes(&id).u32s(&[size]);
        let entry = (entry.text(path)).into_record(0, records::misc_of(mode) | HAS_SIZE)?;
        (self.features.entry(feature::BUILD_ID).or_default()).extend(entry.0);
        Ok(())
    }

    /// A record of any kind, as it is. Its body is a whole number of words.
    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> io::Result<()> {
        self.put(&Fields(body.into()).into_record(kind, misc)?.0)
    }

    pub fn finish(mut self) -> io::Result<W> {
        let data_bytes = self.position - self.data_start;
        let mut names = Fields::default().u32s(&[self.events.len() as u32, event::BYTES as u32]);
        for (index, event) in self.events.iter().enumerate() {
            names = names.bytes(&event.attribute().0).u32s(&[1]);
            names = (names.counted_text(event.name.as_bytes())).u64s(&[event::id(index)]);
        }
        self.set_feature(feature::EVENT_DESC, names.0);
        if !self.buffers.is_empty() {
            let index = Fields::default().u64s(&[self.buffers.len() as u64]);
            self.set_feature(BUFFER_INDEX, index.u64s(self.buffers.as_flattened()).0);
        }
        let mut offset = self.position + SECTION_BYTES * self.features.len() as u64;
        let mut table = Fields::default();
        for section in self.features.values() {
            table = table.u64s(&[offset, section.len() as u64]);
            offset += section.len() as u64;
        }
        for bytes in [&table.0].into_iter().chain(self.features.values()) {
            self.out.write_all(bytes)?;
        }
        let header = self.header(data_bytes);
        self.out.rewind()?;
        self.out.write_all(&header.0)?;
        self.out.seek(SeekFrom::End(0))?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn header(&self, data_bytes: u64) -> Fields {
        let (count, entry_bytes) = (self.events.len() as u64, event::BYTES + SECTION_BYTES);
        let mut features = [0; 4];
        for &number in self.features.keys() {
            features[usize::from(number / 64)] |= 1 << (number % 64);
        }
        (Fields::default().bytes(b"PERFILE2"))
            .u64s(&[HEADER_BYTES, entry_bytes])
            .u64s(&[HEADER_BYTES + 8 * count, entry_bytes * count])
            .u64s(&[self.data_start, data_bytes, 0, 0])
            .u64s(&features)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}
