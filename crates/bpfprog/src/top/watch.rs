//! The runs of every program, those that come and go included.

use std::collections::BTreeMap;
use std::fs::File;

use kflame_capture::{HeldProgram, Runs, Statistics};
use kflame_perfdata::bpf::Program;

use crate::catalog;

/// Any file would do that every kflame can find.
const LOCK: &str = "/proc/sys/kernel/bpf_stats_enabled";

pub struct Watched {
    /// Without its code.
    pub program: Program,
    /// Since the watch began.
    pub runs: Runs,
    before: Runs,
    /// Holding it keeps its last runs readable after its owner has let go.
    held: Option<HeldProgram>,
    pub is_loaded: bool,
}

pub struct Watch {
    pub programs: BTreeMap<u32, Watched>,
    last_id: u32,
    statistics: Option<Statistics>,
    lock: Option<File>,
    /// Only one kflame may, or each would keep the programs loaded while the other lets go. The
    /// others read more often, and so see the last runs of what that one holds.
    pub holds_programs: bool,
}

impl Watch {
    pub fn start() -> anyhow::Result<Self> {
        let mut watch = Self {
            programs: BTreeMap::new(),
            last_id: 0,
            statistics: None,
            lock: File::open(LOCK).ok(),
            holds_programs: false,
        };
        watch.discover()?;
        watch.statistics = Some(Statistics::enable()?);
        // The kernel keeps what it counted for others.
        watch.read()?;
        for it in watch.programs.values_mut() {
            it.before = std::mem::take(&mut it.runs);
        }
        Ok(watch)
    }

    /// Gives the ids of the programs that are new.
    pub fn discover(&mut self) -> anyhow::Result<Vec<u32>> {
        let mut new = Vec::new();
        for id in HeldProgram::ids_after(self.last_id)? {
            self.last_id = id;
            let Some(held) = HeldProgram::open(id)? else {
                continue;
            };
            let mut program = catalog::read(&held)?;
            for function in &mut program.functions {
                (function.code, function.lines) = Default::default();
            }
            let (runs, before) = Default::default();
            self.programs.insert(
                id,
                Watched {
                    program,
                    runs,
                    before,
                    held: self.holds_programs.then_some(held),
                    is_loaded: true,
                },
            );
            new.push(id);
        }
        Ok(new)
    }

    /// Reads the counts, and lets the kernel unload the programs that nobody else holds.
    pub fn read(&mut self) -> anyhow::Result<()> {
        self.holds_programs = self.lock.as_ref().is_none_or(|it| it.try_lock().is_ok());
        for (&id, it) in self.programs.iter_mut().filter(|(_, it)| it.is_loaded) {
            let mut open = || HeldProgram::open(id);
            if let Some(held) = it.held.take().map_or_else(&mut open, |it| Ok(Some(it)))? {
                it.runs = held.runs()?.since(it.before);
            }
            let again = open()?;
            it.is_loaded = again.is_some();
            it.held = again.filter(|_| self.holds_programs);
        }
        (self.programs).retain(|_, it| it.is_loaded || it.runs != Runs::default());
        Ok(())
    }

    pub fn stop(&mut self) -> anyhow::Result<()> {
        self.statistics = None;
        self.discover()?;
        self.read()
    }
}
