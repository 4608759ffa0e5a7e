//! The records inside compressed ones. All of those form one zstd stream, which is cut anywhere.

use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::record::HEADER_BYTES;
use super::{ByteOrder, Damage, Record};

const STEP_BYTES: usize = 128 << 10;
/// Copies of an idle task's stack shrink about a thousandfold.
const MOST_EXPANSION: u64 = 8192;
const ALWAYS_ALLOWED: u64 = 16 << 20;

pub(super) struct Unpacker {
    context: DCtx<'static>,
    packed: Vec<u8>,
    packed_used: usize,
    /// The last step filled its room, so zstd may hold more.
    may_have_more: bool,
    plain: Vec<u8>,
    plain_used: usize,
    allowance: u64,
}

impl Unpacker {
    pub fn new() -> Self {
        Self {
            context: DCtx::create(),
            packed: Vec::new(),
            packed_used: 0,
            may_have_more: false,
            plain: Vec::new(),
            plain_used: 0,
            allowance: ALWAYS_ALLOWED,
        }
    }

    /// Call it only after [`Self::next`] has run dry.
    pub fn feed(&mut self, packed: &[u8]) {
        packed.clone_into(&mut self.packed);
        self.packed_used = 0;
        self.allowance = (self.allowance).saturating_add(MOST_EXPANSION * packed.len() as u64);
    }

    pub fn is_inside_a_record(&self) -> bool {
        self.plain_used < self.plain.len()
    }

    /// Copies the next record into `record`, or tells that more must be fed first.
    pub fn next(&mut self, order: ByteOrder, record: &mut Vec<u8>) -> Result<bool, Damage> {
        loop {
            let rest = &self.plain[self.plain_used..];
            match Record::size(rest, order) {
                Some(..HEADER_BYTES) => return Err(Damage::BadRecord),
                Some(size) if size <= rest.len() => {
                    rest[..size].clone_into(record);
                    self.plain_used += size;
                    return Ok(true);
                }
                _ if self.may_have_more || self.packed_used < self.packed.len() => self.step()?,
                _ => return Ok(false),
            }
        }
    }

    fn step(&mut self) -> Result<(), Damage> {
        self.plain.drain(..self.plain_used);
        self.plain_used = 0;
        self.plain.reserve(STEP_BYTES);
        let before = self.plain.len();
        let mut input = InBuffer::around(&self.packed[self.packed_used..]);
        let mut output = OutBuffer::around_pos(&mut self.plain, before);
        // zstd itself refuses a window of over 128 MiB, and calls that make no progress.
        let unpacked = self.context.decompress_stream(&mut output, &mut input);
        unpacked.map_err(|_| Damage::BadCompression)?;
        self.packed_used += input.pos();
        self.may_have_more = self.plain.len() == self.plain.capacity();
        let left = self
            .allowance
            .checked_sub((self.plain.len() - before) as u64);
        self.allowance = left.ok_or(Damage::ExpandsTooMuch)?;
        Ok(())
    }
}
