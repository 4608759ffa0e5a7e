//! The kernels that frames come from: the running one, and that of a file.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, OnceLock};

use kflame_kernel::{Kernel, Symbols};
use kflame_objects::build_id_in_notes;
use kflame_objects::inlines::Origin;
use kflame_perfdata::RecordedKernel;
use kflame_profile::Frame;

pub struct Running {
    release: String,
    /// Reading them is slow, and only the namesakes in a module cannot do without.
    symbols: OnceLock<Arc<Symbols>>,
    /// The first build that was seen of each module, which may be gone when its frames are read.
    module_build_ids: HashMap<String, Vec<u8>>,
}

impl Running {
    pub fn with_symbols(kernel: &Kernel) -> anyhow::Result<Self> {
        kernel.symbols()?;
        Ok(Self::new(kernel))
    }

    pub fn new(kernel: &Kernel) -> Self {
        let folders = fs::read_dir("/sys/module").into_iter().flatten().flatten();
        let names = folders.flat_map(|it| it.file_name().into_string());
        let with_id = |name: String| loaded_build_id(&name).map(|id| (name, id));
        Self {
            release: kernel.release().to_owned(),
            symbols: kernel
                .symbols_if_read()
                .map_or_else(OnceLock::new, Into::into),
            module_build_ids: names.filter_map(with_id).collect(),
        }
    }
}

impl Origin for Running {
    fn name(&self) -> &str {
        "the running kernel"
    }

    fn release(&self) -> &str {
        &self.release
    }

    fn build_id(&mut self, module: Option<&str>) -> Option<Vec<u8>> {
        let Some(module) = module else {
            return read_build_id("/sys/kernel/notes");
        };
        if !self.module_build_ids.contains_key(module) {
            let id = loaded_build_id(module)?;
            self.module_build_ids.insert(module.to_owned(), id);
        }
        self.module_build_ids.get(module).cloned()
    }

    fn was_replaced(&self, module: &str) -> bool {
        let first = self.module_build_ids.get(module);
        first.is_some_and(|first| loaded_build_id(module).is_some_and(|now| now != *first))
    }

    fn namesakes(&self, frame: &Frame) -> Vec<u64> {
        if frame.module.is_none() && self.symbols.get().is_none() {
            return Vec::new();
        }
        let read = || Arc::new(Symbols::read().unwrap_or_else(|_| Symbols::parse("")));
        let named = self.symbols.get_or_init(read).named(&frame.name);
        let in_module = named.filter(|it| it.module == frame.module.as_deref());
        in_module.map(|it| it.address).collect()
    }
}

fn loaded_build_id(module: &str) -> Option<Vec<u8>> {
    read_build_id(&format!("/sys/module/{module}/notes/.note.gnu.build-id"))
}

fn read_build_id(path: &str) -> Option<Vec<u8>> {
    build_id_in_notes(&fs::read(path).ok()?).map(Into::into)
}

#[derive(Default)]
pub struct Recorded(pub RecordedKernel);

impl Origin for Recorded {
    fn name(&self) -> &str {
        "the recorded kernel"
    }

    fn release(&self) -> &str {
        &self.0.release
    }

    fn build_id(&mut self, module: Option<&str>) -> Option<Vec<u8>> {
        match module {
            Some(module) => self.0.module_build_ids.get(module)?.clone(),
            None => self.0.build_id.clone(),
        }
    }
}
