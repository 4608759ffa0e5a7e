//! Follows control from block to block, by what the trace says of each branch.
//!
//! libipt's own block decoder takes a return address off its stack only for a compressed return,
//! and so goes astray after a retpoline or a context switch. Every return takes one here, as in perf.

use super::code::Block;
use super::libipt::{Cpu, Events, Failure, Notice, What};
use crate::disassembly::Traced;
use crate::flow::Kind;

/// The CPU compresses the returns of no more than the last so many calls.
const RETURN_ADDRESSES: usize = 64;

pub struct Control {
    events: Events,
    /// The next, which has not taken effect.
    ahead: Result<Notice, Failure>,
    /// `None` while tracing is off.
    at: Option<u64>,
    /// The last instruction was the one that turned tracing off.
    is_leaving: bool,
    is_64_bit: bool,
    /// 0 before the first.
    pub tsc: u64,
    returns: [u64; RETURN_ADDRESSES],
    /// All that have been pushed and not popped, and how many of those are still there
    calls: usize,
    calls_kept: usize,
}

impl Control {
    pub fn new(cpu: &Cpu, trace: &[u8]) -> Self {
        Self {
            events: Events::new(cpu, trace),
            ahead: Err(Failure::End),
            at: None,
            is_leaving: false,
            is_64_bit: false,
            tsc: 0,
            returns: [0; RETURN_ADDRESSES],
            calls: 0,
            calls_kept: 0,
        }
    }

    pub fn start_at(&mut self, psb: usize) -> Result<(), Failure> {
        self.events.start_at(psb)?;
        self.read_header()
    }

    /// At any packet, in 64-bit code at `address`.
    pub fn start_within(&mut self, offset: usize, address: u64) -> Result<(), Failure> {
        self.events.start_within(offset, address)?;
        self.read_header()
    }

    /// Up to where it says whether tracing is on.
    fn read_header(&mut self) -> Result<(), Failure> {
        (self.at, self.is_leaving, self.is_64_bit, self.calls_kept) = (None, false, false, 0);
        self.ahead = self.events.next();
        while let Ok(notice) = self.ahead
            && notice.is_status
        {
            self.pass();
            match notice.what {
                What::Mode { is_64_bit } => self.is_64_bit = is_64_bit,
                What::Passing { at } => self.at = Some(at),
                _ => {}
            }
            if matches!(notice.what, What::Passing { .. } | What::Idle) {
                break;
            }
        }
        Ok(())
    }

    pub fn at(&self) -> Option<u64> {
        self.at
    }

    pub fn is_64_bit(&self) -> bool {
        self.is_64_bit
    }

    /// One notice has been read ahead, and this is the offset after that.
    pub fn offset(&self) -> usize {
        self.events.offset()
    }

    /// Where the next block must end, if it gets that far. An error if the trace says no more.
    pub fn next_stop(&self) -> Result<Option<u64>, Failure> {
        self.ahead.as_ref().map(|it| it.place).map_err(|&it| it)
    }

    /// Whether a notice takes effect before the next instruction.
    pub fn has_notice(&self) -> bool {
        match &self.ahead {
            Err(_) => false,
            Ok(notice) => match notice.what {
                What::Branches { .. } | What::IndirectBranch { .. } => false,
                _ if self.at.is_none() || self.is_leaving => true,
                What::Disabled { .. } => self.at == notice.place,
                _ => notice.place.is_none() || self.at == notice.place,
            },
        }
    }

    /// Lets the notice that is due take effect.
    pub fn take_notice(&mut self) -> Result<What, Failure> {
        let what = self.ahead?.what;
        self.at = match (what, self.at) {
            (What::Enabled { to }, None) | (What::Interrupt { to, .. }, Some(_)) => Some(to),
            (What::Disabled { .. }, Some(_)) | (What::Idle, None) => None,
            (What::Overflow { to }, _) => to,
            (What::Passing { .. }, Some(_))
            | (What::Mode { .. } | What::TransactionAborted | What::Other, _) => self.at,
            _ => return Err(Failure::Other),
        };
        if let What::Mode { is_64_bit } = what {
            self.is_64_bit = is_64_bit;
        }
        self.is_leaving = false;
        self.pass();
        Ok(what)
    }

    /// Goes to where the block's last instruction has led.
    pub fn leave(&mut self, block: &Block) -> Result<(), Failure> {
        let (end, target) = (block.end(), block.last.target);
        // A call of the next instruction only finds out where it is.
        if block.traced == Traced::Near
            && block.last.branch == Some(Kind::Call)
            && target != Some(end)
        {
            self.push(end);
        }
        let popped = if block.traced == Traced::Return {
            self.pop()
        } else {
            None
        };
        let (what, place) = self
            .ahead
            .as_ref()
            .map(|it| (it.what, it.place))
            .map_err(|&it| it)?;
        let is_turning_off = what == What::Disabled { at: None };
        self.at = Some(match (block.traced, target, what) {
            (Traced::Conditional, Some(target), What::Branches { .. }) => match self.take_bit() {
                true => target,
                false => end,
            },
            (Traced::Near, Some(target), _) => target,
            (Traced::Plain, ..) => end,
            (Traced::WritesCr3, ..) => {
                self.is_leaving = is_turning_off && place.is_none();
                end
            }
            _ if is_turning_off => {
                self.is_leaving = true;
                end
            }
            (Traced::Conditional, ..) => return Err(Failure::Other),
            (Traced::Return, _, What::Branches { .. }) => match self.take_bit() {
                true => popped.ok_or(Failure::CallNotSeen)?,
                false => return Err(Failure::Other),
            },
            _ => self.take_address()?,
        });
        Ok(())
    }

    fn take_bit(&mut self) -> bool {
        let Ok(Notice {
            what: What::Branches { bits, count },
            ..
        }) = &mut self.ahead
        else {
            return false;
        };
        *count = count.saturating_sub(1);
        let is_taken = *bits >> (*count % 64) & 1 != 0;
        if *count == 0 {
            self.pass();
        }
        is_taken
    }

    fn take_address(&mut self) -> Result<u64, Failure> {
        let ahead = self.ahead?;
        match ahead.what {
            What::IndirectBranch { to } => {
                self.pass();
                Ok(to)
            }
            // The CPU may defer an address until the packet with the next bits is full.
            What::Branches { .. } => loop {
                match self.events.next()?.what {
                    What::IndirectBranch { to } => return Ok(to),
                    What::Other => {}
                    _ => return Err(Failure::Other),
                }
            },
            _ => Err(Failure::Other),
        }
    }

    fn pass(&mut self) {
        self.tsc = self.ahead.ok().and_then(|it| it.tsc).unwrap_or(self.tsc);
        self.ahead = self.events.next();
    }

    fn push(&mut self, address: u64) {
        self.returns[self.calls % RETURN_ADDRESSES] = address;
        self.calls += 1;
        self.calls_kept = RETURN_ADDRESSES.min(self.calls_kept + 1);
    }

    fn pop(&mut self) -> Option<u64> {
        self.calls_kept = self.calls_kept.checked_sub(1)?;
        self.calls -= 1;
        Some(self.returns[self.calls % RETURN_ADDRESSES])
    }
}
