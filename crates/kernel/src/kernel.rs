//! The running kernel, read one part at a time.

use std::{
    fs::{self, File},
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use rustc_hash::FxHashMap;

use crate::{
    Btf, BtfFunction, Environment, Error, ErrorKind, Function, Problem, Symbol, Symbols, Tracefs,
    btf_object, ftrace::Traceable,
};

/// What a kernel has. Each part is read when first asked for, and then kept.
pub struct Kernel {
    root: PathBuf,
    release: String,
    environment: OnceLock<Environment>,
    open_kallsyms: fn(&Self) -> Option<File>,
    symbols: OnceLock<Result<Arc<Symbols>, Error>>,
    symbols_with_data: OnceLock<Result<Symbols, Error>>,
    btf: OnceLock<Result<Arc<Btf>, Error>>,
    module_btf: Mutex<FxHashMap<String, Arc<Btf>>>,
    all_module_btf: OnceLock<Vec<Arc<Btf>>>,
    tracefs: OnceLock<Result<Tracefs, Problem>>,
    traceable: OnceLock<Result<Traceable, Error>>,
    events: OnceLock<Result<String, Error>>,
    pub(crate) checked_prototypes: OnceLock<bool>,
}

impl Kernel {
    /// The running kernel. This needs no privileges.
    pub fn open() -> Result<Self, Error> {
        Self::open_at("/")
    }

    /// The kernel that `proc`, `sys` and `lib/modules` under this folder describe.
    pub fn open_at(root: impl Into<PathBuf>) -> Result<Self, Error> {
        let root = root.into();
        let path = root.join("proc/sys/kernel/osrelease");
        let release = fs::read_to_string(&path).map_err(|error| {
            let summary = format!("cannot read {}: {error}", path.display());
            Error::new(ErrorKind::Io, summary)
                .hint("kflame needs /proc: `mount -t proc proc /proc`")
        })?;
        Ok(Self {
            root,
            release: release.trim().to_owned(),
            environment: OnceLock::new(),
            open_kallsyms: |_| None,
            symbols: OnceLock::new(),
            symbols_with_data: OnceLock::new(),
            btf: OnceLock::new(),
            module_btf: Mutex::default(),
            all_module_btf: OnceLock::new(),
            tracefs: OnceLock::new(),
            traceable: OnceLock::new(),
            events: OnceLock::new(),
            checked_prototypes: OnceLock::new(),
        })
    }

    /// `open` may give a quicker stand-in for /proc/kallsyms.
    pub fn with_kallsyms_from(self, open: fn(&Self) -> Option<File>) -> Self {
        Self {
            open_kallsyms: open,
            ..self
        }
    }

    /// What `uname -r` prints.
    pub fn release(&self) -> &str {
        &self.release
    }

    /// The major and minor version, or zeros if the release does not start with them.
    pub fn version(&self) -> (u32, u32) {
        let mut numbers = self.release.split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next().and_then(|n| n.parse().ok()).unwrap_or(0);
        (next(), next())
    }

    pub fn environment(&self) -> &Environment {
        self.environment
            .get_or_init(|| Environment::read(&self.root))
    }

    /// The device, as the kernel numbers it, and the inode of this process's PID namespace, unless
    /// that is the initial one.
    pub fn pid_namespace(&self) -> Option<(u64, u64)> {
        const INITIAL: u64 = 0xEFFF_FFFC;
        let file = self.root.join("proc/self/ns/pid").metadata().ok()?;
        let device = libc::major(file.dev()) << 20 | libc::minor(file.dev());
        (file.ino() != INITIAL).then_some((device.into(), file.ino()))
    }

    /// Fails, with the cause and the fix, if nothing at all can be traced from this process.
    pub fn preflight(&self) -> Result<(), Error> {
        let problem = self.environment().fatal_problem();
        problem.map_or(Ok(()), |problem| Err(problem.into()))
    }

    /// The symbols as they were at the first call. [`Symbols::read`] takes a newer snapshot.
    pub fn symbols(&self) -> Result<&Symbols, Error> {
        self.load_symbols().map(Arc::as_ref)
    }

    pub fn symbols_shared(&self) -> Result<Arc<Symbols>, Error> {
        self.load_symbols().cloned()
    }

    /// Those of variables too, which take longer to read.
    pub fn symbols_with_data(&self) -> Result<&Symbols, Error> {
        let read = || Symbols::read_with_data(&self.root.join("proc/kallsyms"));
        cached(&self.symbols_with_data, read)
    }

    /// The symbols, if something has needed them already.
    pub fn symbols_if_read(&self) -> Option<Arc<Symbols>> {
        self.symbols.get()?.clone().ok()
    }

    fn load_symbols(&self) -> Result<&Arc<Symbols>, Error> {
        let read = || match (self.open_kallsyms)(self).and_then(|it| Symbols::of_file(it).ok()) {
            Some(symbols) => Ok(Arc::new(symbols)),
            None => Symbols::read_from(&self.root.join("proc/kallsyms")).map(Arc::new),
        };
        cached(&self.symbols, read)
    }

    /// The BTF of the kernel proper.
    pub fn btf(&self) -> Result<&Btf, Error> {
        self.load_btf().map(Arc::as_ref)
    }

    pub(crate) fn load_btf(&self) -> Result<&Arc<Btf>, Error> {
        cached(&self.btf, || {
            let path = self.root.join("sys/kernel/btf/vmlinux");
            let loaded = match self.root == Path::new("/") && path.exists() {
                true => Btf::of_running_kernel(),
                false => Btf::load(&path, None),
            };
            match loaded {
                Ok(btf) => Ok(Arc::new(btf)),
                Err(_) if !path.exists() => Err(Problem::no_btf().into()),
                Err(error) => Err(Error::read(&path, &error)),
            }
        })
    }

    /// The BTF of a loaded module, if it was built with any.
    pub fn module_btf(&self, module: &str) -> Option<Arc<Btf>> {
        let module = module.replace('-', "_");
        let cache = self.module_btf.lock();
        let mut cache = cache.unwrap_or_else(PoisonError::into_inner);
        if let Some(btf) = cache.get(&module) {
            return Some(btf.clone());
        }
        let path = self.root.join("sys/kernel/btf").join(&module);
        if module == "vmlinux" || !path.is_file() {
            return None;
        }
        let base = self.load_btf().ok()?.clone();
        let btf = Arc::new(Btf::load(&path, Some(base)).ok()?);
        cache.insert(module, btf.clone());
        Some(btf)
    }

    /// The BTF of every module that was loaded at the first call, in the order of their names.
    pub(crate) fn all_module_btf(&self) -> &[Arc<Btf>] {
        self.all_module_btf.get_or_init(|| {
            let files = fs::read_dir(self.root.join("sys/kernel/btf"));
            let files = files.into_iter().flatten().flatten();
            let mut names: Vec<_> = files.flat_map(|it| it.file_name().into_string()).collect();
            names.sort_unstable();
            names.iter().filter_map(|it| self.module_btf(it)).collect()
        })
    }

    /// The kernel's own BTF object for a module, which fentry takes with the function's type id.
    pub fn module_btf_fd(&self, module: &str) -> io::Result<OwnedFd> {
        btf_object::open(&module.replace('-', "_")).map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => io::Error::other(Problem::new(
                "a module's function needs CAP_SYS_ADMIN",
                "use sudo",
            )),
            _ => error,
        })
    }

    /// The type id by which fentry hooks this function, if one stands for it and for no other.
    pub fn function_btf(&self, function: &Function) -> Option<BtfFunction> {
        if function.is_clone() || function.namesake.is_some() || function.offset != 0 {
            return None;
        }
        let id = match &function.module {
            None => self.btf().ok()?.function(&function.name)?,
            // Before 6.4 the verifier finds the address by name alone, in any module.
            Some(_) if !function.unique_name && self.version() < (6, 4) => return None,
            Some(module) => self.module_btf(module)?.function(&function.name)?,
        };
        let module = function.module.clone();
        Some(BtfFunction { id, module })
    }

    /// The system's tracefs, or else a private mount that no other process sees.
    pub fn tracefs(&self) -> Result<&Tracefs, Error> {
        self.load_tracefs().map_err(Error::from)
    }

    /// Why [`Kernel::tracefs`] fails, if it does.
    pub fn tracefs_problem(&self) -> Option<Problem> {
        self.load_tracefs().err()
    }

    fn load_tracefs(&self) -> Result<&Tracefs, Problem> {
        cached(&self.tracefs, || {
            match Tracefs::mounted(self.root.join("sys/kernel/tracing")) {
                Some(tracefs) => Ok(tracefs),
                // Lockdown closes tracefs even to root, whom no advice on permissions would help.
                None if self.root == Path::new("/") => Tracefs::mount_privately()
                    .map_err(|problem| self.environment().lockdown_problem().unwrap_or(problem)),
                None => Err(Problem::no_tracefs(&io::ErrorKind::NotFound.into())),
            }
        })
    }

    /// Whether ftrace can hook this function, or `None` if its list cannot be read. The first call
    /// is slow.
    pub fn is_traceable(&self, function: &Function) -> Option<bool> {
        let symbol = Symbol {
            name: &function.name,
            module: function.module.as_deref(),
            address: function.address,
        };
        let symbols = self.symbols().ok()?;
        Some(self.traceable().ok()?.contains(symbol, symbols))
    }

    pub(crate) fn traceable(&self) -> Result<&Traceable, Error> {
        cached(&self.traceable, || {
            Traceable::read(self.tracefs()?, self.symbols()?)
        })
    }

    /// The text of available_events: a `category:name` on each line.
    pub(crate) fn events(&self) -> Result<&str, Error> {
        cached(&self.events, || self.tracefs()?.read("available_events")).map(String::as_str)
    }

    /// The value of `CONFIG_NAME`, if it is set and the configuration is installed.
    pub(crate) fn config(&self, name: &str) -> Option<String> {
        let modules = self.modules_folder();
        let boot = self.root.join(format!("boot/config-{}", self.release));
        let places = [boot, modules.join("config"), modules.join("build/.config")];
        let text = places
            .iter()
            .find_map(|path| fs::read_to_string(path).ok())?;
        let start = format!("CONFIG_{name}=");
        text.lines()
            .find_map(|line| line.strip_prefix(&start))
            .map(Into::into)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn modules_folder(&self) -> PathBuf {
        self.root.join("lib/modules").join(&self.release)
    }
}

fn cached<T, E: Clone>(
    cell: &OnceLock<Result<T, E>>,
    load: impl FnOnce() -> Result<T, E>,
) -> Result<&T, E> {
    cell.get_or_init(load).as_ref().map_err(E::clone)
}
