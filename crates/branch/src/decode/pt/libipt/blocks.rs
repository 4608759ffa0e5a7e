//! A trace as the instructions that ran.

use libipt_sys as sys;

use super::returns::Returns;
use super::{Cpu, Failure, Image, Notice, PSB, What, allocated, checked};

/// Instructions in a row, of which only the last can be a branch. There may be none.
pub struct Block(sys::pt_block);

impl Block {
    /// Where the decoder stood, even if it then failed.
    pub fn start(&self) -> u64 {
        self.0.ip
    }

    pub fn last(&self) -> u64 {
        self.0.end_ip
    }

    pub fn instructions(&self) -> u32 {
        self.0.ninsn.into()
    }

    pub fn section(&self) -> i32 {
        self.0.isid
    }

    /// The last instruction, if it lies in several sections.
    pub fn straddler(&self) -> Option<&[u8]> {
        (self.0.truncated() != 0).then(|| self.0.raw.get(..self.0.size.into()))?
    }
}

pub struct Blocks {
    decoder: *mut sys::pt_block_decoder,
    /// A copy, since [`Self::start_within`] writes to it.
    trace: *mut [u8],
    returns: Option<Returns>,
    status: u32,
    is_64_bit: bool,
}

// SAFETY: a decoder is tied to no thread, and the trace is its own.
unsafe impl Send for Blocks {}

impl Blocks {
    pub fn new(cpu: &Cpu, trace: &[u8]) -> Self {
        let trace = Box::into_raw(Box::<[u8]>::from(trace));
        let mut config = cpu.config(trace);
        // SAFETY: any bits are valid flags, and the trace is kept as long as the decoder.
        let decoder = unsafe {
            config.flags.variant.block.set_end_on_call(1);
            config.flags.variant.block.set_end_on_jump(1);
            allocated(sys::pt_blk_alloc_decoder(&config))
        };
        Self {
            decoder,
            trace,
            // SAFETY: both are dropped together.
            returns: unsafe { Returns::of(decoder) },
            status: 0,
            is_64_bit: false,
        }
    }

    pub fn start_at(&mut self, psb: usize, image: &mut Image) -> Result<(), Failure> {
        self.is_64_bit = false;
        // SAFETY: libipt checks the offset.
        let status = unsafe { sys::pt_blk_sync_set(self.with(image), psb as u64) };
        self.note(status)
    }

    /// Starts at any packet, in 64-bit code at `address`. libipt starts only at a PSB, so one is
    /// written over the packets before.
    pub fn start_within(
        &mut self,
        offset: usize,
        address: u64,
        image: &mut Image,
    ) -> Result<(), Failure> {
        const MODE_64_BIT: &[u8] = &[0x99, 0x01];
        const FULL_FUP: &[u8] = &[0xdd];
        const PSB_END: &[u8] = &[0x02, 0x23];
        let header = [&PSB, MODE_64_BIT, FULL_FUP, &address.to_le_bytes(), PSB_END].concat();
        let psb = offset.checked_sub(header.len()).ok_or(Failure::Other)?;
        // SAFETY: libipt reads the trace only during calls.
        let place = unsafe { &mut *self.trace }.get_mut(psb..offset);
        place.ok_or(Failure::End)?.copy_from_slice(&header);
        self.start_at(psb, image)
    }

    pub fn has_notice(&self) -> bool {
        self.status & sys::pt_status_flag_pts_event_pending != 0
    }

    pub fn is_64_bit(&self) -> bool {
        self.is_64_bit
    }

    pub fn is_enabled(&self) -> bool {
        self.status & sys::pt_status_flag_pts_ip_suppressed == 0
    }

    /// The next block's start is then the last thing that the trace vouches for.
    pub fn is_at_end(&self) -> bool {
        self.status & sys::pt_status_flag_pts_eos != 0
    }

    /// The decoder reads one notice ahead, and this is the offset after that.
    pub fn offset(&self) -> usize {
        let mut offset = 0;
        // SAFETY: both are valid.
        unsafe { sys::pt_blk_get_offset(self.decoder, &mut offset) };
        offset as usize
    }

    /// 0 before the first.
    pub fn tsc(&self) -> u64 {
        let (mut tsc, mut lost_mtc, mut lost_cyc) = (0, 0, 0);
        // SAFETY: all are valid.
        unsafe { sys::pt_blk_time(self.decoder, &mut tsc, &mut lost_mtc, &mut lost_cyc) };
        // All ones stand for no notice yet.
        if tsc == u64::MAX { 0 } else { tsc }
    }

    /// After [`Failure::NoCode`] it can be asked again.
    pub fn next(&mut self, image: &mut Image) -> (Block, Result<(), Failure>) {
        let top = self.returns.as_ref().map(Returns::top);
        // SAFETY: zeros are a valid block, and libipt is told its size.
        let (block, status) = unsafe {
            let mut block: sys::pt_block = std::mem::zeroed();
            let size = size_of_val(&block);
            let status = sys::pt_blk_next(self.with(image), &mut block, size);
            (block, status)
        };
        if block.iclass == sys::pt_insn_class_ptic_return
            && let Some(returns) = self.returns.as_mut().filter(|it| Some(it.top()) == top)
        {
            returns.pop();
        }
        (Block(block), self.note(status))
    }

    pub fn notice(&mut self, image: &mut Image) -> Result<Notice, Failure> {
        // SAFETY: the event has that size.
        let fill = |event, size| unsafe { sys::pt_blk_event(self.with(image), event, size) };
        let (notice, status) = Notice::read(fill);
        if let What::Mode { is_64_bit } = notice.what {
            self.is_64_bit = is_64_bit;
        }
        self.note(status).map(|()| notice)
    }

    /// Every call that can read code goes through this, so no image is used after it is freed.
    fn with(&mut self, image: &mut Image) -> *mut sys::pt_block_decoder {
        // SAFETY: both are valid.
        unsafe { sys::pt_blk_set_image(self.decoder, image.0) };
        self.decoder
    }

    fn note(&mut self, status: i32) -> Result<(), Failure> {
        self.status = checked(status)?;
        Ok(())
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        // SAFETY: neither is used again, and the trace came from a box.
        unsafe {
            sys::pt_blk_free_decoder(self.decoder);
            drop(Box::from_raw(self.trace));
        }
    }
}
