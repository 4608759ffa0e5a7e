//! A kernel's code, from /proc/kcore or a copy of it.

use std::fs::File;
use std::io;
use std::ops::Range;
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
        Self::new(File::open("/proc/kcore")?)
    }

    pub fn new(file: File) -> io::Result<Self> {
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

    /// The addresses of the segment that holds this one, and where in the file they start.
    pub fn segment(&self, address: u64) -> Option<(Range<u64>, u64)> {
        let mut segments = (self.segments.iter())
            .map(|it| (it.address..it.address.saturating_add(it.size), it.offset));
        segments.find(|(addresses, _)| addresses.contains(&address))
    }

    /// At most `length` bytes: fewer at the end of a segment.
    pub fn read(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        let segment = self.segment(address);
        let (addresses, offset) =
            segment.ok_or_else(|| io::Error::other("it lacks that function"))?;
        let mut bytes = vec![0; length.min(addresses.end - address) as usize];
        let offset = offset.saturating_add(address - addresses.start);
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}
