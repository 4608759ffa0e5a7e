//! What a recording says of the machine and the run.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use super::{ByteOrder, Cursor, Mode, Record};
use crate::error::Limit;

pub(super) const FEATURE_BYTES: Limit = Limit(512 << 20, "bytes of header sections");

/// The numbers of features.
pub mod feature {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_ID: u8 = 2;
    pub const HOSTNAME: u8 = 3;
    pub const OS_RELEASE: u8 = 4;
    pub const ARCH: u8 = 6;
    pub const CPUID: u8 = 9;
    pub const COMMAND_LINE: u8 = 11;
    pub const EVENT_DESC: u8 = 12;
    pub const DIR_FORMAT: u8 = 24;
    pub const BPF_PROG_INFO: u8 = 25;
    pub const BPF_BTF: u8 = 26;
}

#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    pub nanoseconds: u64,
    /// `None` for perf's own clock, which is the scheduler's.
    pub clock_id: Option<i32>,
}

#[derive(Debug)]
pub struct Features {
    order: ByteOrder,
    sections: BTreeMap<u8, Vec<u8>>,
    /// When its file was last written, if it is in one.
    pub written: Option<SystemTime>,
    /// A time by which every file that the records so far name had been mapped.
    pub mapped_by: Option<Timestamp>,
}

impl Features {
    pub(super) fn new(order: ByteOrder) -> Self {
        Self {
            order,
            sections: BTreeMap::new(),
            written: None,
            mapped_by: None,
        }
    }

    pub(super) fn insert(&mut self, number: u8, bytes: Vec<u8>) {
        self.sections.insert(number, bytes);
    }

    pub fn get(&self, number: u8) -> Option<Cursor<'_>> {
        Some(Cursor::new(self.sections.get(&number)?, self.order))
    }

    /// A feature that is one string.
    pub fn text(&self, number: u8) -> Option<String> {
        self.get(number)?.counted_text()
    }

    /// The words of the command that made the recording.
    pub fn command_line(&self) -> impl Iterator<Item = String> {
        let mut words = self.get(feature::COMMAND_LINE);
        let count = words.as_mut().and_then(Cursor::u32).unwrap_or(0);
        (0..count).map_while(move |_| words.as_mut()?.counted_text())
    }

    pub fn build_ids(&self) -> impl Iterator<Item = BuildIdEntry<'_>> {
        let mut entries = self.get(feature::BUILD_ID);
        std::iter::from_fn(move || BuildIdEntry::parse(&Record::parse(entries.as_mut()?)?))
    }
}

/// The build id of a file in which samples fell.
pub struct BuildIdEntry<'a> {
    pub mode: Mode,
    pub id: BuildId,
    pub path: &'a [u8],
}

impl<'a> BuildIdEntry<'a> {
    pub fn parse(record: &Record<'a>) -> Option<Self> {
        const HAS_SIZE: u16 = 1 << 15;
        let mut body = record.body;
        let (_pid, field) = (body.u32()?, body.bytes(24)?);
        let mut id = &field[..BuildId::MOST_BYTES];
        if record.misc & HAS_SIZE != 0 {
            id = id.get(..field[BuildId::MOST_BYTES].into())?;
        } else {
            // Before 5.11, perf padded shorter ids with zeros.
            while let [shorter @ .., 0, 0, 0, 0] = id {
                id = shorter;
            }
        }
        Some(Self {
            mode: record.mode(),
            id: BuildId::new(id),
            path: body.until_nul(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(Box<[u8]>);

impl BuildId {
    /// perf keeps no more of a longer id.
    const MOST_BYTES: usize = 20;

    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes[..bytes.len().min(Self::MOST_BYTES)].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn matches(&self, other: Option<&[u8]>) -> bool {
        other.is_some_and(|other| *self == Self::new(other))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
