//! Empties the table of known stacks once it is full. The programs alone fill it.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::bpf::types::{limit, serials};
use crate::bpf::{Loaded, Mapping, wait_for_running_programs};
use crate::error::Error;

/// With more stacks than the table holds, to learn them all again and again would cost too much.
const SHORTEST_USE: Duration = Duration::from_secs(2);

pub(crate) struct KnownStacks {
    memory: Arc<Memory>,
    emptied: Instant,
    /// It waits for the kernel, which the reader of a ring must not.
    emptier: Option<JoinHandle<()>>,
}

struct Memory {
    table: Mapping,
    table_bytes: usize,
    serials: Mapping,
}

impl KnownStacks {
    pub fn bytes(hooks: usize) -> usize {
        limit::ROOTS_OFFSET.0 as usize + hooks * size_of::<u64>()
    }

    pub fn new(object: &Loaded, hooks: usize) -> Result<Self, Error> {
        let memory = Memory {
            table: object.mapping("known_stacks")?,
            table_bytes: Self::bytes(hooks),
            serials: object.mapping(".data.serials")?,
        };
        Ok(Self {
            memory: Arc::new(memory),
            emptied: Instant::now(),
            emptier: None,
        })
    }

    pub fn empty_if_full(&mut self) {
        let used = self.memory.serials.u64(offset_of!(serials, steps_used));
        if self.emptier.as_ref().is_none_or(JoinHandle::is_finished)
            && used.load(SeqCst) >= limit::TABLE_STEPS.0.into()
            && self.emptied.elapsed() >= SHORTEST_USE
        {
            let memory = Arc::clone(&self.memory);
            self.emptied = Instant::now();
            // If it fails, new stacks are merely walked.
            self.emptier = thread::Builder::new()
                .spawn(move || drop(memory.empty()))
                .ok();
        }
    }
}

impl Memory {
    fn empty(&self) -> libbpf_rs::Result<()> {
        // After this, no program is adding to the table.
        wait_for_running_programs()?;
        for offset in (limit::EDGES_OFFSET.0 as usize..self.table_bytes).step_by(size_of::<u64>()) {
            self.table.u64(offset).store(0, SeqCst);
        }
        // A program that went on among other stacks' steps could read far off the stack.
        wait_for_running_programs()?;
        self.serials
            .u64(offset_of!(serials, steps_used))
            .store(0, SeqCst);
        Ok(())
    }
}
