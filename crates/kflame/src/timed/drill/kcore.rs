//! The running kernel's code, from /proc/kcore.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const HEADER_BYTES: usize = 64;
const PROGRAM_HEADER_BYTES: usize = 56;

pub struct Kcore {
    file: File,
    segments: Vec<Segment>,
}

struct Segment {
    offset: u64,
    address: u64,
    size: u64,
}

impl Kcore {
    pub fn open() -> io::Result<Self> {
        let file = File::open("/proc/kcore")?;
        let mut header = [0; HEADER_BYTES];
        file.read_exact_at(&mut header, 0)?;
        if !header.starts_with(b"\x7fELF\x02\x01") {
            return Err(io::Error::other(
                "it is not a 64-bit little-endian ELF file",
            ));
        }
        let count = usize::from(word(&header, 56) as u16);
        let mut table = vec![0; count * PROGRAM_HEADER_BYTES];
        file.read_exact_at(&mut table, word(&header, 32))?;
        let segments = table
            .chunks_exact(PROGRAM_HEADER_BYTES)
            .filter(|entry| word(entry, 0) as u32 == libc::PT_LOAD)
            .map(|entry| Segment {
                offset: word(entry, 8),
                address: word(entry, 16),
                size: word(entry, 32),
            })
            .collect();
        Ok(Self { file, segments })
    }

    /// At most `length` bytes: fewer at the end of a segment.
    pub fn read(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        let holds = |it: &&Segment| address.wrapping_sub(it.address) < it.size;
        let segment = self.segments.iter().find(holds);
        let segment = segment.ok_or_else(|| io::Error::other("it lacks that function"))?;
        let skipped = address - segment.address;
        let mut bytes = vec![0; length.min(segment.size - skipped) as usize];
        self.file
            .read_exact_at(&mut bytes, segment.offset + skipped)?;
        Ok(bytes)
    }
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}
