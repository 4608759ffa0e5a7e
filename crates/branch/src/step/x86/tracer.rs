//! Follows every task of the command, and lets them all go at the end.

use std::collections::hash_map::Entry;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustc_hash::FxHashMap;

use super::process::{Process, Status, name_of};
use super::ptrace::{self, Resume, Stop, Tracee};
use super::task::Task;
use super::trace::Trace;
use crate::step::{Error, Stepped};

const LONGEST_PAUSE: Duration = Duration::from_millis(10);
const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;

#[derive(Default)]
pub struct Outcome {
    pub stepped: Stepped,
    pub failure: Option<Error>,
    /// The command's, if the tracer was the one to collect it.
    pub reaped: Option<ExitStatus>,
    pub unfinished: Vec<u32>,
}

struct Tracer<'a> {
    root: u32,
    tasks: FxHashMap<Tracee, Task>,
    /// By pid.
    processes: FxHashMap<u32, Process>,
    trace: Trace<'a>,
    is_leaving: bool,
    outcome: Outcome,
}

/// `root` is stopped in its exec. Tasks that sleep in system calls stay attached to this thread.
pub fn run(root: Tracee, trace: Trace, stop: &AtomicBool) -> Outcome {
    let mut tracer = Tracer {
        root: root.0,
        tasks: FxHashMap::default(),
        processes: FxHashMap::default(),
        trace,
        is_leaving: false,
        outcome: Outcome::default(),
    };
    tracer.outcome.failure = root.follow_everything().err().map(Error::Ptrace);
    tracer.handle(root, Stop::Exec);
    let is_running = |it: &Tracer| it.processes.contains_key(&it.root);
    tracer.follow_while(|it| {
        let has_failed = it.outcome.failure.is_some() || it.trace.has_failed();
        is_running(it) && !has_failed && !stop.load(Ordering::Relaxed)
    });
    if is_running(&tracer) {
        tracer.outcome.unfinished = tracer.processes.keys().copied().collect();
    }
    tracer.finish()
}

impl Tracer<'_> {
    fn finish(mut self) -> Outcome {
        self.is_leaving = true;
        for task in self.tasks.values().filter(|it| it.is_listening) {
            let _ = task.tracee.interrupt();
        }
        self.follow_while(|it| it.tasks.values().any(|task| task.is_stepping));
        let mut outcome = self.outcome;
        let sleepers = self.tasks.values().map(|it| it.instructions);
        outcome.stepped.instructions += sleepers.sum::<u64>();
        outcome.stepped.tasks = self.trace.tasks.into();
        outcome.stepped.branches = self.trace.branches;
        let written = self.trace.finish().map_err(Error::Write);
        outcome.failure = outcome.failure.or(written.err());
        outcome
    }

    fn follow_while(&mut self, goes_on: impl Fn(&Self) -> bool) {
        let (mut stops, mut last_stop) = (Vec::new(), Instant::now());
        while goes_on(self) {
            // Only a step is sure to end soon, so that `goes_on` is asked again.
            let may_block = (self.tasks.values()).any(|it| it.is_stepping && !it.is_listening);
            match ptrace::wait(may_block) {
                Ok(stop) => stops.extend(stop),
                Err(_) => return,
            }
            // Taking one at a time would let a task that spins starve the one that it waits for.
            while let Ok(Some(stop)) = ptrace::wait(false) {
                stops.push(stop);
            }
            if stops.is_empty() {
                self.trace.flush();
                thread::sleep((last_stop.elapsed() / 8).min(LONGEST_PAUSE));
                continue;
            }
            for (tracee, stop) in stops.drain(..) {
                self.handle(tracee, stop);
            }
            self.trace.flush_if_due();
            last_stop = Instant::now();
        }
    }

    fn handle(&mut self, tracee: Tracee, stop: Stop) {
        match self.try_handle(tracee, stop) {
            // It was killed, and its end is reported next.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => self.give_up(tracee, &error.to_string()),
            Ok(()) => {}
        }
    }

    fn try_handle(&mut self, tracee: Tracee, stop: Stop) -> io::Result<()> {
        match stop {
            Stop::Dead(status) => {
                self.outcome.reaped = self
                    .outcome
                    .reaped
                    .or((tracee.0 == self.root).then_some(status));
                self.end(tracee);
                return Ok(());
            }
            Stop::Exiting => {
                self.end(tracee);
                return tracee.resume(Resume::Detach, 0);
            }
            Stop::Exec => self.exec(tracee)?,
            _ if !self.tasks.contains_key(&tracee) => self.adopt(tracee)?,
            _ => {}
        }
        let task = self.tasks.get_mut(&tracee).expect("it was just added");
        let process = self.processes.get_mut(&task.pid).expect("it has a task");
        let (mut signal, mut may_have_new_code) = (0, false);
        task.is_listening = matches!(stop, Stop::Group) && !self.is_leaving;
        match stop {
            Stop::Group if task.is_listening => return tracee.resume(Resume::Listen, 0),
            Stop::Signal(sent) => signal = task.on_signal(sent, &mut self.trace)?,
            Stop::SystemCall => {
                if let Some(registers) = task.on_system_call(&mut self.trace)? {
                    may_have_new_code = maps_code(&registers);
                    if registers.orig_rax as i64 == libc::SYS_prctl {
                        self.trace.name(tracee, false);
                    }
                }
            }
            _ => {}
        }
        if may_have_new_code || !process.has_code_at(task.at) {
            for (region, build_id) in process.new_code(tracee) {
                self.trace.map(tracee, region, build_id);
            }
        }
        if !self.is_leaving || signal == 0 && task.has_trap_pending() {
            return task.resume(signal, process);
        }
        task.leave(&mut self.trace);
        task.detach(signal)?;
        self.forget(tracee);
        Ok(())
    }

    fn exec(&mut self, tracee: Tracee) -> io::Result<()> {
        let former = tracee.before_exec()?;
        if former != tracee {
            self.trace.end(former);
        }
        // The other threads are gone, though some may not have said so yet.
        let threads = self.tasks.values().filter(|it| it.pid == tracee.0);
        for thread in Vec::from_iter(threads.map(|it| it.tracee)) {
            match thread == tracee {
                true => self.forget(thread),
                false => self.end(thread),
            }
        }
        if tracee.registers()?.cs != CODE_SEGMENT_OF_64_BITS {
            return Err(io::Error::other("it is not a 64-bit program"));
        }
        self.processes.insert(tracee.0, Process::open(tracee)?);
        self.tasks.insert(tracee, Task::in_exec(tracee));
        self.trace.begin(tracee, tracee.0, None);
        Ok(())
    }

    /// A new task's first stop can come before or after its parent tells of it.
    fn adopt(&mut self, tracee: Tracee) -> io::Result<()> {
        let status = Status::of(tracee);
        let pid = status.number("Tgid").unwrap_or(tracee.0);
        let parent = status.number("PPid").filter(|_| pid == tracee.0);
        let task = Task::newborn(tracee, pid)?;
        if let Entry::Vacant(entry) = self.processes.entry(pid) {
            entry.insert(Process::open(tracee)?);
        }
        self.tasks.insert(tracee, task);
        self.trace.begin(tracee, pid, Some(parent.unwrap_or(pid)));
        Ok(())
    }

    fn give_up(&mut self, tracee: Tracee, why: &str) {
        let name = name_of(tracee).unwrap_or_default();
        let (name, tid) = (name.escape_ascii(), tracee.0);
        let warning = format!("`{name}` (task {tid}) ran on without being stepped: {why}");
        self.outcome.stepped.warnings.push(warning);
        let _ = match self.tasks.get_mut(&tracee) {
            Some(task) => task.detach(0),
            None => tracee.resume(Resume::Detach, 0),
        };
        self.end(tracee);
    }

    fn end(&mut self, tracee: Tracee) {
        if let Some(task) = self.tasks.get_mut(&tracee) {
            task.leave(&mut self.trace);
        }
        self.trace.end(tracee);
        self.forget(tracee);
    }

    fn forget(&mut self, tracee: Tracee) {
        if let Some(task) = self.tasks.remove(&tracee) {
            self.outcome.stepped.instructions += task.instructions;
            if self.tasks.values().all(|it| it.pid != task.pid) {
                self.processes.remove(&task.pid);
            }
        }
    }
}

/// Whether a system call can have put other code where there was some.
fn maps_code(registers: &libc::user_regs_struct) -> bool {
    let is_executable = registers.rdx & libc::PROT_EXEC as u64 != 0;
    match registers.orig_rax as i64 {
        libc::SYS_mmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect => is_executable,
        libc::SYS_mremap | libc::SYS_shmat => true,
        _ => false,
    }
}
