//! Gives the records in the order of the file, unpacking those that are compressed.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Take};

use super::compressed::Unpacker;
use super::record::HEADER_BYTES;
use super::{Attribute, ByteOrder, Cursor, Events, Features, Record, Timestamp};
use super::{PIPE_HEADER_BYTES, feature, file_header, is_pipe_mode, kind, tracing_data};
use crate::Error;

/// Why a recording gave less than perf was asked to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the recording is cut off")]
    CutOff,
    #[error("the recording is unfinished: perf was killed, or is still writing it")]
    Unfinished,
    #[error("the recording is cut off after its samples, where build ids and event names are kept")]
    FeaturesMissing,
    #[error("the recording has a damaged record, and nothing after it can be read")]
    BadRecord,
    #[error("the recording's compressed data is damaged, and nothing after that can be read")]
    BadCompression,
    #[error("the recording's compressed data expands over 8,192-fold, so the rest was not read")]
    ExpandsTooMuch,
}

/// All that describes the records. In pipe mode it fills up as the first of them are read.
#[derive(Debug)]
pub struct Header {
    pub order: ByteOrder,
    pub events: Events,
    pub features: Features,
}

impl Header {
    fn new(start: &[u8]) -> Result<Self, Error> {
        let order = ByteOrder::of_magic(start).ok_or(Error::NotPerfData)?;
        Ok(Self {
            order,
            events: Events::default(),
            features: Features::new(order),
        })
    }

    pub(super) fn add_feature(&mut self, number: u8, bytes: Vec<u8>) {
        match number {
            feature::EVENT_DESC => _ = self.events.read_names(Cursor::new(&bytes, self.order)),
            feature::TRACING_DATA => self.events.name_tracepoints(&bytes),
            _ => {}
        }
        self.features.insert(number, bytes);
    }

    fn note_time(&mut self, record: &Record) {
        if let Some(nanoseconds) = record.time(&self.events)
            && (self.features.mapped_by).is_none_or(|it| it.nanoseconds < nanoseconds)
        {
            self.features.mapped_by = Some(Timestamp {
                nanoseconds,
                clock_id: self.events.attributes()[0].clock_id(),
            });
        }
    }
}

pub struct Reader<R> {
    header: Header,
    input: BufReader<Take<R>>,
    unpacker: Option<Unpacker>,
    record: Vec<u8>,
    /// What follows the current record without being a record.
    attached_bytes: u64,
    /// Where the records start, and how many bytes of them there are at most.
    data: (u64, u64),
    has_seen_samples: bool,
    has_ended: bool,
    damage: Option<Damage>,
}

fn read_start(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(PIPE_HEADER_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

impl<'a> Reader<&'a File> {
    pub fn open_file(file: &'a File) -> Result<Self, Error> {
        let mut reader = Self::open(file)?;
        reader.header.features.written = file.metadata()?.modified().ok();
        Ok(reader)
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Opens a recording of either mode, which starts where `input` stands.
    pub fn open(mut input: R) -> Result<Self, Error> {
        let start = read_start(&mut input)?;
        let (mut header, mut damage, mut data_bytes) = (Header::new(&start)?, None, u64::MAX);
        let origin = input.stream_position()? - start.len() as u64;
        if !is_pipe_mode(&start) {
            input.seek_relative(-(start.len() as i64))?;
            data_bytes = file_header::read(&mut input, &mut header, &mut damage)?;
        }
        let position = input.stream_position()? - origin;
        Ok(Self::new(header, position, input.take(data_bytes), damage))
    }
}

impl<R: Read> Reader<R> {
    /// Opens a recording in pipe mode.
    pub fn open_pipe(mut input: R) -> Result<Self, Error> {
        let start = read_start(&mut input)?;
        let header = Header::new(&start)?;
        if !is_pipe_mode(&start) {
            return Err(Error::BadHeader("it is not in pipe mode"));
        }
        Ok(Self::new(
            header,
            PIPE_HEADER_BYTES,
            input.take(u64::MAX),
            None,
        ))
    }

    fn new(header: Header, position: u64, input: Take<R>, damage: Option<Damage>) -> Self {
        Self {
            header,
            data: (position, input.limit()),
            input: BufReader::with_capacity(128 << 10, input),
            unpacker: None,
            record: Vec::new(),
            attached_bytes: 0,
            has_seen_samples: false,
            has_ended: false,
            damage,
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn into_header(self) -> Header {
        self.header
    }

    /// Final once the records have ended.
    pub fn damage(&self) -> Option<Damage> {
        self.damage
    }

    /// The next record of any kind but the compressed ones. Damage ends them.
    pub fn next_record(&mut self) -> Result<Option<(&Header, Record<'_>)>, Error> {
        while !self.has_ended {
            if self.advance()? {
                let record = Record::parse(&mut Cursor::new(&self.record, self.header.order));
                let taken = self.data.1 - self.input.get_ref().limit();
                let attached_at = self.data.0 + taken - self.input.buffer().len() as u64;
                return Ok(record.map(|it| (&self.header, Record { attached_at, ..it })));
            }
        }
        Ok(None)
    }

    fn skip_attached(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.attached_bytes);
        if bytes > 0 && io::copy(&mut (&mut self.input).take(bytes), &mut io::sink())? < bytes {
            self.end(Damage::CutOff);
        }
        Ok(())
    }

    fn read_tracing_data(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        let wanted = self.attached_bytes.min(tracing_data::MOST_BYTES);
        self.attached_bytes -= (&mut self.input).take(wanted).read_to_end(&mut bytes)? as u64;
        self.header.events.name_tracepoints(&bytes);
        Ok(())
    }

    fn end(&mut self, damage: Damage) {
        self.has_ended = true;
        if damage != Damage::CutOff || self.damage != Some(Damage::Unfinished) {
            self.damage = Some(damage);
        }
    }

    /// Tells whether `self.record` is now one to hand out.
    fn advance(&mut self) -> Result<bool, Error> {
        let order = self.header.order;
        let unpacked = self
            .unpacker
            .as_mut()
            .map(|it| it.next(order, &mut self.record));
        let was_packed = match unpacked.transpose() {
            Ok(found) => found == Some(true),
            Err(damage) => {
                self.end(damage);
                return Ok(false);
            }
        };
        if !was_packed && !self.read_record()? {
            return Ok(false);
        }
        let bytes = std::mem::take(&mut self.record);
        let record = Record::parse(&mut Cursor::new(&bytes, order));
        let wanted = match record {
            Some(record) => self.take_note(record, was_packed)?,
            None => None,
        };
        self.record = bytes;
        if wanted.is_none() {
            self.end(Damage::BadRecord);
        }
        Ok(wanted == Some(true))
    }

    fn read_record(&mut self) -> io::Result<bool> {
        self.skip_attached()?;
        self.record.clear();
        if self.extend_record(HEADER_BYTES)? {
            let size = Record::size(&self.record, self.header.order).unwrap_or(0);
            if self.extend_record(size)? {
                return Ok(true);
            }
        }
        self.has_ended = true;
        let unpacking = (self.unpacker.as_ref()).is_some_and(Unpacker::is_inside_a_record);
        if unpacking || !self.record.is_empty() {
            self.end(Damage::CutOff);
        }
        Ok(false)
    }

    fn extend_record(&mut self, size: usize) -> io::Result<bool> {
        use io::BufRead;
        while self.record.len() < size {
            let available = match self.input.fill_buf() {
                Ok([]) => return Ok(false),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            let count = available.len().min(size - self.record.len());
            self.record.extend_from_slice(&available[..count]);
            self.input.consume(count);
        }
        Ok(true)
    }

    /// Acts on a record that concerns the reader itself, and tells whether to hand it out.
    /// `None` if it is damaged.
    fn take_note(&mut self, record: Record, was_packed: bool) -> Result<Option<bool>, Error> {
        const UPDATE_NAME: u64 = 2;
        let mut body = record.body;
        if record.kind == kind::ATTR {
            let attribute = Attribute::parse(&mut body).filter(|_| !self.has_seen_samples);
            let added = attribute.map(|attribute| self.header.events.add(attribute, body));
            return Ok(added.transpose()?.map(|()| true));
        }
        // The mappings that perf makes up at the start have no times, so the first sample's serves.
        if record.kind == kind::MMAP2 || record.kind == kind::SAMPLE && !self.has_seen_samples {
            self.header.note_time(&record);
        }
        let mut note = || {
            match record.kind {
                kind::SAMPLE => self.has_seen_samples = true,
                kind::FEATURE => {
                    let number = u8::try_from(body.u64()?).ok()?;
                    self.header.add_feature(number, body.rest.to_vec());
                }
                kind::EVENT_UPDATE => {
                    if let (UPDATE_NAME, id) = (body.u64()?, body.u64()?) {
                        self.header.events.name_by_id(id, body.text());
                    }
                }
                kind::TRACING_DATA | kind::AUXTRACE | kind::COMPRESSED | kind::COMPRESSED2
                    if was_packed =>
                {
                    return None;
                }
                kind::TRACING_DATA => self.attached_bytes = body.u32()?.into(),
                kind::AUXTRACE => self.attached_bytes = body.u64()?,
                kind::COMPRESSED | kind::COMPRESSED2 => {
                    let size = match record.kind {
                        kind::COMPRESSED => body.rest.len() as u64,
                        _ => body.u64()?,
                    };
                    self.unpacker
                        .get_or_insert_with(Unpacker::new)
                        .feed(body.bytes(size)?);
                    return Some(false);
                }
                _ => {}
            }
            Some(true)
        };
        let is_wanted = note();
        if record.kind == kind::TRACING_DATA && is_wanted.is_some() {
            self.read_tracing_data()?;
        }
        Ok(is_wanted)
    }
}
