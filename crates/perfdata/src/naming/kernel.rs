//! Finds the symbols of the recorded kernel and its modules, or none.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread::{self, JoinHandle};

use kflame_objects::inlines::vmlinux_places;
use kflame_objects::{Kallsyms, KernelImage, open_regular};
use kflame_profile::text::printable;
use rustc_hash::FxHashMap;

use super::entries::begins_stacks;
use super::given::SavedKallsyms;
use super::table::{PAGE_BYTES, Table};
use super::{given, host};
use crate::records::{BuildId, Features, feature};
use crate::sideband::{ImageId, Machine, Mapping};
use crate::{Error, Options};

/// A kallsyms, which unlike a vmlinux lists modules.
struct Listing {
    table: Table,
    is_local: bool,
    /// The lowest address of each module.
    modules: FxHashMap<String, u64>,
}

impl Listing {
    fn new(table: Table, is_local: bool) -> Self {
        let mut modules = FxHashMap::default();
        for symbol in table.symbols.iter() {
            if let Some(module) = symbol.module.filter(|&it| !modules.contains_key(it)) {
                modules.insert(module.to_owned(), symbol.address);
            }
        }
        Self {
            table,
            is_local,
            modules,
        }
    }
}

/// Nothing is looked for until it is needed: in pipe mode, what is known of the kernel comes late.
#[derive(Default)]
pub(super) struct KernelFiles {
    kallsyms: Option<SavedKallsyms>,
    /// The module that `--kallsyms` may list only in part.
    doubtful_module: Option<String>,
    vmlinux: Option<(PathBuf, KernelImage)>,
    symfs: Option<PathBuf>,
    has_looked: bool,
    /// The kernel takes as long to print /proc/kallsyms as 200,000 samples take to read.
    reading: Option<JoinHandle<Option<Kallsyms>>>,
    core: Option<Table>,
    listing: Option<Listing>,
    /// By image and start.
    modules: FxHashMap<(ImageId, u64), Option<Table>>,
    module_files: FxHashMap<ImageId, Option<Rc<Kallsyms>>>,
    pub warnings: Vec<String>,
}

impl KernelFiles {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let kallsyms = options.kallsyms.as_deref().map(given::kallsyms);
        let vmlinux = options.vmlinux.as_deref().map(given::vmlinux);
        Ok(Self {
            kallsyms: kallsyms.transpose()?,
            vmlinux: options.vmlinux.clone().zip(vmlinux.transpose()?),
            symfs: options.symfs.clone(),
            ..Self::default()
        })
    }

    pub fn check_vmlinux(&self, machine: &Machine) -> Result<(), Error> {
        match self.vmlinux.as_ref().zip(machine.kernel_build_id()) {
            Some(((path, image), id)) => given::check_vmlinux(path, image, id),
            None => Ok(()),
        }
    }

    /// Whether [`Self::look`] would have to wait for symbols, which are then being read.
    pub fn is_busy(&mut self, machine: &Machine) -> bool {
        if self.has_looked || self.kallsyms.is_some() {
            return false;
        }
        if self.reading.is_none() && machine.kernel_build_id().is_some_and(host::runs_kernel) {
            self.reading = thread::Builder::new().spawn(own_kallsyms).ok();
        }
        self.reading.as_ref().is_some_and(|it| !it.is_finished())
    }

    /// Call it before asking for a table. `first` is the first address to be named, which in a
    /// profile is the outermost of a kernel stack.
    pub fn look(
        &mut self,
        machine: &Machine,
        features: &Features,
        first: Option<u64>,
    ) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_looked, true) {
            return Ok(());
        }
        self.check_vmlinux(machine)?;
        self.listing = match self.kallsyms.take() {
            Some(saved) => {
                (self.place_kallsyms(saved, machine, first)).map(|table| Listing::new(table, false))
            }
            None => running_kernel(machine, features, self.reading.take())
                .map(|table| Listing::new(table, true)),
        };
        self.core = (self.place_vmlinux(machine))
            .or_else(|| Some(self.listing.as_ref()?.table.clone()))
            .or_else(|| self.find_by_build_id(machine, features));
        Ok(())
    }

    pub fn core(&self) -> Option<&Table> {
        self.core.as_ref()
    }

    /// The kallsyms that the user gave.
    pub fn given_listing(&self) -> Option<&Table> {
        Some(&self.listing.as_ref().filter(|it| !it.is_local)?.table)
    }

    pub fn module(&mut self, machine: &Machine, mapping: &Mapping) -> Option<&Table> {
        let key = (mapping.image, mapping.start);
        if !self.modules.contains_key(&key) {
            let table = self.listed_module(machine, mapping);
            let table = table.or_else(|| self.module_file(machine, mapping));
            let name = machine.image(mapping.image).name();
            if (self
                .doubtful_module
                .take_if(|it| table.is_none() && *it == name))
            .is_some()
            {
                self.warnings.push(format!(
                    "--kallsyms ends with the module {}, and may be cut off there\n  \
                     copy it again, or give --symfs with a folder that holds the module",
                    printable(&name)
                ));
            }
            self.modules.insert(key, table);
        }
        self.modules[&key].as_ref()
    }

    fn place_kallsyms(
        &mut self,
        saved: SavedKallsyms,
        machine: &Machine,
        first: Option<u64>,
    ) -> Option<Table> {
        self.doubtful_module = saved.doubtful_module;
        let symbols = Rc::new(saved.symbols);
        let table = Table::relocated(&symbols, machine).or_else(|| {
            // In another boot the kernel lies elsewhere, and this would be any function.
            let is_same_boot = begins_stacks(symbols.containing(first?)?.name);
            is_same_boot.then_some(Table { symbols, shift: 0 })
        });
        let (table, warning) = match table {
            None => (
                None,
                "--kallsyms is not used: the recording does not say where the kernel lay, and \
                 its stacks do not show that both are of one boot\n  record as root, or with -g",
            ),
            Some(table) if saved.is_cut_off => (
                Some(table),
                "--kallsyms seems cut off, so code from its last function on has no names",
            ),
            Some(table) if table.is_of_other_size(machine) => (
                None,
                "--kallsyms is not used: it is of a kernel of another size than the recorded one",
            ),
            table => return table,
        };
        self.warnings.push(warning.into());
        table
    }

    fn place_vmlinux(&mut self, machine: &Machine) -> Option<Table> {
        let (_, image) = self.vmlinux.take()?;
        let mut table = Table::relocated(&Rc::new(image.symbols), machine);
        let warning = match (&table, machine.kernel_build_id()) {
            (None, _) => "--vmlinux is not used: the recording does not say where it was loaded",
            (Some(placed), None) if placed.is_of_other_size(machine) => {
                table = None;
                "--vmlinux is not used: it is a kernel of another size than the recorded one"
            }
            (_, None) => "--vmlinux is taken on trust: the recording has no build id of its kernel",
            _ => return table,
        };
        self.warnings.push(warning.into());
        table
    }

    fn find_by_build_id(&self, machine: &Machine, features: &Features) -> Option<Table> {
        let id = machine.kernel_build_id()?;
        let cached = || {
            let file = open_regular(&host::cache_entry(id)?.join("kallsyms"), |_| true).ok()?;
            Table::relocated(&Rc::new(given::read_kallsyms(file).ok()?.symbols), machine)
        };
        cached().or_else(|| {
            let release = features.text(feature::OS_RELEASE).unwrap_or_default();
            let mut usual = vmlinux_places(Path::new("/"), &release, None);
            usual.push("/vmlinux".into());
            Table::relocated(&self.image_with(id, &usual)?, machine)
        })
    }

    fn image_with(&self, id: &BuildId, paths: &[PathBuf]) -> Option<Rc<Kallsyms>> {
        let symfs = self.symfs.as_deref();
        let given = paths.iter().filter_map(|it| Some(host::under(symfs?, it)));
        let by_id = [host::debug_files(id, symfs), host::copies(id)].concat();
        let mut paths = given.chain(by_id).chain(paths.iter().cloned());
        paths.find_map(|path| read_image(&path, Some(id)))
    }

    fn listed_module(&self, machine: &Machine, mapping: &Mapping) -> Option<Table> {
        let listing = self.listing.as_ref()?;
        let name = machine.image(mapping.image).name();
        let first_symbol = listing.modules.get(&name)?.checked_sub(mapping.start)?;
        // A rebuilt module is often loaded where the old one lay.
        let is_rebuilt = |id| listing.is_local && !host::runs_module(&name, id);
        let is_same =
            first_symbol < PAGE_BYTES && !machine.build_id(mapping.image).is_some_and(is_rebuilt);
        is_same.then(|| Table {
            symbols: listing.table.symbols.clone(),
            shift: 0,
        })
    }

    fn module_file(&mut self, machine: &Machine, mapping: &Mapping) -> Option<Table> {
        if !self.module_files.contains_key(&mapping.image) {
            // A compressed module is found only if it has been unpacked.
            let mut path = machine.image(mapping.image).path().to_owned();
            if path.extension().is_some_and(|ending| ending != "ko") {
                path.set_extension("");
            }
            let symbols = match (machine.build_id(mapping.image), &self.symfs) {
                (Some(id), _) => self.image_with(id, &[path]),
                (None, Some(root)) => read_image(&host::under(root, &path), None),
                (None, None) => None,
            };
            self.module_files.insert(mapping.image, symbols);
        }
        Some(Table {
            symbols: self.module_files[&mapping.image].clone()?,
            shift: KernelImage::MODULE_START.wrapping_sub(mapping.start),
        })
    }
}

fn read_image(path: &Path, id: Option<&BuildId>) -> Option<Rc<Kallsyms>> {
    let image = KernelImage::read(&open_regular(path, |_| true).ok()?).ok()?;
    let is_same = id.is_none_or(|id| id.matches(image.build_id.as_deref()));
    (is_same && !image.symbols.is_empty()).then(|| Rc::new(image.symbols))
}

/// /proc/kallsyms, if this machine runs the kernel that was recorded.
fn running_kernel(
    machine: &Machine,
    features: &Features,
    reading: Option<JoinHandle<Option<Kallsyms>>>,
) -> Option<Table> {
    let read = || {
        let symbols = reading.map_or_else(own_kallsyms, |it| it.join().ok()?)?;
        Table::relocated(&Rc::new(symbols), machine)
    };
    if let Some(id) = machine.kernel_build_id() {
        return host::runs_kernel(id).then(read)?;
    }
    // Pipe mode has no build ids. The same host and release, with the kernel starting and ending
    // at the very same addresses, stand in for one.
    let table = host::made(features)?.then(read)??;
    (table.is_unmoved() && table.ends_as_recorded(machine)?).then_some(table)
}

fn own_kallsyms() -> Option<Kallsyms> {
    fs::read_to_string("/proc/kallsyms")
        .ok()
        .map(Kallsyms::parse)
}
