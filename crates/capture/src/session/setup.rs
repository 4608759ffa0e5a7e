//! A measure's BPF object, until its maps exist.

use kflame_filter::Compiler;
use kflame_kernel::Kernel;

use super::Probes;
use crate::attach::{Helper, Programs};
use crate::bpf::{Unloaded, page_size};
use crate::error::Error;
use crate::options::Scope;

/// Its owner sets the object's settings, sizes its maps and lists its programs, and then loads it.
pub(crate) struct Setup<'a> {
    pub kernel: &'a Kernel,
    pub object: Unloaded,
    pub helpers: Vec<Helper>,
    /// Besides those of the helpers
    pub templates: Vec<&'static str>,
    /// Its programs ask whether they run in a task, a softirq or an interrupt.
    pub needs_context: bool,
    scope: &'a Scope,
}

impl<'a> Setup<'a> {
    pub fn new(kernel: &'a Kernel, elf: &[u8], scope: &'a Scope) -> Result<Self, Error> {
        let mut object = Unloaded::open(elf)?;
        Ok(Self {
            helpers: Vec::from_iter(scope.configure(&mut object)?),
            templates: Vec::new(),
            needs_context: false,
            kernel,
            object,
            scope,
        })
    }

    /// Gives the size that it has been rounded up to.
    pub fn size_ring(&mut self, bytes: usize) -> Result<usize, Error> {
        let ring = bytes.next_power_of_two().max(page_size());
        self.object.set_entries("records", ring).map(|()| ring)
    }

    /// Nothing is attached yet.
    pub fn load(mut self) -> Result<Probes, Error> {
        let of_helpers = self.helpers.iter().flat_map(Helper::templates);
        self.templates.extend(of_helpers);
        let mut object = self.object.load(&self.templates)?;
        if self.needs_context
            && let Some(code) = Compiler::new(self.kernel).context(false)
        {
            object.set_context(code);
        }
        self.scope.activate(&object)?;
        Probes::new(object, self.helpers)
    }
}
