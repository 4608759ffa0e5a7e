//! The runs of every program, those that come and go included.

use std::collections::BTreeMap;

use kflame_capture::{HeldProgram, Runs, Statistics};
use kflame_perfdata::bpf::Program;

use super::super::catalog;

pub struct Watched {
    /// Without its code.
    pub program: Program,
    /// Since the watch began.
    pub runs: Runs,
    before: Runs,
    /// Holding it keeps its last runs readable after its owner has let go. `None` once unloaded.
    held: Option<HeldProgram>,
}

impl Watched {
    pub fn is_loaded(&self) -> bool {
        self.held.is_some()
    }
}

pub struct Watch {
    pub programs: BTreeMap<u32, Watched>,
    last_id: u32,
    statistics: Option<Statistics>,
}

impl Watch {
    pub fn start() -> anyhow::Result<Self> {
        let mut watch = Self {
            programs: BTreeMap::new(),
            last_id: 0,
            statistics: None,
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
                    held: Some(held),
                },
            );
            new.push(id);
        }
        Ok(new)
    }

    /// Reads the counts, and lets the kernel unload the programs that nobody else holds.
    pub fn read(&mut self) -> anyhow::Result<()> {
        for (&id, it) in &mut self.programs {
            if let Some(held) = it.held.take() {
                it.runs = held.runs()?.since(it.before);
                drop(held);
                it.held = HeldProgram::open(id)?;
            }
        }
        (self.programs).retain(|_, it| it.is_loaded() || it.runs != Runs::default());
        Ok(())
    }

    pub fn stop(&mut self) -> anyhow::Result<()> {
        self.statistics = None;
        self.discover()?;
        self.read()
    }
}
