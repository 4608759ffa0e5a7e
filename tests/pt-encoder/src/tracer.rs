//! What a CPU's trace unit writes as instructions run. Each takes one tick of a 2 GHz clock.

use std::collections::VecDeque;

use kflame_branch::disassembly::Instruction;
use kflame_branch::flow::Kind;

use crate::packets::{Packet, Packets};

pub const TICKS_PER_CRYSTAL: u64 = 80;
/// An MTC packet is due each time that this bit of the crystal clock changes.
pub const MTC_BIT: u64 = 3;
/// The clock, in hundreds of MHz.
pub const CORE_RATIO: u8 = 20;
const TICKS_PER_MTC: u64 = TICKS_PER_CRYSTAL << MTC_BIT;
const REMEMBERED_CALLS: usize = 64;

/// `to` is `None` where control goes into code that is not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Ran {
        ip: u64,
        instruction: Instruction,
        to: Option<u64>,
    },
    /// Or an exception, before the instruction at `ip`.
    Interrupt { ip: u64, to: Option<u64> },
}

impl Step {
    pub fn ip(&self) -> u64 {
        let (Self::Ran { ip, .. } | Self::Interrupt { ip, .. }) = *self;
        ip
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub compress_returns: bool,
    pub bytes_between_psbs: usize,
}

/// perf's defaults.
impl Default for Settings {
    fn default() -> Self {
        Self {
            compress_returns: true,
            bytes_between_psbs: 16 << 10,
        }
    }
}

#[derive(Default)]
pub struct Tracer {
    settings: Settings,
    packets: Packets,
    ticks: u64,
    /// The next instruction, while traced code runs.
    at: Option<u64>,
    outcomes: (u8, u64),
    returns: VecDeque<u64>,
    /// `None` until the unit is switched on.
    last_psb: Option<usize>,
}

impl Tracer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    pub fn bytes(&self) -> &[u8] {
        &self.packets.bytes
    }

    pub fn step(&mut self, step: Step) {
        self.arrive(step.ip());
        match step {
            Step::Interrupt { to, .. } => self.interrupt(to),
            Step::Ran {
                ip,
                instruction,
                to,
            } => self.run(ip, instruction, to),
        }
    }

    /// As when a thread that has a buffer of its own stops running.
    pub fn switch_off(&mut self) {
        self.interrupt(None);
        self.last_psb = None;
    }

    /// The trace is lost until the instruction at `ip`, this many ticks later.
    pub fn overflow(&mut self, ticks: u64, ip: u64) {
        self.add(Packet::Overflow);
        self.ticks += ticks;
        self.add(Packet::Fup(ip));
        self.tell_time();
        self.returns.clear();
        self.at = Some(ip);
    }

    /// Code that is not traced runs for long enough that the trace's clock shows it.
    pub fn linger(&mut self) {
        self.wait_until(self.ticks + 3 * TICKS_PER_MTC);
    }

    /// A long wait is a sleep, in which no MTC is written.
    pub fn wait_until(&mut self, ticks: u64) {
        if self.last_psb.is_none() {
            self.ticks = self.ticks.max(ticks);
        } else if ticks > self.ticks + 16 * TICKS_PER_MTC {
            self.ticks = ticks;
            self.tell_time();
        }
        while self.ticks < ticks {
            self.tick();
        }
    }

    fn arrive(&mut self, ip: u64) {
        if self.last_psb.is_none() {
            self.synchronize();
        }
        match self.at {
            Some(at) => assert_eq!(at, ip, "the steps do not join up"),
            None => {
                self.add(Packet::Mode64);
                self.add(Packet::Enable(ip));
                self.at = Some(ip);
            }
        }
    }

    fn run(&mut self, ip: u64, instruction: Instruction, to: Option<u64>) {
        self.at = to;
        let next = ip + u64::from(instruction.length);
        let written = self.bytes().len();
        match (instruction.branch, to) {
            (_, None) => self.disable(),
            (None, _) => {}
            (Some(kind), Some(to)) => {
                if kind == Kind::Call && instruction.target != Some(next) {
                    self.returns.push_front(next);
                    self.returns.truncate(REMEMBERED_CALLS);
                }
                let is_foreseen = kind == Kind::Return && self.returns.pop_front() == Some(to);
                if instruction.is_conditional {
                    self.outcome(to != next);
                } else if is_foreseen && self.settings.compress_returns {
                    self.outcome(true);
                } else if instruction.target.is_none() {
                    self.add(Packet::Tip(to));
                }
            }
        }
        let due = self.last_psb.unwrap_or(0) + self.settings.bytes_between_psbs;
        if self.bytes().len() > written.max(due) {
            self.synchronize();
        }
        self.tick();
    }

    pub fn interrupt(&mut self, to: Option<u64>) {
        let Some(at) = self.at else { return };
        self.add(Packet::Fup(at));
        self.at = to;
        match to {
            Some(to) => self.add(Packet::Tip(to)),
            None => self.disable(),
        }
    }

    fn disable(&mut self) {
        self.add(Packet::Disable);
        self.returns.clear();
    }

    fn synchronize(&mut self) {
        self.add(Packet::Psb);
        self.last_psb = Some(self.bytes().len());
        self.returns.clear();
        self.tell_time();
        if let Some(at) = self.at {
            self.add(Packet::Mode64);
            self.add(Packet::Fup(at));
        }
        self.add(Packet::PsbEnd);
    }

    fn tell_time(&mut self) {
        self.add(Packet::Tsc(self.ticks));
        self.add(Packet::Tma {
            crystal: (self.ticks / TICKS_PER_CRYSTAL) as u16,
            ticks_since: (self.ticks % TICKS_PER_CRYSTAL) as u16,
        });
        self.add(Packet::CoreRatio(CORE_RATIO));
    }

    /// Outcomes that are waiting stay so, as they do in hardware.
    fn tick(&mut self) {
        self.ticks += 1;
        if self.ticks.is_multiple_of(TICKS_PER_MTC) {
            (self.packets).add(Packet::Mtc((self.ticks / TICKS_PER_MTC) as u8));
        }
    }

    fn outcome(&mut self, is_taken: bool) {
        let (count, bits) = self.outcomes;
        self.outcomes = (count + 1, bits << 1 | u64::from(is_taken));
        if self.outcomes.0 == 6 {
            self.flush_outcomes();
        }
    }

    fn flush_outcomes(&mut self) {
        if let (count @ 1.., bits) = std::mem::take(&mut self.outcomes) {
            self.packets.add(Packet::Tnt { count, bits });
        }
    }

    fn add(&mut self, packet: Packet) {
        self.flush_outcomes();
        self.packets.add(packet);
    }
}
