//! Makes a flow of branches that come with no kind, by reading the code between them.

use kflame_perfdata::records::Mode;
use rustc_hash::FxHashMap;

use crate::disassembly::Instruction;
use crate::flow::{Event, Exit, Gap, Kind, Space};
use crate::recording::{Recording, mode_of};

/// Far longer than real code runs without a taken branch.
pub(super) const LONGEST_RUN: u64 = 64 << 10;
const MOST_REMEMBERED: usize = 1 << 18;

pub(super) struct Walker<'a> {
    pub recording: &'a Recording,
    pub space: Space,
    /// Where the task is, if that is known.
    pub at: Option<u64>,
    pub events: Vec<Event>,
    instructions: FxHashMap<(Space, u64), Option<Instruction>>,
    runs: FxHashMap<(Space, u64, u64), Result<u32, Gap>>,
}

impl<'a> Walker<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self {
            recording,
            space: Space::default(),
            at: None,
            events: Vec::new(),
            instructions: FxHashMap::default(),
            runs: FxHashMap::default(),
        }
    }

    pub fn set_space(&mut self, space: Space) {
        self.space = space;
        self.events.push(Event::Space(space));
    }

    pub fn gap(&mut self, gap: Gap) {
        self.at = None;
        self.events.push(Event::Gap(gap));
    }

    /// Either address is 0 if it lies in code that is not traced.
    pub fn branch(&mut self, from: u64, to: u64) {
        let comes_from_outside = from == 0
            || (self.at).is_some_and(|at| mode_of(at) == Mode::User && mode_of(from) != Mode::User);
        let exit = match comes_from_outside {
            true => self.left_unseen(to),
            false => self.run_to(from, to),
        };
        self.events.extend(
            exit.filter(|_| comes_from_outside || to == 0)
                .map(Event::Leave),
        );
        self.at = Some(to).filter(|&to| to != 0);
        self.events.extend(self.at.map(|to| match exit {
            Some(exit) if !comes_from_outside => Event::Branch { exit, to },
            _ => Event::Enter { to },
        }));
    }

    /// Whether control can get from `start` to `end` without taking a branch.
    pub fn runs_straight(&mut self, start: u64, end: u64) -> bool {
        self.count(start, end).is_ok()
    }

    /// Runs up to the branch at `from`.
    fn run_to(&mut self, from: u64, to: u64) -> Option<Exit> {
        // Hardware that traces only user code still records the return from the kernel.
        let is_first_return = self.at.is_none() && mode_of(from) != mode_of(to);
        let Some(last) = self.instruction(from) else {
            if !is_first_return {
                self.gap(self.unreadable(from));
            }
            return None;
        };
        let kind = kind_of(last, from, to);
        let ran = u32::from(kind != Kind::Interrupt);
        let next = from.wrapping_add(u64::from(ran) * u64::from(last.length));
        let (start, before) = match self.at.map(|at| (at, self.count(at, from))) {
            Some((at, Ok(count))) => (at, count),
            unknown => {
                (self.events).extend(unknown.and_then(|it| it.1.err()).map(Event::Gap));
                self.events.push(Event::Enter { to: from });
                (from, 0)
            }
        };
        self.push_run(start, next, before + ran);
        Some(Exit { kind, from, next })
    }

    /// The trace has no record of leaving. If control comes back further along the same straight
    /// line, that is where it left.
    fn left_unseen(&mut self, to: u64) -> Option<Exit> {
        let start = self.at?;
        match self.count(start, to) {
            Ok(count) => self.push_run(start, to, count),
            Err(gap) => {
                self.gap(gap);
                return None;
            }
        }
        Some(Exit {
            kind: Kind::Interrupt,
            from: to,
            next: to,
        })
    }

    fn push_run(&mut self, start: u64, end: u64, instructions: u32) {
        self.events.extend((instructions > 0).then_some(Event::Run {
            start,
            end,
            instructions,
        }));
    }

    /// The instructions from `start` up to `end`, none of which can have branched.
    fn count(&mut self, start: u64, end: u64) -> Result<u32, Gap> {
        if let Some(&known) = self.runs.get(&(self.space, start, end)) {
            return known;
        }
        let mut walk = || {
            let (mut at, mut count) = (start, 0);
            while at < end && end - start <= LONGEST_RUN {
                let it = self.instruction(at).ok_or_else(|| self.unreadable(at))?;
                if !it.is_conditional && it.branch.is_some_and(|it| it != Kind::SystemCall) {
                    break;
                }
                (at, count) = (at.saturating_add(it.length.into()), count + 1);
            }
            (at == end).then_some(count).ok_or(Gap::Undecodable)
        };
        let counted = walk();
        if self.runs.len() == MOST_REMEMBERED {
            self.runs.clear();
        }
        self.runs.insert((self.space, start, end), counted);
        counted
    }

    fn instruction(&mut self, address: u64) -> Option<Instruction> {
        if self.instructions.len() == MOST_REMEMBERED {
            self.instructions.clear();
        }
        let read = || self.recording.instruction(self.space, address);
        *(self.instructions.entry((self.space, address))).or_insert_with(read)
    }

    fn unreadable(&self, address: u64) -> Gap {
        match self.recording.source(self.space, address) {
            Some(_) => Gap::Undecodable,
            None => Gap::MissingCode { address },
        }
    }
}

/// A branch that the instruction cannot have made is an interrupt just before it.
fn kind_of(instruction: Instruction, from: u64, to: u64) -> Kind {
    let enters_kernel = to == 0 || (mode_of(from), mode_of(to)) == (Mode::User, Mode::Kernel);
    match instruction.branch {
        Some(kind @ (Kind::SystemCall | Kind::Resume)) => kind,
        Some(kind) if !enters_kernel && instruction.target.is_none_or(|it| it == to) => kind,
        _ => Kind::Interrupt,
    }
}
