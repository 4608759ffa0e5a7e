//! COMMAND and every process that it started.
//!
//! COMMAND stays in kflame's process group, so that it can read the terminal and gets Ctrl-C and
//! Ctrl-Z. Its processes are therefore found by ancestry, and kflame adopts orphans to keep that whole.

use std::collections::HashMap;
use std::fs;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, set_child_subreaper, waitid,
};

/// A stopped process acts on SIGTERM only once it is continued.
pub const TERMINATE: &[Signal] = &[Signal::TERM, Signal::CONT];

#[derive(Clone)]
pub struct Descendants {
    /// What the shell started before it became kflame, as for `-o >(gzip)`. These are not COMMAND's.
    inherited: Vec<Process>,
    /// COMMAND's, but perhaps no longer below kflame.
    strays: Vec<Process>,
    /// Those that have had SIGTERM.
    terminated: Vec<Process>,
}

/// A process id with its start time, which tells it from a later process with the same id.
#[derive(Clone, Copy, PartialEq)]
struct Process {
    pid: Pid,
    started: u64,
}

impl Process {
    fn is_running(self) -> bool {
        let pid = self.pid.as_raw_nonzero().get();
        // A zombie has no program.
        read_stat(pid).is_some_and(|(_, now)| now == self)
            && fs::read_link(format!("/proc/{pid}/exe")).is_ok()
    }
}

impl Descendants {
    /// Call just before starting COMMAND.
    pub fn from_now_on() -> Self {
        let mut descendants = Self::not_yet_adopting();
        descendants.adopt(&[]);
        descendants
    }

    /// For while kflame cannot collect orphans, which would stay zombies.
    pub fn not_yet_adopting() -> Self {
        // Reading /proc would show up in the profile, and is nearly always needless.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let inherited = match waitid(WaitId::All, peek) {
            Err(Errno::CHILD) => Vec::new(),
            _ => below_this_process(&[]),
        };
        Self {
            inherited,
            strays: Vec::new(),
            terminated: Vec::new(),
        }
    }

    /// Adopts orphans from here on. `known` are COMMAND's processes so far, whoever has them now.
    pub fn adopt(&mut self, known: &[u32]) {
        // An orphan does not say whose it was, and another's must not be ended.
        if self.inherited.is_empty() {
            let _ = set_child_subreaper(Some(getpid()));
        }
        let found = known.iter().filter_map(|&pid| read_stat(pid as i32));
        self.strays.extend(found.map(|(_, process)| process));
    }

    pub fn leave_out(&mut self, pid: u32) {
        let found = read_stat(pid as i32);
        self.inherited.extend(found.map(|(_, process)| process));
    }

    pub fn any_alive(&self) -> bool {
        !self.alive().is_empty()
    }

    /// With those that had SIGTERM and were then orphaned, where kflame does not adopt orphans.
    fn alive(&self) -> Vec<Process> {
        let mut found = below_this_process(&self.inherited);
        let is_lost = |it: &&Process| !found.contains(it) && it.is_running();
        let lost = Vec::from_iter(self.terminated.iter().filter(is_lost).copied());
        found.extend(lost);
        found
    }

    /// Sends the signals to each process, and tells whether there was one.
    pub fn signal(&self, signals: &[Signal]) -> bool {
        let processes = self.alive();
        send(signals, &processes);
        !processes.is_empty()
    }

    /// Sends SIGTERM to each process that has not had it, and tells whether there was one.
    /// What a process starts after its SIGTERM may be its clean-up, and is spared while it lives.
    pub fn terminate(&mut self) -> bool {
        let mut processes = below_this_process(&[&self.inherited[..], &self.terminated].concat());
        self.strays
            .retain(|it| !processes.contains(it) && it.is_running());
        processes.append(&mut self.strays);
        send(TERMINATE, &processes);
        self.terminated.extend(&processes);
        !processes.is_empty()
    }
}

fn send(signals: &[Signal], processes: &[Process]) {
    for process in processes {
        for &signal in signals {
            let _ = kill_process(process.pid, signal);
        }
    }
}

/// Parents come before their children. The `excluded` are left out with all that is below them.
fn below_this_process(excluded: &[Process]) -> Vec<Process> {
    let mut children = children_by_parent();
    let mut found = Vec::new();
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            if !excluded.contains(&child) {
                parents.push(child.pid);
                found.push(child);
            }
        }
    }
    found
}

fn children_by_parent() -> HashMap<Pid, Vec<Process>> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    // The numbers in another PID namespace's /proc would name the wrong processes.
    let own_id = std::process::id().to_string();
    if !fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*own_id) {
        return children;
    }
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok());
        if let Some((parent, process)) = pid.and_then(read_stat) {
            children.entry(parent).or_default().push(process);
        }
    }
    children
}

fn read_stat(pid: i32) -> Option<(Pid, Process)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // Fields 4 and 22 of proc_pid_stat(5). Field 2 is the name, which may hold any character.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let parent = Pid::from_raw(fields.nth(1)?.parse().ok()?)?;
    let started = fields.nth(17)?.parse().ok()?;
    Some((
        parent,
        Process {
            pid: Pid::from_raw(pid)?,
            started,
        },
    ))
}
