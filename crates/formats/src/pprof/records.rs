//! The fields of the outermost message, one at a time. That keeps the limits ahead of the memory
//! that a file asks for, and saves what comes before a cut.

use std::io::{self, BufRead, ErrorKind, Read};

use prost::encoding::{WireType, decode_varint};

use super::damaged;
use super::messages::field;
use crate::{ReadError, limits};

const LONGEST_VARINT: usize = 10;
/// Among so many fields, a pprof file has four that are known.
const FIRST_FIELDS: usize = 16;

pub enum Record<'a> {
    Number(u32, u64),
    Bytes(u32, &'a [u8]),
    End,
    /// The input ended inside a field.
    Cut,
}

pub struct Records<'a> {
    input: &'a mut dyn BufRead,
    buffer: Vec<u8>,
    size: usize,
}

/// Whether this is how a pprof file starts. It has no magic number, and its first byte is often a
/// line feed.
pub fn starts(mut head: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if !head.iter().any(is_binary) {
        return false;
    }
    let mut records = Records::new(&mut head);
    let mut known = 0;
    for _ in 0..FIRST_FIELDS {
        match records.next() {
            Ok(Record::Number(..=field::LAST, _) | Record::Bytes(..=field::LAST, _)) => known += 1,
            Ok(Record::Number(..) | Record::Bytes(..)) => {}
            Ok(Record::End | Record::Cut) | Err(ReadError::PastLimit { .. }) => return known >= 2,
            Err(_) => return false,
        }
        if known == 4 {
            return true;
        }
    }
    false
}

impl<'a> Records<'a> {
    pub fn new(input: &'a mut dyn BufRead) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            size: 0,
        }
    }

    pub fn next(&mut self) -> Result<Record<'_>, ReadError> {
        if !self.take_varint()? {
            return Ok(match self.buffer[..] {
                [] => Record::End,
                _ => Record::Cut,
            });
        }
        // Google's pprof passes over a field of any number that it does not know, even 0, and so
        // over zeros that pad a file.
        let key = decode_varint(&mut &self.buffer[..]).map_err(damaged)?;
        let wire_type = WireType::try_from(key & 7).map_err(damaged)?;
        let tag = u32::try_from(key >> 3).ok().filter(|&it| it > 0);
        let tag = tag.unwrap_or(u32::MAX);
        let is_message = matches!(tag, 1..=field::STRING | field::PERIOD_TYPE);
        let length = match wire_type {
            WireType::Varint | WireType::LengthDelimited => {
                if !self.take_varint()? {
                    return Ok(Record::Cut);
                }
                let number = decode_varint(&mut &self.buffer[..]).map_err(damaged)?;
                match wire_type {
                    WireType::Varint if !is_message => return Ok(Record::Number(tag, number)),
                    WireType::LengthDelimited if is_message || tag >= field::COMMENT => {
                        Some(number)
                    }
                    _ => None,
                }
            }
            WireType::SixtyFourBit if tag >= field::LAST => Some(8),
            WireType::ThirtyTwoBit if tag >= field::LAST => Some(4),
            _ => None,
        };
        let length = length.ok_or_else(|| damaged(format!("field {tag} has the wrong type")))?;
        let limit = match tag {
            field::STRING => limits::PPROF_STRING,
            _ => limits::PPROF_RECORD,
        };
        limit.check(length.try_into().unwrap_or(usize::MAX))?;
        self.size += length as usize;
        limits::PPROF_SIZE.check(self.size)?;
        self.buffer.clear();
        self.input.take(length).read_to_end(&mut self.buffer)?;
        Ok(match self.buffer.len() as u64 == length {
            true => Record::Bytes(tag, &self.buffer),
            false => Record::Cut,
        })
    }

    /// Puts the bytes of a varint in the buffer, and tells whether the input held all of them.
    fn take_varint(&mut self) -> io::Result<bool> {
        self.buffer.clear();
        loop {
            let mut byte = [0];
            match self.input.read_exact(&mut byte) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(false),
                result => result?,
            }
            self.buffer.push(byte[0]);
            self.size += 1;
            if byte[0] < 0x80 || self.buffer.len() == LONGEST_VARINT {
                return Ok(true);
            }
        }
    }
}
