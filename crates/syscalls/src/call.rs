//! One call, as a tracer saw it.

use crate::Abi;

/// Which of an argument's blobs of memory is meant.
pub mod part {
    /// What the argument points to.
    pub const WHOLE: u8 = 0;
    /// Plus an index: a string of an array, or an iovec's buffer. An empty blob ends an array.
    pub const ITEM: u8 = 1;
    /// Plus an index: the address of a string that could not be read.
    pub const ITEM_ADDRESS: u8 = 128;
    pub const MESSAGE_HEADER: u8 = 250;
    pub const MESSAGE_NAME: u8 = 251;
    /// The strings that a new program found on its stack.
    pub const NEW_ARGUMENTS: u8 = 252;
    /// Their number, and whether an interpreter has changed them: two `u32`.
    pub const NEW_COUNT: u8 = 253;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// From -4095 to -1, it is an error.
    Returned(i64),
    NeverReturns,
    /// It was still under way when tracing ended.
    Unfinished,
}

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub abi: Abi,
    pub slot: usize,
    pub number: u32,
    pub args: [u64; 6],
    pub outcome: Outcome,
    /// When it began, on the monotonic clock.
    pub time_ns: u64,
    pub duration_ns: u64,
    pub pid: u32,
    pub tid: u32,
    /// It ends at the first NUL, if it has one.
    pub comm: &'a [u8],
    /// Blobs of memory, each after its argument (`u8`), [`part`] (`u8`) and length (`u16`).
    /// A string has its NUL. A blob replaces an earlier one with the same argument and part.
    pub memory: &'a [u8],
}

impl<'a> Call<'a> {
    pub(crate) fn blob(&self, argument: usize, part: u8) -> Option<&'a [u8]> {
        let (mut rest, mut found) = (self.memory, None);
        while let [owner, which, low, high, tail @ ..] = rest {
            let length = u16::from_ne_bytes([*low, *high]).into();
            let Some((bytes, next)) = tail.split_at_checked(length) else {
                break;
            };
            if usize::from(*owner) == argument && *which == part {
                found = Some(bytes);
            }
            rest = next;
        }
        found
    }

    pub(crate) fn errno(&self) -> Option<i32> {
        match self.outcome {
            Outcome::Returned(result @ -4095..0) => Some(-result as i32),
            _ => None,
        }
    }

    /// The result, if it is a count.
    pub(crate) fn count(&self) -> u64 {
        match self.outcome {
            Outcome::Returned(result) => result.max(0) as u64,
            _ => 0,
        }
    }
}

/// The unsigned integer of `size` bytes at `offset`. Every ABI here is little-endian.
pub(crate) fn integer(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut value = [0; 8];
    value[..size].copy_from_slice(bytes.get(offset..offset + size)?);
    Some(u64::from_le_bytes(value))
}
