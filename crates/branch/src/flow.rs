//! What ran, in terms that every architecture and every kind of trace shares.

/// A task's events come in the order in which it ran, whichever CPUs it ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// What follows is this task's. It goes on from where it last was.
    Task(Task),
    /// What the addresses that follow mean. One follows each `Task`.
    Space(Space),
    /// Nanoseconds on the recording's clock. What follows ran no earlier.
    Time(u64),
    /// Instructions that ran one after another, from `start` to just before `end`. The next event
    /// starts at `end`, unless it is the branch of the last instruction.
    Run {
        start: u64,
        end: u64,
        instructions: u32,
    },
    Branch {
        exit: Exit,
        to: u64,
    },
    /// Control went into code that is not traced, such as the kernel in a trace of user code.
    Leave(Exit),
    /// Control came from code that is not traced, or the trace begins, or goes on after a gap.
    Enter {
        to: u64,
    },
    /// An unknown amount of the task's traced code ran.
    Gap(Gap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    /// Both are `u32::MAX` where they are not known. Every CPU's idle task is 0.
    pub pid: u32,
    pub tid: u32,
    pub cpu: Option<u32>,
}

impl Task {
    /// What tells it from other tasks. Each CPU has an idle task, and an unknown one, of its own.
    pub(crate) fn key(self) -> (u32, Option<u32>) {
        (
            self.tid,
            self.cpu.filter(|_| matches!(self.tid, 0 | u32::MAX)),
        )
    }
}

/// Within one space, an address always means the same code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space {
    /// Changes when a process executes another program.
    pub program: u32,
    /// When its mappings or the kernel's code last changed.
    pub(crate) time: u64,
}

/// How straight-line code ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub kind: Kind,
    /// The branch instruction; for an interrupt, the first instruction that did not run.
    pub from: u64,
    /// Where a return would go on. A jump that has `from` here stands for tail calls that were not
    /// recorded.
    pub next: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Call,
    Return,
    /// Direct, indirect, or conditional and taken.
    Jump,
    SystemCall,
    /// Or an exception.
    Interrupt,
    /// The return from an interrupt or a system call.
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The CPU could not write the trace fast enough.
    Overflow,
    /// A buffer was full, or was overwritten.
    LostData,
    /// The time between two samples of a branch stack, or between two snapshots.
    NotRecorded,
    MissingCode {
        address: u64,
    },
    /// The trace is damaged, or does not fit the code.
    Undecodable,
}
