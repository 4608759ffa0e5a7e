//! Steps one task, and tells from its stops what it ran.
//!
//! System calls are run from their entry to their exit instead of being stepped, so that they see
//! nothing of the stepping, and so that a task that sleeps in one can be left as it is.

use std::io;

use libc::{SIGTRAP, c_int};

use super::process::{Process, Status};
use super::ptrace::{Resume, Tracee};
use super::trace::Trace;
use crate::disassembly::{Instruction, Isa, MOST_BYTES};
use crate::flow::Kind;

const TRAP_FLAG: u64 = 1 << 8;
const TRAP_BIT: u64 = 1 << (SIGTRAP - 1);
/// The kernel tells of entering a signal's handler by a SIGTRAP with this code.
const ENTERED_HANDLER: c_int = SIGTRAP;
/// A breakpoint costs about as much as these.
const MOST_ROUNDS_STEPPED: u64 = 4;
const SYSTEM_CALL_BYTES: u64 = 2;
/// ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
const RESTARTS: [i64; 4] = [-512, -513, -514, -516];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    User,
    SystemCall,
    /// On its way out of the kernel. A signal can still change where it comes out.
    Returning,
}

/// The kernel resets the handler of a SIGTRAP that it must deliver while it is blocked, as that of
/// each step is. So it is unblocked for steps, and blocked for all that could tell.
#[derive(Default)]
struct Mask {
    wanted: u64,
    is_lifted: bool,
    /// Whether `sigsuspend` or its like has a mask of its own in place, which must be left alone.
    is_temporary: bool,
    /// Whether a SIGTRAP was sent that is to wait until it is unblocked.
    holds_trap: bool,
}

pub struct Task {
    pub tracee: Tracee,
    pub pid: u32,
    /// Whether it was last resumed for a step. Then it must be detached, or the trap kills it.
    pub is_stepping: bool,
    pub is_listening: bool,
    /// Of the instruction that runs next.
    pub at: u64,
    pub instructions: u64,
    place: Place,
    instruction: Option<Instruction>,
    pushes_flags: bool,
    /// A `rep` instruction traps after each round, so it runs to a breakpoint instead.
    has_breakpoint: bool,
    mask: Mask,
}

impl Task {
    pub fn in_exec(tracee: Tracee) -> Self {
        Self {
            tracee,
            pid: tracee.0,
            is_stepping: false,
            is_listening: false,
            at: 0,
            instructions: 0,
            place: Place::SystemCall,
            instruction: None,
            pushes_flags: false,
            has_breakpoint: false,
            mask: Mask::default(),
        }
    }

    pub fn newborn(tracee: Tracee, pid: u32) -> io::Result<Self> {
        let mut task = Self::in_exec(tracee);
        (task.pid, task.place, task.at) = (pid, Place::Returning, tracee.registers()?.rip);
        task.read_mask()?;
        Ok(task)
    }

    /// At the exit of the call, gives the registers.
    pub fn on_system_call(
        &mut self,
        trace: &mut Trace,
    ) -> io::Result<Option<libc::user_regs_struct>> {
        if self.place != Place::SystemCall {
            self.ran_into_kernel(trace);
            self.place = Place::SystemCall;
            return Ok(None);
        }
        let registers = self.tracee.registers()?;
        let (is_sigreturn, result) = (registers.orig_rax == u64::MAX, registers.rax as i64);
        let restarts = !is_sigreturn && RESTARTS.contains(&result);
        self.at = (registers.rip).wrapping_sub(if restarts { SYSTEM_CALL_BYTES } else { 0 });
        self.place = Place::Returning;
        self.read_mask()?;
        self.mask.is_temporary = !is_sigreturn && result == -i64::from(libc::EINTR);
        if is_sigreturn {
            // Otherwise the next signal would seem to interrupt the handler that has just ended.
            self.enter(trace);
        }
        Ok(Some(registers))
    }

    /// Gives the signal to deliver, which is 0 for one that stepping made.
    pub fn on_signal(&mut self, signal: c_int, trace: &mut Trace) -> io::Result<c_int> {
        if self.has_breakpoint {
            let registers = self.tracee.registers()?;
            self.clear_breakpoint()?;
            if registers.rip != self.at {
                self.stepped(&registers, trace)?;
            }
        }
        if signal != SIGTRAP {
            return Ok(signal);
        }
        let (code, registers) = (self.tracee.signal_code()?, self.tracee.registers()?);
        match code {
            libc::TRAP_TRACE if self.is_stepping => self.stepped(&registers, trace)?,
            libc::TRAP_HWBKPT => {}
            ENTERED_HANDLER if self.is_stepping => {
                self.leave(trace);
                self.at = registers.rip;
                self.enter(trace);
                self.read_mask()?;
            }
            // An `int3`, or its like.
            libc::SI_KERNEL | libc::TRAP_BRKPT if self.enters_kernel() => {
                self.ran_into_kernel(trace);
                self.at = registers.rip;
                return Ok(signal);
            }
            _ if self.mask.is_lifted => self.mask.holds_trap = true,
            _ => return Ok(signal),
        }
        Ok(0)
    }

    pub fn resume(&mut self, signal: c_int, process: &Process) -> io::Result<()> {
        if self.place != Place::SystemCall {
            let mut bytes = [0; MOST_BYTES];
            let code = process.read(self.at, &mut bytes);
            self.instruction = Isa::X86_64.decode(code, self.at);
            self.pushes_flags = matches!(code, [0x9c, ..] | [0x66, 0x9c, ..]);
        }
        let has_handler = signal != 0 && Status::of(self.tracee).has_signal("SigCgt", signal);
        let runs_user_code = self.place != Place::SystemCall && !self.enters_kernel();
        self.lift_mask(runs_user_code && !has_handler && !self.mask.is_temporary)?;
        self.is_stepping = runs_user_code || has_handler;
        match self.is_stepping && !self.has_breakpoint {
            true => self.tracee.resume(Resume::Step, signal),
            false => self.tracee.resume(Resume::ToSystemCall, signal),
        }
    }

    /// A step can end just before another stop, which the kernel then reports first.
    pub fn has_trap_pending(&self) -> bool {
        let status = || Status::of(self.tracee);
        let is_pending =
            |it: Status| it.has_signal("SigPnd", SIGTRAP) && !it.has_signal("SigBlk", SIGTRAP);
        self.is_stepping && is_pending(status())
    }

    pub fn detach(&mut self, signal: c_int) -> io::Result<()> {
        self.lift_mask(false)?;
        self.clear_breakpoint()?;
        self.tracee.resume(Resume::Detach, signal)
    }

    /// Control goes into the kernel before the next instruction runs.
    pub fn leave(&mut self, trace: &mut Trace) {
        if self.place == Place::User {
            trace.branch(self.tracee, self.at, 0);
            self.place = Place::Returning;
        }
    }

    fn enter(&mut self, trace: &mut Trace) {
        if self.place != Place::User {
            trace.branch(self.tracee, 0, self.at);
            self.place = Place::User;
        }
    }

    fn enters_kernel(&self) -> bool {
        self.instruction.and_then(|it| it.branch) == Some(Kind::SystemCall)
    }

    fn ran_into_kernel(&mut self, trace: &mut Trace) {
        self.enter(trace);
        self.leave(trace);
        self.instructions += 1;
        trace.flush();
    }

    fn stepped(&mut self, registers: &libc::user_regs_struct, trace: &mut Trace) -> io::Result<()> {
        self.enter(trace);
        self.mask.is_temporary = false;
        let (from, to) = (self.at, registers.rip);
        let next = (self.instruction).map(|it| from.wrapping_add(it.length.into()));
        let branch = self.instruction.filter(|it| it.branch.is_some());
        match branch {
            Some(it) if !it.is_conditional || next != Some(to) => {
                trace.branch(self.tracee, from, to)
            }
            _ if next == Some(to) => {}
            // One round of a `rep` instruction.
            _ if to == from => {
                let is_long = next.is_some() && registers.rcx > MOST_ROUNDS_STEPPED;
                self.has_breakpoint = is_long && self.tracee.set_breakpoint(next).is_ok();
                return Ok(());
            }
            // The kernel moved it: it emulated an instruction, or aborted a restartable sequence.
            _ => {
                self.leave(trace);
                self.at = to;
                return Ok(());
            }
        }
        self.at = to;
        self.instructions += 1;
        if self.pushes_flags {
            // Popped again, the flag would count as the program's own, and outlast the stepping.
            self.tracee.clear_bits(registers.rsp, TRAP_FLAG)?;
        }
        Ok(())
    }

    fn clear_breakpoint(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.has_breakpoint) {
            true => self.tracee.set_breakpoint(None),
            false => Ok(()),
        }
    }

    fn read_mask(&mut self) -> io::Result<()> {
        self.mask = Mask {
            wanted: self.tracee.blocked_signals()?,
            ..Mask::default()
        };
        Ok(())
    }

    fn lift_mask(&mut self, lift: bool) -> io::Result<()> {
        let mask = &mut self.mask;
        if mask.wanted & TRAP_BIT != 0 && mask.is_lifted != lift {
            let lifted = if lift { TRAP_BIT } else { 0 };
            self.tracee.block_signals(mask.wanted & !lifted)?;
            mask.is_lifted = lift;
            if std::mem::take(&mut mask.holds_trap) {
                self.tracee.signal_thread(self.pid, SIGTRAP);
            }
        }
        Ok(())
    }
}
