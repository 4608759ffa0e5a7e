//! One record, and the fields that all kinds share.

use super::attributes::field::{ADDR, CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
use super::{ByteOrder, Cursor, Events, kind};

pub(super) const HEADER_BYTES: usize = 8;

/// Whose code a CPU was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Kernel,
    User,
    /// A guest's or a hypervisor's, or not known.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// One of [`kind`], or a later perf's.
    pub kind: u32,
    pub misc: u16,
    pub body: Cursor<'a>,
    /// For `AUXTRACE`, how far from the start of the recording its trace is.
    pub attached_at: u64,
}

/// The task and the CPU that wrote a record, as far as it says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
}

impl<'a> Record<'a> {
    pub(super) fn parse(from: &mut Cursor<'a>) -> Option<Self> {
        let (kind, misc, size) = (from.u32()?, from.u16()?, from.u16()?);
        let body = from.part(u64::from(size).checked_sub(HEADER_BYTES as u64)?)?;
        Some(Self {
            kind,
            misc,
            body,
            attached_at: 0,
        })
    }

    /// The size that the record at the start of `bytes` claims.
    pub(super) fn size(bytes: &[u8], order: ByteOrder) -> Option<usize> {
        Cursor::new(bytes.get(6..)?, order).u16().map(usize::from)
    }

    pub fn mode(&self) -> Mode {
        match self.misc & 7 {
            1 => Mode::Kernel,
            2 => Mode::User,
            _ => Mode::Other,
        }
    }

    /// The index of the event that wrote it. perf puts the id at one place for all events.
    pub fn event(&self, events: &Events) -> Option<usize> {
        let first = events.attributes().first()?;
        let is_sample = self.kind == kind::SAMPLE;
        let has_id = first.has(ID | IDENTIFIER) && (is_sample || first.stamps_all_records());
        if events.attributes().len() == 1 || !has_id {
            return Some(0);
        }
        let id = match (is_sample, first.has(IDENTIFIER)) {
            (true, true) => self.word_at(0),
            (true, false) => self.word_at(first.bytes_of(IP | TID | TIME | ADDR)),
            (false, true) => self.word_from_end(8),
            (false, false) => self.word_from_end(first.bytes_of(ID | STREAM_ID | CPU)),
        };
        events.index_of(id?)
    }

    /// In nanoseconds. Records that perf makes up have none.
    pub fn time(&self, events: &Events) -> Option<u64> {
        if self.kind >= kind::ATTR {
            return None;
        }
        let event = &events.attributes()[self.event(events)?];
        let time = match self.kind {
            _ if !event.has(TIME) => None,
            kind::SAMPLE => self.word_at(event.bytes_of(IDENTIFIER | IP | TID)),
            _ if !event.stamps_all_records() => None,
            _ => self.word_from_end(event.bytes_of(TIME | ID | STREAM_ID | CPU | IDENTIFIER)),
        };
        time.filter(|&time| time != 0 && time != u64::MAX)
    }

    /// For any record of the kernel's but a sample. `None` if it is damaged.
    pub fn origin(&self, events: &Events) -> Option<Origin> {
        let event = &events.attributes()[self.event(events)?];
        if !event.stamps_all_records() {
            return Some(Origin::default());
        }
        let bytes = event.bytes_of(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let start = self.body.rest.len().checked_sub(bytes)?;
        let mut stamp = Cursor::new(&self.body.rest[start..], self.body.order);
        let mut task = stamp.part(event.bytes_of(TID) as u64)?;
        stamp.bytes(event.bytes_of(TIME | ID | STREAM_ID) as u64)?;
        Some(Origin {
            pid: task.u32(),
            tid: task.u32(),
            cpu: stamp.part(event.bytes_of(CPU) as u64)?.u32(),
        })
    }

    fn word_at(&self, offset: usize) -> Option<u64> {
        Cursor::new(self.body.rest.get(offset..)?, self.body.order).u64()
    }

    fn word_from_end(&self, bytes: usize) -> Option<u64> {
        self.word_at(self.body.rest.len().checked_sub(bytes)?)
    }
}
