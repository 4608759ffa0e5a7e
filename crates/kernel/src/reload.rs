//! The functions of modules that are not loaded yet, for hooks that wait for them by name.

use std::path::Path;

use crate::module_file::{FileFunction, ModuleFile, is_module_file};
use crate::resolve::{functions_counted, some_of};
use crate::{
    Driver, DriverOptions, Error, ErrorKind, Function, FunctionTarget, Kernel, Resolution, Site,
    Target, installed, machinery,
};

const EXIT_ADVICE: &str = "it shows as a caller, and without `__exit` it can be hooked";

impl Kernel {
    /// As [`Self::resolve`], but takes `module:function` on trust if that module is not loaded.
    pub fn resolve_or_await(&self, targets: &[Target]) -> Result<Resolution, Error> {
        let (mut awaited, mut present) = (Resolution::default(), Vec::new());
        for target in targets {
            let Target::Function(wanted) = target else {
                present.push(target.clone());
                continue;
            };
            match self.absent_module(wanted)? {
                None => present.push(target.clone()),
                Some(_) if wanted.is_glob() || wanted.namesake.is_some() => {
                    let summary = format!("cannot match `{target}`: no such module is loaded");
                    let hint = "name each function plainly, or give `kflame driver` the module";
                    return Err(Error::new(ErrorKind::NotFound, summary).hint(hint));
                }
                Some(module) => {
                    let site = Site::Function(Function {
                        offset: wanted.offset.unwrap_or(0),
                        ..awaited_function(module, &wanted.name, false)
                    });
                    if !awaited.sites.contains(&site) {
                        awaited.sites.push(site);
                        awaited.notes.push(format!(
                            "waiting for `{target}`; its name cannot be checked, so one that is \
                             misspelt, inlined or marked `__exit` gets no hits"
                        ));
                    }
                }
            }
        }
        let hint =
            "to wait for a new or `__init` function, unload its module and write `module:function`";
        let mut resolution = hint_if_not_found(self.resolve(&present), hint)?;
        resolution.sites.extend(awaited.sites);
        resolution.notes.extend(awaited.notes);
        Ok(resolution)
    }

    /// As [`Self::driver`], but also takes a module's file, or an installed module that is not loaded.
    pub fn driver_or_await(&self, name: &str, options: &DriverOptions) -> Result<Driver, Error> {
        if is_module_file(name) {
            return self.driver_in_file(name.as_ref(), options);
        }
        let module = name.replace('-', "_");
        if !self.is_loaded(&module)?
            && let Some(path) = installed::file(&self.modules_folder(), &module)
        {
            return Ok(Driver {
                name: name.to_owned(),
                source: format!("the symbols in {}", path.display()),
                ..self.driver_in_file(&path, options)?
            });
        }
        let hint = "for a module that is not installed, give the path of its .ko file";
        let mut driver = hint_if_not_found(self.driver(name, options), hint)?;
        if let Some(module) = &driver.module {
            driver.notes.push(format!(
                "module {module} is loaded, so its `__init` functions will not be hooked; \
                 to catch them, unload it and start again"
            ));
            driver.notes.push(format!(
                "the kernel allows no hook in a function marked `__exit`: {EXIT_ADVICE}"
            ));
        }
        Ok(driver)
    }

    /// The functions in a module's file, its init functions among them.
    pub fn driver_in_file(&self, path: &Path, options: &DriverOptions) -> Result<Driver, Error> {
        let ModuleFile {
            module,
            functions: mut own,
        } = ModuleFile::read(path)?;
        let Resolution {
            mut sites,
            mut notes,
        } = self.resolve_or_await(&options.include)?;
        sites.retain(|site| {
            site.module() != Some(&module) || own.iter().all(|it| it.name != site.name())
        });
        for target in &options.exclude {
            let before = own.len() + sites.len();
            own.retain(|it| !fits(target, Some(&module), &it.name));
            sites.retain(|it| !fits(target, it.module(), it.name()));
            if own.len() + sites.len() == before {
                notes.push(format!(
                    "--exclude `{target}` matches none of the driver's functions"
                ));
            }
        }
        let as_function = |it: &FileFunction| awaited_function(&module, &it.name, true);
        let included = sites.iter().filter_map(|site| match site {
            Site::Function(function) => Some(function.clone()),
            Site::Tracepoint(_) => None,
        });
        let functions = own.iter().map(as_function).chain(included).collect();
        notes.extend(self.keep_followable(&module, &mut own)?);
        sites.extend(own.iter().map(as_function).map(Site::Function));
        Ok(Driver {
            name: path.display().to_string(),
            module: Some(module),
            source: "the symbols in that file".into(),
            is_guessed: false,
            functions,
            sites,
            notes: notes.iter().map(|it| crate::printable(it).into()).collect(),
        })
    }

    /// Names the functions that a module has gained since `earlier` was found, by another `Kernel`.
    pub fn rebuild_warning(&self, earlier: &Driver, options: &DriverOptions) -> Option<String> {
        let module = earlier.module.as_ref()?;
        // The installed file need not be the build that ran.
        if !is_module_file(&earlier.name) && !self.is_loaded(module).ok()? {
            return None;
        }
        let mut gained = self.driver_or_await(&earlier.name, options).ok()?.functions;
        gained.retain(|it| earlier.functions.iter().all(|known| known.name != it.name));
        (!gained.is_empty()).then(|| {
            format!(
                "module {} has {} that it lacked at the start, whose calls were not counted: {}\n  \
                 start again to hook what is new",
                crate::printable(module),
                functions_counted(gained.len()),
                some_of(&gained)
            )
        })
    }

    /// Drops what a hook cannot wait for, and returns notes on that.
    fn keep_followable(
        &self,
        module: &str,
        own: &mut Vec<FileFunction>,
    ) -> Result<Vec<String>, Error> {
        let (symbols, is_loaded) = (self.symbols()?, self.is_loaded(module)?);
        let mut all: Vec<String> = own.iter().map(|it| it.name.clone()).collect();
        all.sort_unstable();
        let shared: Vec<_> = all.windows(2).filter(|it| it[0] == it[1]).collect();
        let mut notes = Vec::new();
        let mut skip = |why: &str, applies: &dyn Fn(&FileFunction) -> bool| {
            let skipped = own.extract_if(.., |it| applies(it));
            let skipped: Vec<_> = skipped.map(|it| it.name).collect();
            if !skipped.is_empty() {
                notes.push(format!("not hooking {}: {why}", some_of(&skipped)));
            }
        };
        skip(
            &format!("the kernel allows no hook in a function marked `__exit`; {EXIT_ADVICE}"),
            &|it| it.is_exit && !it.is_traceable,
        );
        skip("marked `notrace`, or written in assembly", &|it| {
            !it.is_traceable
        });
        skip("unsafe to hook", &|it| {
            machinery::hazard(&it.name).is_some()
        });
        skip(
            "functions that share a name cannot be followed by it",
            &|it| shared.iter().any(|pair| pair[0] == it.name),
        );
        skip(
            &format!(
                "module {module} is loaded, and `__init` or new code is not in it; \
                 unload it and start again"
            ),
            &|it| is_loaded && !symbols.named(&it.name).any(|it| it.module == Some(module)),
        );
        Ok(notes)
    }

    /// The module that the target names, if it is neither loaded nor built in.
    fn absent_module<'a>(&self, target: &'a FunctionTarget) -> Result<Option<&'a str>, Error> {
        let is_loaded = (self.symbols()?.iter()).any(|it| target.fits_module(it.module));
        let is_built_in = |module: &str| {
            let built_in = installed::built_in(&self.modules_folder());
            built_in.iter().any(|it| it == module)
        };
        Ok((target.module.as_deref()).filter(|module| !is_loaded && !is_built_in(module)))
    }

    fn is_loaded(&self, module: &str) -> Result<bool, Error> {
        Ok(self.symbols()?.iter().any(|it| it.module == Some(module)))
    }
}

fn hint_if_not_found<T>(result: Result<T, Error>, hint: &str) -> Result<T, Error> {
    result.map_err(|error| match error.kind() {
        ErrorKind::NotFound => error.hint(hint),
        _ => error,
    })
}

fn fits(target: &Target, module: Option<&str>, name: &str) -> bool {
    let Target::Function(target) = target else {
        return false;
    };
    target.fits_module(module) && target.fits_name(name)
}

fn awaited_function(module: &str, name: &str, by_glob: bool) -> Function {
    Function {
        name: name.to_owned(),
        module: Some(module.to_owned()),
        address: 0,
        namesake: None,
        offset: 0,
        unique_name: false,
        by_glob,
    }
}
