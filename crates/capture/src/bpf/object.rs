//! A compiled BPF object, from its settings to its maps in the kernel.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, PoisonError};

use kflame_filter::Insn;
use libbpf_rs::{
    AsRawLibbpf, Map, MapCore, MapFlags, Object, ObjectBuilder, OpenMapMut, OpenObject, PrintLevel,
    libbpf_sys,
};

use super::specialise::Settings;
use super::{Mapping, Plain, Template};
use crate::error::{During, Error};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What libbpf has complained of, as indented lines to follow an error.
pub(crate) fn take_warnings() -> String {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let all = std::mem::take(&mut *warnings).concat();
    let lines: Vec<&str> = all.lines().collect();
    let last = &lines[lines.len().saturating_sub(12)..];
    last.iter().map(|line| format!("\n  {line}")).collect()
}

fn keep_warning(_: PrintLevel, text: String) {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    warnings.push(text);
}

/// An object whose maps and settings can still change. A name that it lacks is a bug, and panics.
pub(crate) struct Unloaded {
    object: OpenObject,
}

impl Unloaded {
    pub fn open(elf: &[u8]) -> Result<Self, Error> {
        libbpf_rs::set_print(Some((PrintLevel::Warn, keep_warning)));
        let object = ObjectBuilder::default()
            .name("kflame")
            .and_then(|builder| builder.open_memory(elf))
            .during("open the BPF programs")?;
        Ok(Self { object })
    }

    fn map(&mut self, name: &str) -> OpenMapMut<'_> {
        let found = self.object.maps_mut().find(|map| map.name() == name);
        found.unwrap_or_else(|| panic!("no BPF map is called {name}"))
    }

    /// Sets the variable that has a section to itself.
    pub fn set(&mut self, section: &str, value: &impl Plain) -> Result<(), Error> {
        let result = self.map(section).set_initial_value(value.as_bytes());
        result.during("configure the BPF programs")
    }

    pub fn set_entries(&mut self, map: &str, entries: usize) -> Result<(), Error> {
        let result = self.map(map).set_max_entries(entries as u32);
        result.during("size a BPF map")
    }

    pub fn set_key_size(&mut self, map: &str, bytes: usize) -> Result<(), Error> {
        let result = self.map(map).set_key_size(bytes as u32);
        result.during("size a BPF map")
    }

    pub fn set_value_size(&mut self, map: &str, bytes: usize) -> Result<(), Error> {
        let result = self.map(map).set_value_size(bytes as u32);
        result.during("size a BPF map")
    }

    /// Has a hash map take memory for each entry as it comes. That calls the allocator from within
    /// the program, so it suits only programs that hook nothing.
    pub fn allocate_lazily(&mut self, map: &str) -> Result<(), Error> {
        let result = self.map(map).set_map_flags(libbpf_sys::BPF_F_NO_PREALLOC);
        result.during("size a BPF map")
    }

    /// Creates the maps. The templates are relocated, but not loaded.
    pub fn load(mut self, templates: &[&'static str]) -> Result<Loaded, Error> {
        for mut program in self.object.progs_mut() {
            let used = templates.iter().any(|name| program.name() == *name);
            program.set_autoload(used);
        }
        let raw = self.object.as_libbpf_object().as_ptr();
        // SAFETY: `raw` is the open object, which outlives the call.
        let status = unsafe { libbpf_sys::bpf_object__prepare(raw) };
        if status < 0 {
            return Err(libbpf_rs::Error::from_raw_os_error(-status)).during("create BPF maps");
        }
        // SAFETY: as above.
        let btf_fd = unsafe { libbpf_sys::bpf_object__btf_fd(raw) };
        // SAFETY: as above, and the object has BTF, or its maps could not have been made.
        let generated_type = unsafe {
            let (btf, name) = (libbpf_sys::bpf_object__btf(raw), c"kflame_generated");
            libbpf_sys::btf__find_by_name_kind(btf, name.as_ptr(), libbpf_sys::BTF_KIND_FUNC)
        };

        let mut copies = Vec::new();
        for mut program in self.object.progs_mut() {
            if let Some(name) = templates.iter().find(|name| program.name() == **name) {
                copies.push(Template::copy(
                    name,
                    &program,
                    btf_fd,
                    generated_type as u32,
                ));
                program.set_autoload(false);
            }
        }
        let object = self.object.load().during("load a BPF program")?;
        if let Some(known_stacks) = object.maps().find(|map| map.name() == "known_stacks") {
            for template in &mut copies {
                template.address_value_of(known_stacks.as_fd().as_raw_fd());
            }
        }
        let frozen = object
            .maps()
            .filter(|map| map.name().to_string_lossy().starts_with(".rodata."));
        let read = |map: Map<'_>| {
            let bytes = map.lookup(&[0; 4], MapFlags::ANY).ok()??;
            let map = map.as_fd().as_raw_fd();
            Some(Settings { map, bytes })
        };
        let settings: Arc<[_]> = frozen.filter_map(read).collect();
        for template in &mut copies {
            template.settings = Arc::clone(&settings);
        }
        Ok(Loaded {
            templates: copies,
            object,
        })
    }
}

pub(crate) struct Loaded {
    /// They refer to the object's descriptors, so they are only lent out.
    templates: Vec<Template>,
    object: Object,
}

// SAFETY: libbpf objects have no tie to the thread that opened them.
unsafe impl Send for Loaded {}

impl Loaded {
    pub fn template(&self, name: &str) -> &Template {
        let found = self.templates.iter().find(|it| it.name() == name);
        found.unwrap_or_else(|| panic!("no BPF template is called {name}"))
    }

    /// Gives every template the code that tells a task from a softirq and an interrupt.
    pub fn set_context(&mut self, code: Vec<Insn>) {
        let code: Arc<[Insn]> = code.into();
        for template in &mut self.templates {
            template.context = Some(Arc::clone(&code));
        }
    }

    pub fn find_map(&self, name: &str) -> Option<Map<'_>> {
        self.object.maps().find(|map| map.name() == name)
    }

    pub fn map(&self, name: &str) -> Map<'_> {
        let found = self.find_map(name);
        found.unwrap_or_else(|| panic!("no BPF map is called {name}"))
    }

    pub fn mapping(&self, name: &str) -> Result<Mapping, Error> {
        let map = self.map(name);
        let bytes = (map.value_size() as usize).next_multiple_of(8) * map.max_entries() as usize;
        Mapping::writable(map.as_fd(), bytes).during("map a BPF array")
    }
}
