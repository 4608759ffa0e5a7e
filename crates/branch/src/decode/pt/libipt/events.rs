//! What a trace says without the code.

use std::sync::Arc;

use libipt_sys as sys;

use super::{Cpu, Failure, allocated, checked};

/// libipt's events, under another name than the flow's.
#[derive(Clone, Copy, Debug)]
pub struct Notice {
    pub what: What,
    pub tsc: Option<u64>,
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
    pub(super) fn read(fill: impl FnOnce(*mut sys::pt_event, usize) -> i32) -> (Self, i32) {
        // SAFETY: zeros are a valid event.
        let mut event: sys::pt_event = unsafe { std::mem::zeroed() };
        let status = fill(&mut event, size_of::<sys::pt_event>());
        let (is, is_news) = (&event.variant, event.status_update() == 0);
        // SAFETY: the type says which variant it has.
        let what = unsafe {
            match event.type_ {
                sys::pt_event_type_ptev_enabled if is_news => What::Enabled { to: is.enabled.ip },
                sys::pt_event_type_ptev_enabled => What::Passing { at: is.enabled.ip },
                sys::pt_event_type_ptev_disabled if is_news => What::Disabled { at: None },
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
        (Self { what, tsc }, status)
    }
}

pub struct Events {
    decoder: *mut sys::pt_event_decoder,
    _trace: Arc<[u8]>,
}

// SAFETY: a decoder is tied to no thread.
unsafe impl Send for Events {}

impl Events {
    pub fn new(cpu: &Cpu, trace: Arc<[u8]>) -> Self {
        Self {
            // SAFETY: the trace is kept as long as the decoder.
            decoder: allocated(unsafe { sys::pt_evt_alloc_decoder(&cpu.config(&*trace)) }),
            _trace: trace,
        }
    }

    pub fn start_at(&mut self, psb: usize) -> Result<(), Failure> {
        // SAFETY: libipt checks the offset.
        checked(unsafe { sys::pt_evt_sync_set(self.decoder, psb as u64) }).map(drop)
    }

    /// After a notice of a branch or of enabling, that of its packet.
    pub fn offset(&self) -> usize {
        let mut offset = 0;
        // SAFETY: both are valid.
        unsafe { sys::pt_evt_get_offset(self.decoder, &mut offset) };
        offset as usize
    }

    pub fn next(&mut self) -> Result<Notice, Failure> {
        // SAFETY: the event has that size.
        let fill = |event, size| unsafe { sys::pt_evt_next(self.decoder, event, size) };
        let (notice, status) = Notice::read(fill);
        checked(status).map(|_| notice)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { sys::pt_evt_free_decoder(self.decoder) };
    }
}
