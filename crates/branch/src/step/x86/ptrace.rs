//! The system calls that control a traced task.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, mem};

use libc::{c_int, c_uint};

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
    match checked(unsafe { libc::waitpid(-1, &mut status, OURS | flags) }.into()) {
        Ok(0) => Ok(None),
        Ok(tid) => Ok(Some((Tracee(tid as u32), Stop::of(status)))),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        Err(error) => Err(error),
    }
}

impl Tracee {
    pub fn seize(self) -> io::Result<()> {
        self.command(libc::PTRACE_SEIZE as _, libc::PTRACE_O_TRACEEXEC)
    }

    /// Tells whether it came so far. If not, it is left for `Command::spawn` to reap.
    pub fn run_to_exec(self) -> io::Result<bool> {
        let peek = || {
            let flags = libc::WEXITED | libc::WNOWAIT | OURS;
            // SAFETY: zeros are a valid `siginfo_t`, which outlives the call.
            unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                checked(libc::waitid(libc::P_PID, self.0, &mut info, flags).into())?;
                io::Result::Ok(info.si_code)
            }
        };
        loop {
            match peek() {
                Ok(libc::CLD_TRAPPED) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                _ => return Ok(false),
            }
            match wait(false)?.map(|it| it.1) {
                Some(Stop::Exec) => return Ok(true),
                Some(Stop::Signal(signal)) => self.command(libc::PTRACE_CONT as _, signal)?,
                Some(Stop::Group) => self.resume(Resume::Listen, 0)?,
                Some(_) => self.command(libc::PTRACE_CONT as _, 0)?,
                None => {}
            }
        }
    }

    pub fn follow_everything(self) -> io::Result<()> {
        let tasks =
            libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let rest =
            libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT | libc::PTRACE_O_TRACESYSGOOD;
        self.command(libc::PTRACE_SETOPTIONS as _, tasks | rest)
    }

    pub fn resume(self, how: Resume, signal: c_int) -> io::Result<()> {
        let request = match how {
            Resume::Step => libc::PTRACE_SINGLESTEP,
            Resume::ToSystemCall => libc::PTRACE_SYSCALL,
            Resume::Listen => libc::PTRACE_LISTEN,
            Resume::Detach => libc::PTRACE_DETACH,
        };
        self.command(request as _, signal)
    }

    pub fn interrupt(self) -> io::Result<()> {
        self.command(libc::PTRACE_INTERRUPT as _, 0)
    }

    pub fn registers(self) -> io::Result<libc::user_regs_struct> {
        // SAFETY: the request fills in this type.
        unsafe { self.get(libc::PTRACE_GETREGS as _, 0) }
    }

    /// Why the signal that it is stopped for was sent.
    pub fn signal_code(self) -> io::Result<c_int> {
        // SAFETY: the request fills in this type.
        let info: libc::siginfo_t = unsafe { self.get(libc::PTRACE_GETSIGINFO as _, 0) }?;
        Ok(info.si_code)
    }

    /// A thread that calls exec takes the tid of its process.
    pub fn before_exec(self) -> io::Result<Self> {
        // SAFETY: the request fills in a word.
        let tid: u64 = unsafe { self.get(libc::PTRACE_GETEVENTMSG as _, 0) }?;
        Ok(Self(tid as u32))
    }

    pub fn blocked_signals(self) -> io::Result<u64> {
        // SAFETY: the request fills in as many bytes as it is told.
        unsafe { self.get(libc::PTRACE_GETSIGMASK as _, size_of::<u64>() as u64) }
    }

    pub fn block_signals(self, mask: u64) -> io::Result<()> {
        let (request, bytes) = (libc::PTRACE_SETSIGMASK as _, size_of::<u64>() as u64);
        // SAFETY: the request reads as many bytes as it is told.
        unsafe { self.request(request, bytes, &raw const mask as u64) }
    }

    pub fn clear_bits(self, address: u64, bits: u64) -> io::Result<()> {
        // SAFETY: the first request fills in a word, and the second takes no pointer of ours.
        unsafe {
            let word: u64 = self.get(libc::PTRACE_PEEKDATA as _, address)?;
            self.request(libc::PTRACE_POKEDATA as _, address, word & !bits)
        }
    }

    /// It is in a debug register, so no other task meets it and no code changes.
    pub fn set_breakpoint(self, address: Option<u64>) -> io::Result<()> {
        let set = |register: u64, value| {
            let offset = mem::offset_of!(libc::user, u_debugreg) as u64 + 8 * register;
            // SAFETY: it takes no pointer.
            unsafe { self.request(libc::PTRACE_POKEUSER as _, offset, value) }
        };
        address.map_or(Ok(()), |it| set(0, it))?;
        set(7, address.is_some().into())
    }

    pub fn signal_thread(self, pid: u32, signal: c_int) {
        // SAFETY: it takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, self.0, signal) };
    }

    /// For requests whose argument is a number.
    fn command(self, request: c_uint, number: c_int) -> io::Result<()> {
        // SAFETY: they take no pointer.
        unsafe { self.request(request, 0, number as u64) }
    }

    /// # Safety
    /// The request must write at most a `T`, for which any bytes must be valid.
    unsafe fn get<T>(self, request: c_uint, address: u64) -> io::Result<T> {
        // SAFETY: as the caller promises.
        unsafe {
            let mut value: T = mem::zeroed();
            self.request(request, address, &raw mut value as u64)?;
            Ok(value)
        }
    }

    /// # Safety
    /// An argument that the request takes as a pointer into this process must be valid.
    unsafe fn request(self, request: c_uint, address: u64, data: u64) -> io::Result<()> {
        let (request, tid) = (u64::from(request), u64::from(self.0));
        // SAFETY: as the caller promises.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) }).map(drop)
    }
}

fn checked(result: i64) -> io::Result<i64> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}
