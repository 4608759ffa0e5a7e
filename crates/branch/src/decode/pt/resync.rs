//! Reads a segment without its code, to find where decoding can go on after a failure.
//!
//! Waiting for the next PSB would lose tens of thousands of instructions at each call of code that
//! is missing. Any packet with an address will do.

use std::sync::Arc;

use super::libipt::{Cpu, Events, Notice, PSB, Packets, What};
use super::segments::find_psb;

pub enum Landmark {
    Psb(usize),
    /// Control is at the address, and the packets go on at the offset.
    Address {
        address: u64,
        offset: usize,
        was_disabled: bool,
    },
}

pub struct Resync {
    trace: Arc<[u8]>,
    events: Events,
    /// With the decoder's offset after it. `None` at the end.
    ahead: Option<(Notice, usize)>,
    started_at: usize,
    /// Kept, since it is asked for at each address.
    next_psb: Option<usize>,
    is_64_bit: bool,
    /// Whether it has passed trace in which some task may have run unnoticed.
    pub has_skipped: bool,
    /// A decoder that starts between PSBs cannot tell the time, so it takes this.
    pub tsc: u64,
}

impl Resync {
    pub fn new(cpu: &Cpu, trace: Arc<[u8]>) -> Self {
        let mut resync = Self {
            events: Events::new(cpu, &trace),
            next_psb: find_psb(&trace, PSB.len()),
            trace,
            ahead: None,
            started_at: 0,
            is_64_bit: true,
            has_skipped: false,
            tsc: 0,
        };
        // If this fails, so does the reading, which then starts again.
        _ = resync.events.start_at(0);
        resync.read();
        resync
    }

    /// Passes all that lies before the offset.
    pub fn catch_up(&mut self, offset: usize) {
        while self.ahead.is_some_and(|it| it.1 < offset) {
            self.pass();
        }
    }

    /// The first at or after the offset. None is given twice.
    pub fn landmark(&mut self, offset: usize) -> Option<Landmark> {
        self.catch_up(offset);
        if self.next_psb.is_some_and(|it| it < offset) {
            self.next_psb = find_psb(&self.trace, offset);
        }
        loop {
            let is_due = |&psb: &usize| self.ahead.is_none_or(|it| it.1 > psb);
            if let Some(psb) = self.next_psb.filter(is_due) {
                self.next_psb = find_psb(&self.trace, psb + PSB.len());
                self.tsc = self.ahead.and_then(|it| it.0.tsc).unwrap_or(self.tsc);
                return Some(Landmark::Psb(psb));
            }
            let (Notice { what, .. }, at) = self.ahead?;
            self.pass();
            let (What::Enabled { to } | What::IndirectBranch { to } | What::Interrupt { to, .. }) =
                what
            else {
                continue;
            };
            // The same packet can also change the mode.
            self.catch_up(at + 1);
            let mut packet = Packets::new(&self.trace[at..]);
            if self.is_64_bit && packet.next().is_ok() {
                return Some(Landmark::Address {
                    address: to,
                    offset: at + packet.offset(),
                    was_disabled: matches!(what, What::Enabled { .. }),
                });
            }
            self.has_skipped = true;
        }
    }

    fn pass(&mut self) {
        if let Some((notice, _)) = self.ahead {
            self.tsc = notice.tsc.unwrap_or(self.tsc);
            match notice.what {
                What::Mode { is_64_bit } => self.is_64_bit = is_64_bit,
                What::Overflow { .. } => self.has_skipped = true,
                _ => {}
            }
        }
        self.read();
    }

    fn read(&mut self) {
        let mut read = self.events.next();
        while read.is_err() {
            let from = self.events.offset().max(self.started_at + PSB.len());
            let Some(psb) = find_psb(&self.trace, from) else {
                break;
            };
            (self.started_at, self.has_skipped) = (psb, true);
            read = self.events.start_at(psb).and_then(|()| self.events.next());
        }
        self.ahead = read.ok().map(|it| (it, self.events.offset()));
    }
}
