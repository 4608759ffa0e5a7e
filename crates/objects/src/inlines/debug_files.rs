//! The debug files of one kernel and its modules, each parsed when a frame first needs it.

use std::path::{Path, PathBuf};

use kflame_profile::Frame;
use rustc_hash::FxHashMap;

use super::debug_elf::DebugElf;
use super::line_table::{Level, LineTable};
use super::places::{self, ModulePlaces};

/// The kernel that a profile's frames come from.
pub trait Origin: Send {
    /// For messages, such as "the running kernel".
    fn name(&self) -> &str;

    fn release(&self) -> &str;

    /// That of a module, or with `None` of the kernel itself.
    fn build_id(&mut self, module: Option<&str>) -> Option<Vec<u8>>;

    /// Whether the module is now another build than [`Self::build_id`] names.
    fn was_replaced(&self, _module: &str) -> bool {
        false
    }

    /// The [`Frame::namesake`] of every function with this frame's name and module, in order.
    fn namesakes(&self, _frame: &Frame) -> Vec<u64> {
        Vec::new()
    }
}

/// Which instruction a frame stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Position {
    /// The one at its offset.
    Interrupted,
    /// The call that ends at its offset.
    Calling,
}

struct Parsed {
    path: PathBuf,
    table: LineTable,
    has_failed: bool,
}

pub struct DebugFiles {
    origin: Box<dyn Origin>,
    root: PathBuf,
    /// Until it is parsed.
    vmlinux: Option<DebugElf>,
    build_folders: Vec<PathBuf>,
    module_places: Option<ModulePlaces>,
    source_folder: Option<PathBuf>,
    /// By module. `None` where there is no file to use.
    parsed: FxHashMap<Option<String>, Option<Parsed>>,
    pub(super) warnings: Vec<String>,
}

impl DebugFiles {
    /// Installed files are looked for beneath `root`.
    pub fn new(origin: Box<dyn Origin>, root: &Path) -> Self {
        Self {
            origin,
            root: root.to_owned(),
            vmlinux: None,
            build_folders: Vec::new(),
            module_places: None,
            source_folder: None,
            parsed: FxHashMap::default(),
            warnings: Vec::new(),
        }
    }

    /// Takes this file for the kernel, and looks for modules beside it. Only the file of another
    /// kernel is an error, which is the cause; one that cannot serve is a warning.
    pub fn use_vmlinux(&mut self, path: &Path) -> Result<(), String> {
        let file = match self.origin.build_id(None) {
            Some(id) => DebugElf::open(path, &id, self.origin.name())?.with_dwarf(),
            None => Err(format!("no build id of {} is known", self.origin.name())),
        };
        match file {
            Ok(file) => self.vmlinux = Some(file),
            Err(cause) => self.warnings.push(broken(path, &cause)),
        }
        self.add_folder_of(path);
        Ok(())
    }

    fn add_folder_of(&mut self, vmlinux: &Path) {
        let path = vmlinux.canonicalize().unwrap_or_else(|_| vmlinux.into());
        self.build_folders.extend(path.parent().map(Into::into));
    }

    /// Takes the first installed vmlinux that fits. The error says why each one there did not.
    pub fn use_installed_vmlinux(&mut self) -> Result<(), Vec<String>> {
        let id = self.origin.build_id(None).ok_or_else(Vec::new)?;
        let places = places::vmlinux_places(&self.root, self.origin.release(), Some(&id));
        let mut refusals = Vec::new();
        for path in places.iter().filter(|it| it.is_file()) {
            match DebugElf::open(path, &id, self.origin.name()).and_then(DebugElf::with_dwarf) {
                Ok(file) => {
                    self.vmlinux = Some(file);
                    self.add_folder_of(path);
                    return Ok(());
                }
                Err(cause) => refusals.push(format!("cannot use {}: {cause}", path.display())),
            }
        }
        Err(refusals)
    }

    /// Also looks for modules that were built in this folder.
    pub fn add_build_folder(&mut self, folder: &Path) {
        self.build_folders.push(folder.to_owned());
    }

    /// Gives up the files of modules that have been replaced, and tells whether there were any.
    pub(super) fn drop_replaced(&mut self) -> bool {
        let before = self.warnings.len();
        for (module, parsed) in &mut self.parsed {
            if let Some(module) = module
                && parsed.is_some()
                && self.origin.was_replaced(module)
            {
                *parsed = None;
                self.warnings.push(format!(
                    "another build of `{module}` was loaded, so from now on its frames get no lines"
                ));
            }
        }
        self.warnings.len() > before
    }

    /// The frame's function, and then those inlined there. Empty when in doubt.
    pub(super) fn levels(&mut self, frame: &Frame, position: Position) -> Vec<Level> {
        self.parse(&None);
        self.parse(&frame.module);
        let Some(Some(file)) = self.parsed.get_mut(&frame.module) else {
            return Vec::new();
        };
        // A return address may lie on the next line, or past the end of an inlined function.
        let back = u64::from(position == Position::Calling);
        let Some(offset) = frame.offset.map_or(Some(0), |it| it.checked_sub(back)) else {
            return Vec::new();
        };
        let namesakes = || self.origin.namesakes(frame);
        let function = (file.table.functions).find(&frame.name, frame.namesake, namesakes);
        let function = function.filter(|it| it.size == 0 || offset < it.size);
        let Some(address) = function.and_then(|it| it.start.checked_add(offset)) else {
            return Vec::new();
        };
        match file.table.levels(address, self.source_folder.as_deref()) {
            Ok(mut levels) => {
                if frame.offset.is_none() {
                    levels.truncate(1);
                }
                levels
            }
            Err(cause) => {
                if !std::mem::replace(&mut file.has_failed, true) {
                    self.warnings.push(broken(&file.path, &cause));
                }
                Vec::new()
            }
        }
    }

    /// The lines of a module, or with `None` of the kernel itself.
    pub(super) fn table(&mut self, module: &Option<String>) -> Option<&LineTable> {
        self.parse(module);
        Some(&self.parsed.get(module)?.as_ref()?.table)
    }

    fn parse(&mut self, module: &Option<String>) {
        if self.parsed.contains_key(module) {
            return;
        }
        let file = match module {
            Some(module) => self.find_module(module),
            None => self.vmlinux.take(),
        };
        let parsed = file.and_then(|file| {
            let table = LineTable::read(&file);
            let table = table.map_err(|cause| self.warnings.push(broken(file.path(), &cause)));
            Some(Parsed {
                path: file.path().to_owned(),
                table: table.ok()?,
                has_failed: false,
            })
        });
        if module.is_none() {
            self.source_folder = parsed.as_ref().and_then(|it| it.table.source_folder());
        }
        self.parsed.insert(module.clone(), parsed);
    }

    fn find_module(&mut self, module: &str) -> Option<DebugElf> {
        if self.origin.was_replaced(module) {
            return None;
        }
        let id = self.origin.build_id(Some(module))?;
        let open = |path: &PathBuf| DebugElf::open(path, &id, module).ok()?.with_dwarf().ok();
        let by_id = places::by_build_id(&self.root, &id);
        by_id.as_ref().and_then(open).or_else(|| {
            let mut named = self.module_places().of(module).iter();
            named.find_map(open)
        })
    }

    fn module_places(&mut self) -> &ModulePlaces {
        self.module_places.get_or_insert_with(|| {
            let mut places = ModulePlaces::default();
            let modules = format!("lib/modules/{}", self.origin.release());
            for folder in &self.build_folders {
                places.add_built(folder);
                // A debug package that was only unpacked, in Debian's layout and in Fedora's.
                if folder.ends_with("debug/boot") {
                    places.add_installed(&folder.with_file_name(&modules));
                } else if folder.ends_with(&modules) {
                    places.add_installed(folder);
                }
            }
            for top in ["usr/lib/debug", "usr/lib/debug/usr", ""] {
                places.add_installed(&self.root.join(top).join(&modules));
            }
            places
        })
    }
}

fn broken(path: &Path, cause: &str) -> String {
    format!(
        "cannot read lines and inlined functions from {}: {cause}\n  \
         the frames concerned stay as they are; --inlines never does not try",
        path.display()
    )
}
