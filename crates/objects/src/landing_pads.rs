//! Where an exception lands, by the call that it comes out of.

use std::fs::File;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, Pointer, Reader, UnwindSection, constants};
use object::{Object, ObjectSection, ObjectSegment, ReadCache};

/// A file can make many functions share one long table.
const MOST_CALL_SITES: usize = 1 << 22;

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// The call-site tables of a little-endian file, as C++ and Rust compilers write them.
#[derive(Default)]
pub struct LandingPads {
    /// The file offsets of each segment, and the address of the first.
    segments: Vec<(Range<u64>, u64)>,
    /// Addresses of calls, in order, and that of their landing pad.
    sites: Vec<(Range<u64>, u64)>,
}

impl LandingPads {
    /// `None` if the file has none.
    pub fn read(file: &File) -> Option<Self> {
        let data = ReadCache::new(file);
        let elf = object::File::parse(&data).ok()?;
        let frames = elf.section_by_name(".eh_frame")?;
        let tables = elf.section_by_name(".gcc_except_table")?;
        let bases = BaseAddresses::default().set_eh_frame(frames.address());
        let frames = EhFrame::new(frames.data().ok()?, gimli::LittleEndian);
        let (tables_start, tables) = (tables.address(), tables.data().ok()?);
        let (mut pads, mut sites_left) = (Self::default(), MOST_CALL_SITES);
        let mut entries = frames.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(function) = entry
                && let Ok(function) = function.parse(EhFrame::cie_from_offset)
                && let Some(Pointer::Direct(table)) = function.lsda()
                && let Some(table) = tables.get(table.wrapping_sub(tables_start) as usize..)
            {
                let table = Bytes::new(table, gimli::LittleEndian);
                // A damaged table costs only its own function.
                let _ = pads.add(function.initial_address(), table, &mut sites_left);
            }
        }
        pads.sites.sort_unstable_by_key(|it| it.0.start);
        for segment in elf.segments() {
            let (offset, bytes) = segment.file_range();
            (pads.segments).push((offset..offset.saturating_add(bytes), segment.address()));
        }
        Some(pads)
    }

    /// How far after this byte of a call an exception lands. It wraps around if that is before.
    pub fn distance_from(&self, file_offset: u64) -> Option<u64> {
        let (offsets, start) = (self.segments.iter()).find(|it| it.0.contains(&file_offset))?;
        let address = start.checked_add(file_offset - offsets.start)?;
        let before = &self.sites[..self.sites.partition_point(|it| it.0.start <= address)];
        let (_, pad) = before.last().filter(|it| it.0.contains(&address))?;
        Some(pad.wrapping_sub(address))
    }

    fn add(&mut self, function: u64, mut table: Bytes, left: &mut usize) -> gimli::Result<()> {
        let encoding = |table: &mut Bytes| table.read_u8().map(constants::DwEhPe);
        let has_pads_elsewhere = encoding(&mut table)? != constants::DW_EH_PE_omit;
        if has_pads_elsewhere {
            return Ok(());
        }
        if encoding(&mut table)? != constants::DW_EH_PE_omit {
            let _offset_of_types = table.read_uleb128()?;
        }
        let (format, bytes) = (encoding(&mut table)?, table.read_uleb128()?);
        let mut sites = table.split(bytes as usize)?;
        let number = |sites: &mut Bytes| match format {
            constants::DW_EH_PE_uleb128 => sites.read_uleb128(),
            constants::DW_EH_PE_udata4 => sites.read_u32().map(u64::from),
            _ => Err(gimli::Error::UnknownPointerEncoding(format)),
        };
        while !sites.is_empty() && *left > 0 {
            *left -= 1;
            let start = function.wrapping_add(number(&mut sites)?);
            let (bytes, pad) = (number(&mut sites)?, number(&mut sites)?);
            let _action = sites.read_uleb128()?;
            if pad != 0 {
                let calls = start..start.saturating_add(bytes);
                self.sites.push((calls, function.wrapping_add(pad)));
            }
        }
        Ok(())
    }
}
