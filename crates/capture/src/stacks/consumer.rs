//! Reads the records of stacks from the ring, and keeps the table of known stacks in use.

use kflame_kernel::Kernel;
use kflame_profile::text::counted;

use super::setup::LoadedStacks;
use super::{Buckets, CpuAreas, FrameNamer, MappedFiles, Names};
use crate::bpf::Reader;
use crate::error::Error;
use crate::sites::Splits;
use crate::unwinding::KnownStacks;

pub(crate) struct Consumer {
    pub buckets: Buckets,
    known: Option<KnownStacks>,
}

impl LoadedStacks {
    /// It leaves the symbols unread for as long as it can.
    pub fn namer(&self, kernel: &Kernel, offsets: bool) -> Result<FrameNamer, Error> {
        // Rows would overflow their ring while the consumer read the symbols.
        Ok(
            match self.settings.rows == 0 && kernel.symbols_if_read().is_none() {
                true => FrameNamer::without_symbols(offsets),
                false => FrameNamer::new(kernel.symbols_shared()?, offsets),
            },
        )
    }
}

impl Consumer {
    pub fn new(loaded: &LoadedStacks, namer: FrameNamer, splits: Splits) -> Result<Self, Error> {
        let (object, settings) = (&loaded.probes.object, loaded.settings);
        let (names, files) = (Names::new(namer), MappedFiles::new(object)?);
        let known =
            (settings.remember != 0).then(|| KnownStacks::new(object, settings.hooks as usize));
        Ok(Self {
            buckets: Buckets::new(names, files, splits, settings.value_bytes as usize),
            known: known.transpose()?,
        })
    }

    /// What the stacks of a run that has stopped lack.
    pub fn final_warnings(&self, areas: &CpuAreas) -> Vec<String> {
        let mut warnings = self.buckets.warnings();
        if let lost @ 1.. = areas.stats().lost_queuers {
            warnings.push(format!(
                "there was no room to record who queued work or woke a task, {}: it hangs under [unknown queuer], or no queuer\n  \
                 lower --depth, leave out --user, or narrow the run with --pid or --cgroup",
                counted(lost, "time")
            ));
        }
        warnings
    }
}

impl Reader for Consumer {
    fn record(&mut self, bytes: &[u8]) {
        self.buckets.record(bytes);
    }

    fn drained(&mut self) {
        self.buckets.tick();
        if let Some(known) = &mut self.known {
            known.empty_if_full();
        }
    }
}
