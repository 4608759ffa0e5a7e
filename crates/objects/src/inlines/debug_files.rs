//! The debug files of one kernel and its modules, each parsed when a frame first needs it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kflame_profile::{CodeSite, Frame, KernelBuild, Place};
use rustc_hash::FxHashMap;

use super::debug_elf::DebugElf;
use super::line_table::{Level, LineTable};
use super::places::{self, ModulePlaces};
use crate::build_id::{build_id_in_hex, hex};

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
    pub(super) origin: Box<dyn Origin>,
    is_off: bool,
    root: PathBuf,
    /// Until it is parsed.
    vmlinux: Option<DebugElf>,
    build_folders: Vec<PathBuf>,
    module_places: Option<ModulePlaces>,
    source_folder: Option<PathBuf>,
    /// By module, in hex. `None` if it is unknown, or has changed.
    build_ids: FxHashMap<Option<String>, Option<Arc<str>>>,
    /// By module and build id. `None` where there is no file to use.
    parsed: FxHashMap<(Option<String>, Arc<str>), Option<Parsed>>,
    warnings: Vec<String>,
}

impl DebugFiles {
    /// Installed files are looked for beneath `root`.
    pub fn new(origin: Box<dyn Origin>, root: &Path) -> Self {
        Self {
            origin,
            is_off: false,
            root: root.to_owned(),
            vmlinux: None,
            build_folders: Vec::new(),
            module_places: None,
            source_folder: None,
            build_ids: FxHashMap::default(),
            parsed: FxHashMap::default(),
            warnings: Vec::new(),
        }
    }

    /// Uses no file at all, so that frames gain only their sites.
    pub fn none(origin: Box<dyn Origin>) -> Self {
        Self {
            is_off: true,
            ..Self::new(origin, Path::new("/"))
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

    /// Parses the vmlinux now, so that the first frame need not wait for it.
    pub fn prepare(&mut self) {
        self.table(&None);
    }

    /// What has gone wrong since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    pub(super) fn kernel(&mut self) -> Option<KernelBuild> {
        Some(KernelBuild {
            build_id: self.build_id(&None)?.to_string(),
            release: self.origin.release().to_owned(),
        })
    }

    pub(super) fn build_id(&mut self, module: &Option<String>) -> Option<Arc<str>> {
        let id = self.build_ids.entry(module.clone()).or_insert_with(|| {
            let id = self.origin.build_id(module.as_deref())?;
            let is_replaced = (module.as_ref()).is_some_and(|it| self.origin.was_replaced(it));
            (!is_replaced).then(|| hex(&id).into())
        });
        id.clone()
    }

    /// Gives up the modules that have been replaced, and tells whether there were any.
    pub(super) fn drop_replaced(&mut self) -> bool {
        let mut any = false;
        for (module, id) in &mut self.build_ids {
            if let Some(name) = module
                && let Some(id) = id.take_if(|_| self.origin.was_replaced(name))
            {
                any = true;
                let file = self.parsed.remove(&(module.clone(), id)).flatten();
                self.warnings.extend(file.map(|_| {
                    format!(
                        "another build of `{name}` was loaded, so from now on its frames get no lines"
                    )
                }));
            }
        }
        any
    }

    /// The frame's function, and then those inlined at the site. Empty when in doubt.
    pub(super) fn levels(&mut self, frame: &Frame, site: &CodeSite) -> Vec<Level> {
        // The vmlinux tells where the source tree's top is.
        self.prepare();
        self.has_file(&frame.module, &site.build_id);
        let key = (frame.module.clone(), Arc::clone(&site.build_id));
        let Some(Some(file)) = self.parsed.get_mut(&key) else {
            return Vec::new();
        };
        let offset = match site.place {
            Place::Entry => 0,
            Place::Instruction(offset) => u64::from(offset),
            Place::Return(0) => return Vec::new(),
            // A return address may lie on the next line, or past the end of an inlined function.
            Place::Return(offset) => u64::from(offset - 1),
        };
        let function = (file.table.functions).find(&frame.name, site.rank, site.in_page);
        let function = function.filter(|it| it.size == 0 || offset < it.size);
        let Some(address) = function.and_then(|it| it.start.checked_add(offset)) else {
            return Vec::new();
        };
        match file.table.levels(address, self.source_folder.as_deref()) {
            Ok(mut levels) => {
                if site.place == Place::Entry {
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
        let id = self.build_id(module)?;
        self.has_file(module, &id);
        Some(&self.parsed.get(&(module.clone(), id))?.as_ref()?.table)
    }

    /// Looks for the file of this build, and parses it, if that has not been done yet.
    pub(super) fn has_file(&mut self, module: &Option<String>, id: &Arc<str>) -> bool {
        let key = (module.clone(), Arc::clone(id));
        if let Some(parsed) = self.parsed.get(&key) {
            return parsed.is_some();
        }
        let file = match module {
            _ if self.is_off => None,
            Some(module) => self.find_module(module, id),
            None if self.build_id(&None).as_ref() == Some(id) => self.vmlinux.take(),
            None => None,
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
        if let (None, Some(parsed)) = (module, &parsed) {
            self.source_folder = parsed.table.source_folder();
        }
        self.parsed.entry(key).or_insert(parsed).is_some()
    }

    fn find_module(&mut self, module: &str, id: &str) -> Option<DebugElf> {
        let id = build_id_in_hex(id)?;
        let mut warnings = Vec::new();
        let mut open = |path: &PathBuf| {
            let file = DebugElf::open_module(path, &id);
            file.map_err(|cause| warnings.push(broken(path, &cause)))
                .ok()?
        };
        let by_id = places::by_build_id(&self.root, &id);
        let file = by_id.as_ref().and_then(&mut open);
        let file = file.or_else(|| self.module_places().of(module).iter().find_map(open));
        self.warnings.extend(warnings);
        file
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
