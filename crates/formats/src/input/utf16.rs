//! UTF-16, which is what PowerShell's `>` writes, turned into UTF-8 as it is read.

use std::io::{self, BufRead, Read};

const CHUNK: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// By the byte order mark, or else by the zero that is one half of every ASCII character.
    pub fn of(head: &[u8]) -> Option<Self> {
        let (units, _) = head.as_chunks::<2>();
        [Self::Little, Self::Big].into_iter().find(|order| {
            let is_ascii = |unit: &&[u8; 2]| matches!(order.unit(**unit), 9 | 10 | 13 | 32..127);
            units.first().is_some_and(|&it| order.unit(it) == 0xfeff)
                || units.iter().filter(is_ascii).count() > (units.len() / 2).max(2)
        })
    }

    fn unit(self, bytes: [u8; 2]) -> u16 {
        match self {
            Self::Little => u16::from_le_bytes(bytes),
            Self::Big => u16::from_be_bytes(bytes),
        }
    }
}

pub struct Utf16<R> {
    input: R,
    order: ByteOrder,
    undecoded: Vec<u8>,
    text: String,
    consumed: usize,
}

impl<R: Read> Utf16<R> {
    pub fn new(input: R, order: ByteOrder) -> Self {
        Self {
            input,
            order,
            undecoded: Vec::new(),
            text: String::new(),
            consumed: 0,
        }
    }

    fn decode_chunk(&mut self) -> io::Result<()> {
        let mut chunk = (&mut self.input).take(CHUNK);
        let is_last = (chunk.read_to_end(&mut self.undecoded)? as u64) < CHUNK;
        let (mut units, _) = self.undecoded.as_chunks::<2>();
        // The other half of a surrogate pair is in the next chunk.
        if let [before @ .., last] = units
            && !is_last
            && (0xd800..0xdc00).contains(&self.order.unit(*last))
        {
            units = before;
        }
        let characters = char::decode_utf16(units.iter().map(|&it| self.order.unit(it)));
        self.text.clear();
        self.text
            .extend(characters.map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)));
        self.consumed = 0;
        self.undecoded.drain(..2 * units.len());
        Ok(())
    }
}

impl<R: Read> BufRead for Utf16<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.text.len() {
            self.decode_chunk()?;
        }
        Ok(&self.text.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, length: usize) {
        self.consumed += length;
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
