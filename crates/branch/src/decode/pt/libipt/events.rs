//! What a trace says without the code.

use libipt_sys as sys;

use super::{Cpu, Failure, PSB, allocated, checked};

/// libipt's events, under another name than the flow's.
#[derive(Clone, Copy, Debug)]
pub struct Notice {
    pub what: What,
    pub tsc: Option<u64>,
    /// It takes effect once control is there.
    pub place: Option<u64>,
    /// It comes from a PSB, and tells no change.
    pub is_status: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    Enabled {
        to: u64,
    },
    /// A PSB says where control is.
    Passing {
        at: u64,
    },
    /// A PSB says that tracing is off.
    Idle,
    /// By an interrupt at an address, or else by the last instruction.
    Disabled {
        at: Option<u64>,
    },
    Interrupt {
        at: u64,
        to: u64,
    },
    IndirectBranch {
        to: u64,
    },
    /// Whether each of so many branches was taken. The first is in the highest of those bits.
    Branches {
        bits: u64,
        count: u8,
    },
    Overflow {
        to: Option<u64>,
    },
    Mode {
        is_64_bit: bool,
    },
    TransactionAborted,
    Other,
}

impl Notice {
    fn of(event: &sys::pt_event) -> Self {
        let (is, is_news) = (&event.variant, event.status_update() == 0);
        // SAFETY: the type says which variant it has.
        let what = unsafe {
            match event.type_ {
                sys::pt_event_type_ptev_enabled if is_news => What::Enabled { to: is.enabled.ip },
                sys::pt_event_type_ptev_enabled => What::Passing { at: is.enabled.ip },
                sys::pt_event_type_ptev_disabled if is_news => What::Disabled { at: None },
                sys::pt_event_type_ptev_disabled => What::Idle,
                sys::pt_event_type_ptev_tnt => What::Branches {
                    bits: is.tnt.bits,
                    count: is.tnt.size,
                },
                sys::pt_event_type_ptev_async_disabled => What::Disabled {
                    at: Some(is.async_disabled.at),
                },
                sys::pt_event_type_ptev_async_branch => What::Interrupt {
                    at: is.async_branch.from,
                    to: is.async_branch.to,
                },
                sys::pt_event_type_ptev_tip => What::IndirectBranch { to: is.tip.ip },
                sys::pt_event_type_ptev_overflow => What::Overflow {
                    to: (event.ip_suppressed() == 0).then_some(is.overflow.ip),
                },
                sys::pt_event_type_ptev_exec_mode => What::Mode {
                    is_64_bit: is.exec_mode.mode == sys::pt_exec_mode_ptem_64bit,
                },
                sys::pt_event_type_ptev_tsx if is.tsx.aborted() != 0 => What::TransactionAborted,
                _ => What::Other,
            }
        };
        let tsc = (event.has_tsc() != 0).then_some(event.tsc);
        let is_known = event.ip_suppressed() == 0;
        // SAFETY: as above.
        let place = unsafe {
            match (what, event.type_) {
                (
                    What::Passing { at }
                    | What::Disabled { at: Some(at) }
                    | What::Interrupt { at, .. },
                    _,
                ) => Some(at),
                (What::Disabled { .. }, _) if is_known => Some(is.disabled.ip),
                (What::Mode { .. }, _) if is_known => Some(is.exec_mode.ip),
                (_, sys::pt_event_type_ptev_tsx) if is_known => Some(is.tsx.ip),
                (_, sys::pt_event_type_ptev_async_paging) if is_known => Some(is.async_paging.ip),
                _ => None,
            }
        };
        Self {
            what,
            tsc,
            place,
            is_status: !is_news,
        }
    }
}

pub struct Events {
    decoder: *mut sys::pt_event_decoder,
    /// A copy, since [`Self::start_within`] writes to it.
    trace: *mut [u8],
}

// SAFETY: a decoder is tied to no thread, and the trace is its own.
unsafe impl Send for Events {}

impl Events {
    pub fn new(cpu: &Cpu, trace: &[u8]) -> Self {
        let trace = Box::into_raw(Box::<[u8]>::from(trace));
        Self {
            // SAFETY: the trace is kept as long as the decoder.
            decoder: allocated(unsafe { sys::pt_evt_alloc_decoder(&cpu.config(trace)) }),
            trace,
        }
    }

    pub fn start_at(&mut self, psb: usize) -> Result<(), Failure> {
        // SAFETY: libipt checks the offset.
        checked(unsafe { sys::pt_evt_sync_set(self.decoder, psb as u64) }).map(drop)
    }

    /// Starts at any packet, in 64-bit code at `address`. libipt starts only at a PSB, so one is
    /// written over the packets before.
    pub fn start_within(&mut self, offset: usize, address: u64) -> Result<(), Failure> {
        const MODE_64_BIT: &[u8] = &[0x99, 0x01];
        const FULL_FUP: &[u8] = &[0xdd];
        const PSB_END: &[u8] = &[0x02, 0x23];
        let header = [&PSB, MODE_64_BIT, FULL_FUP, &address.to_le_bytes(), PSB_END].concat();
        let psb = offset.checked_sub(header.len()).ok_or(Failure::Other)?;
        // SAFETY: libipt reads the trace only during calls.
        let place = unsafe { &mut *self.trace }.get_mut(psb..offset);
        place.ok_or(Failure::End)?.copy_from_slice(&header);
        self.start_at(psb)
    }

    /// After a notice of a branch or of enabling, that of its packet.
    pub fn offset(&self) -> usize {
        let mut offset = 0;
        // SAFETY: both are valid.
        unsafe { sys::pt_evt_get_offset(self.decoder, &mut offset) };
        offset as usize
    }

    pub fn next(&mut self) -> Result<Notice, Failure> {
        // SAFETY: zeros are a valid event, and libipt is told its size.
        let (event, status) = unsafe {
            let mut event: sys::pt_event = std::mem::zeroed();
            let size = size_of_val(&event);
            let status = sys::pt_evt_next(self.decoder, &mut event, size);
            (event, status)
        };
        checked(status).map(|_| Notice::of(&event))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        // SAFETY: neither is used again, and the trace came from a box.
        unsafe {
            sys::pt_evt_free_decoder(self.decoder);
            drop(Box::from_raw(self.trace));
        }
    }
}
