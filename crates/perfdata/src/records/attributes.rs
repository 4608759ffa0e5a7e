//! The events of a recording, whose attributes decide how their records are laid out.

use rustc_hash::FxHashMap;

use super::{ByteOrder, Cursor, tracing_data};
use crate::Error;
use crate::error::Limit;

pub(super) const EVENTS: Limit = Limit(8192, "events");
pub(super) const IDS: Limit = Limit(1 << 23, "event ids");

/// The bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const HARDWARE_NAMES: &str = "cycles instructions cache-references cache-misses branches \
    branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const SOFTWARE_NAMES: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations \
    minor-faults major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches";

/// The parts of a `perf_event_attr` that matter to a reader.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub kind: u32,
    pub config: u64,
    /// Or the frequency.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    /// The bit fields, with the first in bit 0 whatever the byte order.
    pub flags: u64,
    pub branch_sample_type: u64,
    clock_id: i32,
    /// What the recording calls the event.
    pub recorded_name: Option<String>,
}

impl Attribute {
    /// Moves past the attribute, by the size that it gives itself.
    pub(super) fn parse(from: &mut Cursor) -> Option<Self> {
        const FIRST_SIZE: u32 = 64;
        let mut head = *from;
        let (kind, size) = (head.u32()?, head.u32()?);
        const CLOCK_ID_AT: u64 = 92;
        let mut whole = from.part(size.max(FIRST_SIZE).into())?;
        let mut fields = whole.words().skip(1);
        Some(Self {
            kind,
            config: fields.next()?,
            sample_period: fields.next()?,
            sample_type: fields.next()?,
            read_format: fields.next()?,
            flags: match from.order {
                ByteOrder::Little => fields.next()?,
                ByteOrder::Big => fields.next()?.reverse_bits(),
            },
            branch_sample_type: fields.nth(3).unwrap_or(0),
            clock_id: (whole.bytes(CLOCK_ID_AT).and_then(|_| whole.u32())).unwrap_or(0) as i32,
            recorded_name: None,
        })
    }

    pub(crate) fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// The bytes that those of these one-word fields take which the event has.
    pub fn bytes_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }

    fn flag(&self, bit: u32) -> bool {
        self.flags >> bit & 1 == 1
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.flag(1)
    }

    /// Whether records other than samples end with a time and an id.
    pub(crate) fn stamps_all_records(&self) -> bool {
        self.flag(18)
    }

    /// The clock of its times, if `perf record -k` chose one.
    pub(super) fn clock_id(&self) -> Option<i32> {
        self.flag(25).then_some(self.clock_id)
    }

    /// An event that only carries records about tasks and mappings.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (SOFTWARE, 9)
    }

    pub(crate) fn counts_nanoseconds(&self) -> bool {
        self.kind == SOFTWARE && self.config <= 1
    }

    /// Whether its branch stacks are the calls under way, as with `--call-graph lbr`.
    pub fn has_branch_call_stacks(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.branch_sample_type >> 11 & 1 == 1
    }

    /// Whether its branch stacks leave out no kind of branch.
    pub fn has_every_branch(&self) -> bool {
        self.branch_sample_type >> 3 & 1 == 1
    }

    pub fn name(&self) -> String {
        self.recorded_name
            .clone()
            .unwrap_or_else(|| self.guessed_name())
    }

    /// Names are at the end of a file, so one that was cut has none.
    fn guessed_name(&self) -> String {
        let names = match self.kind {
            HARDWARE => HARDWARE_NAMES,
            SOFTWARE => SOFTWARE_NAMES,
            _ => "",
        };
        let known = names
            .split_whitespace()
            .zip(0..)
            .find(|it| it.1 == self.config);
        let name = match (known, self.kind) {
            (Some((name, _)), _) => name.to_owned(),
            (None, TRACEPOINT) => format!("tracepoint-{}", self.config),
            (None, 4) => format!("r{:x}", self.config),
            (None, kind) => format!("type-{kind}/config={:#x}/", self.config),
        };
        let levels = match (self.flag(4), self.flag(5)) {
            (false, true) => "u",
            (true, false) => "k",
            _ => "",
        };
        match levels.to_owned() + &"p".repeat((self.flags >> 15 & 3) as usize) {
            modifiers if modifiers.is_empty() => name,
            modifiers => format!("{name}:{modifiers}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Events {
    attributes: Vec<Attribute>,
    by_id: FxHashMap<u64, usize>,
}

impl Events {
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// An index into [`Self::attributes`]. perf gives the id 0 to records that it makes up.
    pub(crate) fn index_of(&self, id: u64) -> Option<usize> {
        let first = || (id == 0 || self.attributes.len() == 1).then_some(0);
        self.by_id.get(&id).copied().or_else(first)
    }

    pub(super) fn add(&mut self, attribute: Attribute, ids: Cursor) -> Result<(), Error> {
        let index = self.attributes.len();
        self.attributes.push(attribute);
        self.by_id.extend(ids.words().map(|id| (id, index)));
        EVENTS.check(self.attributes.len() as u64)?;
        IDS.check(self.by_id.len() as u64)
    }

    pub(super) fn name_by_id(&mut self, id: u64, name: String) {
        if let Some(&index) = self.by_id.get(&id) {
            self.attributes[index].recorded_name = Some(name);
        }
    }

    /// Names the tracepoints that have no name yet.
    pub(super) fn name_tracepoints(&mut self, tracing_data: &[u8]) {
        let mut unnamed: FxHashMap<u64, Vec<&mut Attribute>> = FxHashMap::default();
        for event in &mut self.attributes {
            if event.kind == TRACEPOINT && event.recorded_name.is_none() {
                unnamed.entry(event.config).or_default().push(event);
            }
        }
        tracing_data::read_names(tracing_data, |id, name| {
            for event in unnamed.remove(&id).into_iter().flatten() {
                event.recorded_name = Some(name.clone());
            }
        });
    }

    /// Takes the names in the feature `EVENT_DESC`.
    pub(super) fn read_names(&mut self, mut from: Cursor) -> Option<()> {
        let (count, attribute_bytes) = (from.u32()?, from.u32()?);
        for position in 0..count as usize {
            from.bytes(attribute_bytes.into())?;
            let (ids, name) = (from.u32()?, from.counted_text()?);
            let id = from.part(8 * u64::from(ids))?.u64();
            let index = id.and_then(|id| self.by_id.get(&id).copied());
            self.attributes
                .get_mut(index.unwrap_or(position))?
                .recorded_name = Some(name);
        }
        Some(())
    }
}
