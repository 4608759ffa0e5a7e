//! Finds the symbols of the recorded kernel and its modules, or none.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread::{self, JoinHandle};

use kflame_objects::inlines::vmlinux_places;
use kflame_objects::{Kallsyms, KernelImage, open_regular};
use rustc_hash::FxHashMap;

use super::table::Table;
use super::{given, host};
use crate::records::{BuildId, Features, feature};
use crate::sideband::{ImageId, Machine, Mapping};
use crate::{Error, Options};

const PAGE_BYTES: u64 = 4096;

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
    kallsyms: Option<Rc<Kallsyms>>,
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
            kallsyms: kallsyms.transpose()?.map(Rc::new),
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

    /// Call it before asking for a table.
    pub fn look(&mut self, machine: &Machine, features: &Features) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_looked, true) {
            return Ok(());
        }
        self.check_vmlinux(machine)?;
        self.listing = match self.kallsyms.take() {
            Some(symbols) => Some(Listing::new(self.place_kallsyms(symbols, machine), false)),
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
            self.modules.insert(key, table);
        }
        self.modules[&key].as_ref()
    }

    fn place_kallsyms(&mut self, symbols: Rc<Kallsyms>, machine: &Machine) -> Table {
        // Nothing says where the last function of such a list ends, and its name may be cut too.
        let is_cut_off = symbols.address_of("_etext").is_none();
        let ended = is_cut_off.then(|| symbols.ended_at_last_symbol()).flatten();
        let symbols = ended.map_or(symbols, Rc::new);
        let table = Table::relocated(&symbols, machine);
        // An older perf gives the next module's start as the kernel's end.
        let is_exact = |end: u64| !matches!(end % PAGE_BYTES, 0 | 0xfff);
        let has_end = machine.kernel_text().is_some_and(|it| is_exact(it.end));
        let warning = match &table {
            None => Some(
                "--kallsyms cannot be lined up with the recording, so its names are right only \
                 if it was saved during the same boot",
            ),
            Some(_) if is_cut_off => Some(
                "--kallsyms has no `_etext`, so it seems cut off; code from its last function on \
                 has no names",
            ),
            Some(table) if has_end && table.ends_as_recorded(machine) == Some(false) => Some(
                "--kallsyms is of a kernel of another size than the recorded one, so its names \
                 are likely to be wrong",
            ),
            Some(_) => None,
        };
        self.warnings.extend(warning.map(Into::into));
        table.unwrap_or(Table { symbols, shift: 0 })
    }

    fn place_vmlinux(&mut self, machine: &Machine) -> Option<Table> {
        let (_, image) = self.vmlinux.take()?;
        let table = Table::relocated(&Rc::new(image.symbols), machine);
        let warning = match (&table, machine.kernel_build_id()) {
            (None, _) => "--vmlinux is not used: the recording does not say where it was loaded",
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
            Table::relocated(&Rc::new(given::read_kallsyms(file).ok()?), machine)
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
