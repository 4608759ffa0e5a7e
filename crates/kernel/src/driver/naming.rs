//! From what a user calls a driver to the modules that hold its code.

use std::{collections::BTreeSet, fs, path::Path};

use super::device;
use crate::{Error, ErrorKind, Kernel, Symbols, closest, installed, module_file::is_module_file};

/// A piece of a driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Loaded(String),
    BuiltIn(String),
    /// A file or folder of the kernel's source.
    Source(String),
}

/// The modules that this kernel is known to have.
pub(super) struct Catalogue<'a> {
    loaded: BTreeSet<&'a str>,
    /// Each line of modules.builtin as a name and a source folder.
    built_in: Vec<(String, String)>,
    /// Each module, and a function that starts it. Code that can never be a module is here too.
    pub initcalls: Vec<(&'a str, &'a str)>,
}

impl<'a> Catalogue<'a> {
    pub fn read(kernel: &Kernel, symbols: &'a Symbols) -> Self {
        let kept = symbols.iter().filter(|symbol| !symbol.is_generated());
        Self {
            loaded: kept.filter_map(|symbol| symbol.module).collect(),
            built_in: installed::built_in_folders(&kernel.modules_folder()),
            initcalls: symbols.initcalls().collect(),
        }
    }

    pub fn built_in_names(&self) -> impl Iterator<Item = &str> {
        let listed = self.built_in.iter().map(|(name, _)| name.as_str());
        listed.chain(self.initcalls.iter().map(|&(module, _)| module))
    }

    pub fn folder(&self, module: &str) -> Option<&str> {
        let line = self.built_in.iter().find(|(name, _)| name == module);
        line.map(|(_, folder)| folder.as_str())
    }

    /// The built-in modules directly in a source folder.
    pub fn in_folder(&self, folder: &str) -> impl Iterator<Item = &str> {
        let lines = self.built_in.iter().filter(move |(_, it)| it == folder);
        lines.map(|(name, _)| name.as_str())
    }

    /// The folder that this module is the core of, as `i2c_core` is of drivers/i2c.
    pub fn folder_led_by(&self, module: &str) -> Option<&str> {
        let name = module.strip_suffix("_core").unwrap_or(module);
        let is_named_so = |it: &&str| it.rsplit('/').next().map(underscored) == Some(name.into());
        self.folder(module).filter(is_named_so)
    }

    /// A core stands for the modules beside it too, since it calls into them. Any other module
    /// brings the `_core` that it was split from.
    pub fn family<'s>(&'s self, module: &'s str) -> Vec<&'s str> {
        match self.folder_led_by(module) {
            Some(folder) => self.in_folder(folder).collect(),
            None => {
                let beside = self.in_folder(self.folder(module).unwrap_or_default());
                let core = beside.filter(|it| it.strip_suffix("_core") == Some(module));
                [module].into_iter().chain(core).collect()
            }
        }
    }

    pub fn parts(
        &self,
        kernel: &Kernel,
        name: &str,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Part>, Error> {
        if is_module_file(name) {
            let summary = format!("cannot find the driver `{name}`: that is a module's file");
            return Err(Error::new(ErrorKind::NotFound, summary).hint(
                "load it and give its name, or give the file to `kflame driver --follow-reload`",
            ));
        }
        if name.starts_with('/') {
            return self.of_device(kernel, name, notes);
        }
        if name.contains('/') {
            return Ok(vec![Part::Source(name.trim_end_matches('/').into())]);
        }
        if let Some(part) = self.module(name) {
            return Ok(vec![part]);
        }
        let drivers = device::drivers(kernel.root());
        let named = |it: &&device::SysfsDriver| underscored(&it.name) == underscored(name);
        let mut parts = Vec::new();
        for driver in drivers.iter().filter(named) {
            let part = self.of_driver(driver);
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if parts.is_empty() {
            return Err(self.unknown(kernel, name, &drivers));
        }
        Ok(parts)
    }

    fn module(&self, name: &str) -> Option<Part> {
        let name = underscored(name);
        if self.loaded.contains(name.as_str()) {
            return Some(Part::Loaded(name));
        }
        let spellings = [name.clone(), format!("{name}_core")];
        let is_built_in = |name: &String| self.built_in_names().any(|it| it == name);
        let leads = |name: &&String| self.folder_led_by(name).is_some();
        let core = spellings.iter().find(leads).cloned();
        core.or(Some(name).filter(is_built_in)).map(Part::BuiltIn)
    }

    /// Built-in drivers often have no link to their module, and then the name is all there is.
    fn of_driver(&self, driver: &device::SysfsDriver) -> Part {
        let name = driver.module.as_ref().unwrap_or(&driver.name);
        self.module(name)
            .unwrap_or_else(|| Part::BuiltIn(underscored(name)))
    }

    /// The module behind the device's class, and the driver bound to it or to its nearest parent.
    fn of_device(
        &self,
        kernel: &Kernel,
        path: &str,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Part>, Error> {
        let device = device::Device::at(kernel.root(), Path::new(path))?;
        // A driver with no known module may be called `port`, and names like that are anybody's.
        let driver = device.driver.as_ref();
        let bound = driver.and_then(|it| self.module(it.module.as_ref().unwrap_or(&it.name)));
        let is_unplaced = bound.is_none();
        let core = match &bound {
            Some(Part::BuiltIn(module)) => self.folder(module).and_then(|folder| {
                let mut beside = self.in_folder(folder);
                beside.find(|it| self.folder_led_by(it).is_some())
            }),
            _ => None,
        };
        let class = device.class.as_deref().filter(|&class| {
            self.loaded.contains(class)
                || self
                    .built_in
                    .iter()
                    .any(|(name, _)| name.trim_end_matches("_core") == class)
        });
        let mut parts = Vec::new();
        let of_class = core.or(class).and_then(|name| self.module(name));
        for part in of_class.into_iter().chain(bound) {
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if let Some(driver) = driver.filter(|_| is_unplaced) {
            let cause = format!(
                "the driver of {path} is `{}`, whose module is unknown",
                driver.name
            );
            if parts.is_empty() {
                return Err(Error::new(ErrorKind::NotFound, cause)
                    .hint("name a module instead, or give a source folder and --vmlinux"));
            }
            notes.push(format!("{cause}, so only its class is covered"));
        }
        if parts.is_empty()
            && let Some(part) = self.named_like(&device.name)
        {
            notes.push(format!(
                "no driver is bound to {path}, so its module was chosen by its name"
            ));
            parts.push(part);
        }
        if parts.is_empty() {
            let summary = format!("cannot tell which driver {path} has: sysfs shows none bound");
            return Err(Error::new(ErrorKind::NotFound, summary)
                .hint("name the module instead; `lsmod` shows the loaded ones"));
        }
        Ok(parts)
    }

    /// The module of that name, or the only loaded one that starts so: `null_blk` for `nullb0`.
    fn named_like(&self, device: &str) -> Option<Part> {
        let stem = device.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        let is_numbered = !stem.is_empty() && stem.len() < device.len();
        let starts_so = |it: &&&str| is_numbered && it.replace('_', "").starts_with(stem);
        let loaded: Vec<_> = self.loaded.iter().filter(starts_so).collect();
        self.module(stem).or(match loaded[..] {
            [only] => Some(Part::Loaded((*only).into())),
            _ => None,
        })
    }

    fn unknown(&self, kernel: &Kernel, name: &str, drivers: &[device::SysfsDriver]) -> Error {
        let module = underscored(name);
        let refusal = |cause: &str| {
            let summary = format!("cannot find the driver `{name}`: {cause}");
            Error::new(ErrorKind::NotFound, summary)
        };
        if installed::loadable(&kernel.modules_folder()).contains(&module) {
            return refusal("that module is not loaded").hint(format!(
                "run `modprobe {module}`, or wait for it with `kflame driver --follow-reload`"
            ));
        }
        let known = (self.loaded.iter().copied())
            .chain(self.built_in_names())
            .chain(drivers.iter().map(|it| it.name.as_str()));
        let near = closest(&module, known, 4).join(", ");
        let node = Path::new("dev").join(name);
        let is_device = !name.is_empty() && fs::exists(kernel.root().join(node)).unwrap_or(false);
        refusal("no module, loaded or built in, and no driver in sysfs has that name")
            .hints((!near.is_empty()).then(|| format!("closest: {near}")))
            .hints(is_device.then(|| format!("for the device, write /dev/{name}")))
            .hint("`lsmod` and `ls /sys/bus/*/drivers` show names; a path in /dev works too")
    }
}

/// The kernel takes `-` and `_` in a module's name to be the same.
pub(super) fn underscored(name: &str) -> String {
    name.replace('-', "_")
}
