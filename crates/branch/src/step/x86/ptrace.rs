//! The system calls that control a traced task.
//!
//! nix makes most of them. It has no real-time signals, which the task must still get, and lacks
//! PTRACE_LISTEN and the requests for the signal mask.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, mem};

use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

/// Only the calling thread's tracees, be they threads or processes.
const OURS: c_int = libc::__WALL | libc::__WNOTHREAD;

/// By its tid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub u32);

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// Its entry or its exit.
    SystemCall,
    Signal(c_int),
    /// For job control.
    Group,
    Exec,
    Exiting,
    Dead(ExitStatus),
    /// It is new, has made a new task, or was interrupted or continued.
    Other,
}

#[derive(Clone, Copy)]
pub enum Resume {
    Continue,
    Step,
    ToSystemCall,
    /// It stays stopped until it gets SIGCONT.
    Listen,
    Detach,
}

impl Stop {
    fn of(status: c_int) -> Self {
        if !libc::WIFSTOPPED(status) {
            return Self::Dead(ExitStatus::from_raw(status));
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::SystemCall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Self::Group,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            _ => Self::Other,
        }
    }
}

/// The next stop of any tracee. It fails with ECHILD if there are none.
pub fn wait(may_block: bool) -> io::Result<Option<(Tracee, Stop)>> {
    let (mut status, flags) = (0, if may_block { 0 } else { libc::WNOHANG });
    // SAFETY: `status` outlives the call.
    match Errno::result(unsafe { libc::waitpid(-1, &mut status, OURS | flags) }) {
        Ok(0) => Ok(None),
        Ok(tid) => Ok(Some((Tracee(tid as u32), Stop::of(status)))),
        Err(Errno::EINTR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Tracee {
    pub fn seize(self) -> io::Result<()> {
        Ok(ptrace::seize(self.pid(), Options::PTRACE_O_TRACEEXEC)?)
    }

    /// Tells whether it came so far. If not, it is left for `Command::spawn` to reap.
    pub fn run_to_exec(self) -> io::Result<bool> {
        let peek = || {
            let flags = libc::WEXITED | libc::WNOWAIT | OURS;
            // SAFETY: zeros are a valid `siginfo_t`, which outlives the call.
            unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                Errno::result(libc::waitid(libc::P_PID, self.0, &mut info, flags))
                    .map(|_| info.si_code)
            }
        };
        loop {
            match peek() {
                Ok(libc::CLD_TRAPPED) => {}
                Err(Errno::EINTR) => continue,
                _ => return Ok(false),
            }
            match wait(false)?.map(|it| it.1) {
                Some(Stop::Exec) => return Ok(true),
                Some(Stop::Signal(signal)) => self.resume(Resume::Continue, signal)?,
                Some(Stop::Group) => self.resume(Resume::Listen, 0)?,
                Some(_) => self.resume(Resume::Continue, 0)?,
                None => {}
            }
        }
    }

    pub fn follow_everything(self) -> io::Result<()> {
        let tasks = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK;
        let rest = Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_TRACESYSGOOD;
        Ok(ptrace::setoptions(self.pid(), tasks | rest)?)
    }

    pub fn resume(self, how: Resume, signal: c_int) -> io::Result<()> {
        let request = match how {
            Resume::Continue => libc::PTRACE_CONT,
            Resume::Step => libc::PTRACE_SINGLESTEP,
            Resume::ToSystemCall => libc::PTRACE_SYSCALL,
            Resume::Listen => libc::PTRACE_LISTEN,
            Resume::Detach => libc::PTRACE_DETACH,
        };
        // SAFETY: these take no pointer.
        unsafe { self.request(request as _, 0, signal as u64) }
    }

    pub fn interrupt(self) -> io::Result<()> {
        Ok(ptrace::interrupt(self.pid())?)
    }

    pub fn registers(self) -> io::Result<libc::user_regs_struct> {
        Ok(ptrace::getregs(self.pid())?)
    }

    /// Why the signal that it is stopped for was sent.
    pub fn signal_code(self) -> io::Result<c_int> {
        Ok(ptrace::getsiginfo(self.pid())?.si_code)
    }

    /// A thread that calls exec takes the tid of its process.
    pub fn before_exec(self) -> io::Result<Self> {
        Ok(Self(ptrace::getevent(self.pid())? as u32))
    }

    pub fn blocked_signals(self) -> io::Result<u64> {
        let (request, mut mask) = (libc::PTRACE_GETSIGMASK as _, 0u64);
        // SAFETY: the request fills in as many bytes as it is told.
        unsafe { self.request(request, size_of::<u64>() as u64, &raw mut mask as u64) }?;
        Ok(mask)
    }

    pub fn block_signals(self, mask: u64) -> io::Result<()> {
        let (request, bytes) = (libc::PTRACE_SETSIGMASK as _, size_of::<u64>() as u64);
        // SAFETY: the request reads as many bytes as it is told.
        unsafe { self.request(request, bytes, &raw const mask as u64) }
    }

    pub fn clear_bits(self, address: u64, bits: u64) -> io::Result<()> {
        let word = ptrace::read(self.pid(), address as _)?;
        Ok(ptrace::write(
            self.pid(),
            address as _,
            word & !bits as i64,
        )?)
    }

    /// It is in a debug register, so no other task meets it and no code changes.
    pub fn set_breakpoint(self, address: Option<u64>) -> io::Result<()> {
        let set = |register: usize, value: u64| {
            let offset = mem::offset_of!(libc::user, u_debugreg) + 8 * register;
            ptrace::write_user(self.pid(), offset as _, value as _)
        };
        address.map_or(Ok(()), |it| set(0, it))?;
        Ok(set(7, address.is_some().into())?)
    }

    pub fn signal_thread(self, pid: u32, signal: c_int) {
        // SAFETY: it takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, self.0, signal) };
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.0 as i32)
    }

    /// # Safety
    /// An argument that the request takes as a pointer into this process must be valid.
    unsafe fn request(self, request: c_uint, address: u64, data: u64) -> io::Result<()> {
        let (request, tid) = (u64::from(request), u64::from(self.0));
        // SAFETY: as the caller promises.
        Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) })?;
        Ok(())
    }
}
