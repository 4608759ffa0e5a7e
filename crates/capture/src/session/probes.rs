//! A loaded object, the hooks that run its programs, and the calls that those have missed.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use kflame_kernel::Kernel;

use crate::attach::{Helper, Helpers, Hooks};
use crate::bpf::{Loaded, Mapping, types};
use crate::error::Error;

/// Dropping it detaches.
pub(crate) struct Probes {
    /// If there are several, they are on the two ends of the same calls.
    pub hooks: Vec<Hooks>,
    helpers: Helpers,
    unattached_helpers: Vec<Helper>,
    /// What user space switches while the programs run.
    control: Mapping,
    /// By the hooks and by the helpers. Later misses are no part of the run.
    missed_at_stop: Option<(Option<u64>, u64)>,
    pub object: Loaded,
}

impl Probes {
    pub(super) fn new(object: Loaded, helpers: Vec<Helper>) -> Result<Self, Error> {
        Ok(Self {
            hooks: Vec::new(),
            helpers: Helpers::default(),
            unattached_helpers: helpers,
            control: object.mapping(".data.control")?,
            missed_at_stop: None,
            object,
        })
    }

    /// Takes a measure's hooks, if it has any, and attaches the helpers. Nothing counts yet.
    pub fn attach(&mut self, kernel: &Kernel, hooks: Vec<Hooks>) -> Result<(), Error> {
        self.hooks = hooks;
        let helpers = std::mem::take(&mut self.unattached_helpers);
        self.helpers = Helpers::attach(kernel, &self.object, helpers)?;
        Ok(())
    }

    pub(super) fn start(&mut self) {
        self.hooks.iter_mut().for_each(Hooks::count_misses_from_now);
        self.helpers.count_misses_from_now();
        self.set_counting(true);
    }

    pub(super) fn stop(&mut self) {
        self.set_counting(false);
        self.missed_at_stop = Some((self.missed(), self.helper_misses()));
    }

    fn set_counting(&self, on: bool) {
        let counting = self.control.u32(offset_of!(types::control, counting));
        counting.store(on.into(), SeqCst);
    }

    pub fn description(&self) -> String {
        Vec::from_iter(self.hooks.iter().map(Hooks::description)).join(", ")
    }

    pub fn inexactness(&self) -> Option<String> {
        self.hooks.iter().find_map(Hooks::inexactness)
    }

    /// `None` unless the kernel counts them. A call that is missed at both ends is one call.
    pub fn missed(&self) -> Option<u64> {
        let now = || {
            self.hooks
                .iter()
                .try_fold(0, |most, it| Some(it.missed()?.max(most)))
        };
        self.missed_at_stop.map_or_else(now, |it| it.0)
    }

    pub(super) fn helper_misses(&self) -> u64 {
        self.missed_at_stop
            .map_or_else(|| self.helpers.missed(), |it| it.1)
    }

    pub(super) fn helper_losses(&self) -> Vec<String> {
        let has_missed = self.helper_misses() > 0;
        self.helpers.warnings().filter(|_| has_missed).collect()
    }

    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        self.hooks
            .iter_mut()
            .flat_map(Hooks::take_warnings)
            .collect()
    }
}
