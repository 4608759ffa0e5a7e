//! How many packets of each kind a trace has.

use super::libipt::{PSB, PacketKind, Packets};
use super::segments::find_psb;

const NAMES: [(PacketKind, &str); 11] = [
    (PacketKind::Tnt, "TNT"),
    (PacketKind::Tip, "TIP"),
    (PacketKind::TipEnable, "TIP.PGE"),
    (PacketKind::TipDisable, "TIP.PGD"),
    (PacketKind::Fup, "FUP"),
    (PacketKind::Pip, "PIP"),
    (PacketKind::Tsc, "TSC"),
    (PacketKind::Mtc, "MTC"),
    (PacketKind::Cyc, "CYC"),
    (PacketKind::Psb, "PSB"),
    (PacketKind::Overflow, "OVF"),
];

#[derive(Clone, Copy, Default)]
pub struct PacketCounts([u64; PacketKind::Other as usize + 1]);

impl PacketCounts {
    pub fn of(trace: &[u8]) -> Self {
        let (mut counts, mut from) = (Self::default(), 0);
        while let Some(psb) = find_psb(trace, from) {
            let mut packets = Packets::new(&trace[psb..]);
            while let Ok(packet) = packets.next() {
                counts.0[packet.kind as usize] += 1;
            }
            from = psb + packets.offset().max(PSB.len());
        }
        counts
    }

    pub fn add(&mut self, more: &Self) {
        (self.0.iter_mut().zip(more.0)).for_each(|(sum, more)| *sum += more);
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        (NAMES.iter()).map(|&(kind, name)| (name, self.0[kind as usize]))
    }
}
