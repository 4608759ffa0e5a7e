//! Safe wrappers for the parts of libipt that are used.

mod events;
mod packets;

use libipt_sys as sys;

pub use self::events::{Events, Notice, What};
pub use self::packets::{PacketKind, Packets};

/// The packet at which a decoder can start.
pub const PSB: [u8; 16] = *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    End,
    /// A return was compressed, and the decoder started after its call.
    CallNotSeen,
    Other,
}

/// What libipt must know of the CPU that wrote a trace.
#[derive(Clone, Copy, Default)]
pub struct Cpu {
    /// Family, model and stepping, which tell its errata.
    pub model: Option<(u16, u8, u8)>,
    pub mtc_frequency: u8,
    /// Time stamp ticks to crystal ticks.
    pub crystal_ratio: (u32, u32),
    pub nominal_ratio: u8,
}

impl Cpu {
    /// Decoders only read the trace, though the pointers say otherwise.
    fn config(&self, trace: *const [u8]) -> sys::pt_config {
        // SAFETY: it holds only numbers and pointers that may be null.
        let mut config: sys::pt_config = unsafe { std::mem::zeroed() };
        config.size = size_of_val(&config);
        config.begin = trace.cast::<u8>().cast_mut();
        config.end = config.begin.wrapping_add(trace.len());
        (config.cpuid_0x15_ebx, config.cpuid_0x15_eax) = self.crystal_ratio;
        config.mtc_freq = self.mtc_frequency;
        config.nom_freq = self.nominal_ratio;
        if let Some((family, model, stepping)) = self.model {
            config.cpu = sys::pt_cpu {
                vendor: sys::pt_cpu_vendor_pcv_intel,
                family,
                model,
                stepping,
            };
            // SAFETY: both are valid. A CPU that it does not know is left with no errata.
            unsafe { sys::pt_cpu_errata(&mut config.errata, &config.cpu) };
        }
        // Common, and its remedy is harmless. A recording that was cut off names no CPU.
        config.errata.set_bdm70(1);
        config
    }
}

fn checked(status: i32) -> Result<u32, Failure> {
    u32::try_from(status).map_err(|_| match status.unsigned_abs() {
        sys::pt_error_code_pte_eos => Failure::End,
        _ => Failure::Other,
    })
}

fn allocated<T>(pointer: *mut T) -> *mut T {
    assert!(!pointer.is_null(), "libipt is out of memory");
    pointer
}
