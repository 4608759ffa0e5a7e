//! The fields of a sample, up to its branch stack.

use super::attributes::field;
use super::{Attribute, Cursor, Events, Mode, Record};

const READ_TIMES: u64 = 0b11;
const READ_ID: u64 = 1 << 2;
const READ_GROUP: u64 = 1 << 3;
const READ_LOST: u64 = 1 << 4;
const BRANCH_HARDWARE_INDEX: u64 = 1 << 17;
const BRANCH_BYTES: u64 = 24;

#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// An index into [`Events::attributes`].
    pub event: usize,
    pub mode: Mode,
    pub ip: Option<u64>,
    /// Both are `u32::MAX` where they are not known.
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub period: u64,
    /// Addresses, innermost first, among marks that say whose code follows.
    pub call_chain: Cursor<'a>,
    /// Newest first.
    pub branch_stack: Cursor<'a>,
    counters: Option<Counters<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
}

#[derive(Clone, Copy, Debug)]
struct Counters<'a> {
    entries: Cursor<'a>,
    /// Between an entry's value and its id, and after the id.
    gaps: (u64, u64),
}

impl<'a> Sample<'a> {
    pub fn parse(record: &Record<'a>, events: &Events) -> Option<Self> {
        let event = record.event(events)?;
        let attribute = &events.attributes()[event];
        let mut body = record.body;
        let mut word = |field| body.part(attribute.bytes_of(field) as u64);
        word(field::IDENTIFIER)?;
        let ip = word(field::IP)?.u64();
        let mut task = word(field::TID)?;
        let time = word(field::TIME)?.u64();
        word(field::ADDR | field::ID | field::STREAM_ID)?;
        let cpu = word(field::CPU)?.u32();
        let period = word(field::PERIOD)?.u64();

        let mut counters = None;
        if attribute.has(field::READ) {
            let read = Counters::parse(&mut body, attribute)?;
            counters = (attribute.read_format & READ_ID != 0).then_some(read);
        }
        let mut call_chain = body.part(0)?;
        if attribute.has(field::CALLCHAIN) {
            let count = body.u64()?;
            call_chain = body.part(count.checked_mul(8)?)?;
        }
        if attribute.has(field::RAW) {
            let size = body.u32()?;
            body.bytes(size.into())?;
        }
        let mut branch_stack = body.part(0)?;
        if attribute.has(field::BRANCH_STACK) {
            let count = body.u64()?;
            if attribute.branch_sample_type & BRANCH_HARDWARE_INDEX != 0 {
                body.u64()?;
            }
            branch_stack = body.part(count.checked_mul(BRANCH_BYTES)?)?;
        }
        Some(Self {
            event,
            mode: record.mode(),
            ip,
            pid: task.u32().unwrap_or(u32::MAX),
            tid: task.u32().unwrap_or(u32::MAX),
            time,
            cpu,
            period: period.unwrap_or(attribute.sample_period),
            call_chain,
            branch_stack,
            counters,
        })
    }

    pub fn branches(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let mut words = self.branch_stack.words();
        std::iter::from_fn(move || {
            let (from, to, _flags) = (words.next()?, words.next()?, words.next()?);
            Some(Branch { from, to })
        })
    }

    /// The id and running total of each counter that was read with the sample, as by `:S`.
    pub fn counters(&self) -> Option<impl Iterator<Item = (u64, u64)> + use<'a>> {
        let Counters { mut entries, gaps } = self.counters?;
        Some(std::iter::from_fn(move || {
            let (total, _) = (entries.u64()?, entries.bytes(gaps.0)?);
            let (id, _) = (entries.u64()?, entries.bytes(gaps.1)?);
            Some((id, total))
        }))
    }
}

impl<'a> Counters<'a> {
    fn parse(body: &mut Cursor<'a>, attribute: &Attribute) -> Option<Self> {
        let bytes_of = |bits: u64| 8 * u64::from((attribute.read_format & bits).count_ones());
        let (mut count, mut times) = (1, bytes_of(READ_TIMES));
        if attribute.read_format & READ_GROUP != 0 {
            count = body.u64()?;
            body.bytes(std::mem::take(&mut times))?;
        }
        let entry_bytes = 8 + times + bytes_of(READ_ID | READ_LOST);
        Some(Self {
            entries: body.part(count.checked_mul(entry_bytes)?)?,
            gaps: (times, bytes_of(READ_LOST)),
        })
    }
}
