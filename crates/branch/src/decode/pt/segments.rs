//! Cuts a ring's trace at PSB packets, into segments that can be decoded apart.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memchr::memmem;

use super::libipt::{PSB, PacketKind, Packets};
use super::rings::Part;
use super::setup::Setup;
use super::timeslices::Timeslices;
use crate::flow::Gap;

const READ_BYTES: u64 = 16 << 10;
/// Room for the packets between a PSB and its end, with their padding.
const HEADER_BYTES: usize = 512;
/// Above the longest time between PSBs that a CPU can be set to.
const MOST_SEGMENT_BYTES: usize = 65 << 20;

pub struct Segment {
    /// From a PSB on, or empty. The header of the next segment follows, since it says how far the
    /// code ran after the last branch.
    pub trace: Arc<[u8]>,
    /// Without that header.
    pub length: usize,
    pub reference: u64,
    /// Of its first PSB.
    pub time: Option<u64>,
    pub gap_before: Option<Gap>,
}

pub struct Cutter<'a> {
    file: &'a File,
    setup: &'a Setup,
    timeslices: &'a Timeslices,
    least_bytes: usize,
    parts: VecDeque<Part>,
    held: Vec<u8>,
    reference: u64,
}

/// The first PSB at or after an offset.
pub fn find_psb(trace: &[u8], from: usize) -> Option<usize> {
    let mut at = from + memmem::find(trace.get(from..)?, &PSB)?;
    // The packet before can end in the same two bytes. The one after cannot start with them.
    while trace[at + PSB.len()..].starts_with(&PSB[..2]) {
        at += 2;
    }
    Some(at)
}

impl<'a> Cutter<'a> {
    pub fn new(
        file: &'a File,
        setup: &'a Setup,
        timeslices: &'a Timeslices,
        parts: VecDeque<Part>,
        least_bytes: usize,
    ) -> Self {
        Self {
            file,
            setup,
            timeslices,
            least_bytes,
            parts,
            held: Vec::new(),
            reference: 0,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Segment>> {
        let mut gap_before = None;
        let has_trace = loop {
            if self.skip_to_psb(&mut gap_before)? {
                break true;
            }
            match self.parts.pop_front() {
                Some(Part::Gap(gap)) => gap_before = Some(gap),
                _ => break false,
            }
        };
        if !has_trace && gap_before.is_none() {
            return Ok(None);
        }
        let reference = self.reference;
        let (length, header) = self.find_cut()?;
        let segment = Segment {
            trace: self.held[..length + header].into(),
            length,
            reference,
            time: self.header(0).and_then(|it| it.1),
            gap_before,
        };
        self.held.drain(..length);
        Ok(Some(segment))
    }

    /// False if a gap or the end comes first.
    fn skip_to_psb(&mut self, gap: &mut Option<Gap>) -> io::Result<bool> {
        loop {
            let psb = self.psb_from(0, 2 * READ_BYTES as usize)?;
            let has_more = psb.is_none() && matches!(self.parts.front(), Some(Part::Bytes { .. }));
            let kept = if has_more { PSB.len() } else { 0 };
            let unusable = psb.unwrap_or(self.held.len() - kept);
            if self.held.drain(..unusable).any(|it| it != 0) {
                gap.get_or_insert(Gap::LostData);
            }
            if !has_more {
                return Ok(psb.is_some());
            }
        }
    }

    /// The segment's length, and that of the next one's header.
    fn find_cut(&mut self) -> io::Result<(usize, usize)> {
        let mut from = self.least_bytes;
        while let Some(psb) = self.psb_from(from, MOST_SEGMENT_BYTES)? {
            // A segment learns its first task from the time alone, so none starts during a switch.
            let is_plain =
                |time| self.timeslices.perhaps_begun(time) == self.timeslices.surely_begun(time);
            match self.header(psb) {
                Some((length, time)) if time.map_or(!self.setup.is_timed, is_plain) => {
                    return Ok((psb, length));
                }
                _ => from = psb + PSB.len(),
            }
        }
        Ok((self.held.len(), 0))
    }

    /// Reads on until it holds a PSB with its header, or `most` bytes.
    fn psb_from(&mut self, mut from: usize, most: usize) -> io::Result<Option<usize>> {
        loop {
            let psb = find_psb(&self.held, from);
            let is_whole = psb.is_some_and(|it| it + HEADER_BYTES <= self.held.len());
            let searched = self.held.len().saturating_sub(PSB.len());
            if is_whole || (psb.is_none() && self.held.len() >= most) || !self.read()? {
                return Ok(psb);
            }
            from = psb.unwrap_or(from.max(searched));
        }
    }

    /// Its length and its time.
    fn header(&self, psb: usize) -> Option<(usize, Option<u64>)> {
        let mut packets = Packets::new(&self.held[psb..self.held.len().min(psb + HEADER_BYTES)]);
        let mut tsc = None;
        loop {
            let packet = packets.next().ok()?;
            tsc = tsc.or(packet.tsc);
            match packet.kind {
                PacketKind::PsbEnd => break,
                PacketKind::Overflow | PacketKind::Tnt | PacketKind::Tip => return None,
                _ => {}
            }
        }
        let time = tsc.and_then(|it| self.setup.time(it, self.reference));
        Some((packets.offset(), time))
    }

    /// False at a gap or the end.
    fn read(&mut self) -> io::Result<bool> {
        let Some(Part::Bytes { range, reference }) = self.parts.front_mut() else {
            return Ok(false);
        };
        let (old, count) = (self.held.len(), READ_BYTES.min(range.end - range.start));
        self.held.extend_from_slice(&vec![0; count as usize]);
        (self.file).read_exact_at(&mut self.held[old..], range.start)?;
        self.reference = *reference;
        range.start += count;
        if range.is_empty() {
            self.parts.pop_front();
        }
        Ok(true)
    }
}
