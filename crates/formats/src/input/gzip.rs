use std::cell::Cell;
use std::io::{self, BufRead, ErrorKind, Read, Take};

use flate2::bufread::MultiGzDecoder;

use crate::{ReadError, limits};

pub const MAGIC: &[u8] = b"\x1f\x8b";

/// Decompresses up to the limit. A stream that stops early just ends, and sets `is_cut`.
pub struct Gunzip<'a, R> {
    /// `Take` is there to count the compressed bytes.
    decoder: MultiGzDecoder<Take<R>>,
    size: usize,
    is_cut: &'a Cell<bool>,
}

impl<'a, R: BufRead> Gunzip<'a, R> {
    pub fn new(input: R, is_cut: &'a Cell<bool>) -> Self {
        Self {
            decoder: MultiGzDecoder::new(input.take(u64::MAX)),
            size: 0,
            is_cut,
        }
    }

    fn check_size(&self) -> Result<(), ReadError> {
        if self.size > limits::EXPANSION_FREE {
            let compressed = u64::MAX - self.decoder.get_ref().limit();
            limits::EXPANSION.check((self.size as u64 / compressed.max(1)) as usize)?;
        }
        limits::DECOMPRESSED.check(self.size)
    }
}

impl<R: BufRead> Read for Gunzip<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cut.get() {
            return Ok(0);
        }
        match self.decoder.read(buffer) {
            Ok(length) => {
                self.size += length;
                self.check_size().map_err(io::Error::other)?;
                Ok(length)
            }
            Err(error) => match error.kind() {
                ErrorKind::UnexpectedEof => {
                    self.is_cut.set(true);
                    Ok(0)
                }
                ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                    Err(io::Error::other(ReadError::DamagedGzip(error)))
                }
                _ => Err(error),
            },
        }
    }
}
