//! A trace as packets.

use std::marker::PhantomData;

use libipt_sys as sys;

use super::{Cpu, Failure, allocated, checked};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    Tnt,
    Tip,
    TipEnable,
    TipDisable,
    Fup,
    Pip,
    Tsc,
    Mtc,
    Cyc,
    Psb,
    Overflow,
    PsbEnd,
    Other,
}

pub struct Packet {
    pub kind: PacketKind,
    pub tsc: Option<u64>,
}

pub struct Packets<'a> {
    decoder: *mut sys::pt_packet_decoder,
    trace: PhantomData<&'a [u8]>,
}

impl<'a> Packets<'a> {
    /// The trace must start with a packet.
    pub fn new(trace: &'a [u8]) -> Self {
        // SAFETY: the trace outlives the decoder.
        let decoder = unsafe {
            let decoder = allocated(sys::pt_pkt_alloc_decoder(&Cpu::default().config(trace)));
            sys::pt_pkt_sync_set(decoder, 0);
            decoder
        };
        let trace = PhantomData;
        Self { decoder, trace }
    }

    /// That of the next packet.
    pub fn offset(&self) -> usize {
        let mut offset = 0;
        // SAFETY: both are valid.
        unsafe { sys::pt_pkt_get_offset(self.decoder, &mut offset) };
        offset as usize
    }

    pub fn next(&mut self) -> Result<Packet, Failure> {
        // SAFETY: zeros are a valid packet, and libipt is told its size.
        let packet = unsafe {
            let mut packet: sys::pt_packet = std::mem::zeroed();
            let size = size_of_val(&packet);
            checked(sys::pt_pkt_next(self.decoder, &mut packet, size))?;
            packet
        };
        let kind = match packet.type_ {
            sys::pt_packet_type_ppt_tnt_8 | sys::pt_packet_type_ppt_tnt_64 => PacketKind::Tnt,
            sys::pt_packet_type_ppt_tip => PacketKind::Tip,
            sys::pt_packet_type_ppt_tip_pge => PacketKind::TipEnable,
            sys::pt_packet_type_ppt_tip_pgd => PacketKind::TipDisable,
            sys::pt_packet_type_ppt_fup => PacketKind::Fup,
            sys::pt_packet_type_ppt_pip => PacketKind::Pip,
            sys::pt_packet_type_ppt_tsc => PacketKind::Tsc,
            sys::pt_packet_type_ppt_mtc => PacketKind::Mtc,
            sys::pt_packet_type_ppt_cyc => PacketKind::Cyc,
            sys::pt_packet_type_ppt_psb => PacketKind::Psb,
            sys::pt_packet_type_ppt_ovf => PacketKind::Overflow,
            sys::pt_packet_type_ppt_psbend => PacketKind::PsbEnd,
            _ => PacketKind::Other,
        };
        let tsc = match kind {
            // SAFETY: the kind says which payload it has.
            PacketKind::Tsc => Some(unsafe { packet.payload.tsc.tsc }),
            _ => None,
        };
        Ok(Packet { kind, tsc })
    }
}

impl Drop for Packets<'_> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { sys::pt_pkt_free_decoder(self.decoder) };
    }
}
