//! Packets, as libipt's encoder writes them.

use std::ptr::NonNull;

use libipt_sys as ipt;

/// No packet is longer than PSB.
const LONGEST: usize = 16;

#[derive(Clone, Copy)]
pub enum Packet {
    Psb,
    PsbEnd,
    Overflow,
    Mode64,
    /// At most six outcomes, the oldest highest.
    Tnt {
        count: u8,
        bits: u64,
    },
    Tip(u64),
    Fup(u64),
    Enable(u64),
    Disable,
    Tsc(u64),
    Tma {
        crystal: u16,
        ticks_since: u16,
    },
    Mtc(u8),
    CoreRatio(u8),
}

pub struct Packets {
    encoder: NonNull<ipt::pt_encoder>,
    /// Where libipt writes each packet. It keeps the pointer.
    scratch: NonNull<[u8; LONGEST]>,
    last_ip: u64,
    pub bytes: Vec<u8>,
}

impl Default for Packets {
    fn default() -> Self {
        let scratch = NonNull::from(Box::leak(Box::new([0; LONGEST])));
        // SAFETY: zeros are a valid configuration, and the scratch outlives the encoder.
        let encoder = unsafe {
            let mut config: ipt::pt_config = std::mem::zeroed();
            config.size = size_of::<ipt::pt_config>();
            config.begin = scratch.as_ptr().cast();
            config.end = config.begin.add(LONGEST);
            ipt::pt_alloc_encoder(&config)
        };
        Self {
            encoder: NonNull::new(encoder).expect("libipt has memory for an encoder"),
            scratch,
            last_ip: 0,
            bytes: Vec::new(),
        }
    }
}

impl Packets {
    pub fn add(&mut self, packet: Packet) {
        let packet = self.translate(packet);
        // SAFETY: the encoder and the scratch are alive, and libipt is done with it when it is read.
        let (size, scratch) = unsafe {
            ipt::pt_enc_sync_set(self.encoder.as_ptr(), 0);
            let size = ipt::pt_enc_next(self.encoder.as_ptr(), &packet);
            (size, self.scratch.read())
        };
        let size = usize::try_from(size).expect("libipt takes the packet");
        self.bytes.extend(&scratch[..size]);
    }

    fn translate(&mut self, packet: Packet) -> ipt::pt_packet {
        // SAFETY: zeros are a valid packet, and a valid payload of each kind.
        let (mut raw, mut mode): (ipt::pt_packet, ipt::pt_packet_mode) =
            unsafe { std::mem::zeroed() };
        let payload = &mut raw.payload;
        if let Packet::Tip(ip) | Packet::Fup(ip) | Packet::Enable(ip) = packet {
            let ipc = match ip ^ std::mem::replace(&mut self.last_ip, ip) {
                0..=0xffff => ipt::pt_ip_compression_pt_ipc_update_16,
                0x1_0000..=0xffff_ffff => ipt::pt_ip_compression_pt_ipc_update_32,
                _ => ipt::pt_ip_compression_pt_ipc_sext_48,
            };
            payload.ip = ipt::pt_packet_ip { ipc, ip };
        }
        raw.type_ = match packet {
            Packet::Tip(_) => ipt::pt_packet_type_ppt_tip,
            Packet::Fup(_) => ipt::pt_packet_type_ppt_fup,
            Packet::Enable(_) => ipt::pt_packet_type_ppt_tip_pge,
            Packet::Disable => ipt::pt_packet_type_ppt_tip_pgd,
            Packet::PsbEnd => ipt::pt_packet_type_ppt_psbend,
            Packet::Psb => {
                self.last_ip = 0;
                ipt::pt_packet_type_ppt_psb
            }
            Packet::Overflow => {
                self.last_ip = 0;
                ipt::pt_packet_type_ppt_ovf
            }
            Packet::Mode64 => {
                // SAFETY: the zeros above are a valid execution mode.
                unsafe { mode.bits.exec.set_csl(1) };
                payload.mode = mode;
                ipt::pt_packet_type_ppt_mode
            }
            Packet::Tnt { count, bits } => {
                payload.tnt = ipt::pt_packet_tnt {
                    bit_size: count,
                    payload: bits,
                };
                ipt::pt_packet_type_ppt_tnt_8
            }
            Packet::Tsc(tsc) => {
                payload.tsc = ipt::pt_packet_tsc { tsc };
                ipt::pt_packet_type_ppt_tsc
            }
            Packet::Tma {
                crystal: ctc,
                ticks_since: fc,
            } => {
                payload.tma = ipt::pt_packet_tma { ctc, fc };
                ipt::pt_packet_type_ppt_tma
            }
            Packet::Mtc(ctc) => {
                payload.mtc = ipt::pt_packet_mtc { ctc };
                ipt::pt_packet_type_ppt_mtc
            }
            Packet::CoreRatio(ratio) => {
                payload.cbr = ipt::pt_packet_cbr { ratio };
                ipt::pt_packet_type_ppt_cbr
            }
        };
        raw
    }
}

impl Drop for Packets {
    fn drop(&mut self) {
        // SAFETY: `new` made both, and nothing uses them again.
        unsafe {
            ipt::pt_free_encoder(self.encoder.as_ptr());
            drop(Box::from_raw(self.scratch.as_ptr()));
        }
    }
}
