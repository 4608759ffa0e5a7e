//! Finds the functions that make up a driver.

mod built_in;
mod debug_file;
mod device;
mod messages;
mod naming;
mod ranges;
mod sources;
mod span;

use std::{collections::BTreeSet, path::PathBuf};

use rustc_hash::FxHashSet;

use crate::{
    Error, ErrorKind, Function, FunctionTarget, Kernel, Site, Symbols, Target,
    resolve::{functions, functions_counted, matching, missing, some_of},
};

/// How to look for a driver's functions, and how to adjust what is found.
#[derive(Clone, Debug, Default)]
pub struct DriverOptions {
    /// The running kernel's ELF file with DWARF. Without it, the usual places are searched.
    pub vmlinux: Option<PathBuf>,
    pub include: Vec<Target>,
    /// Applied after `include`.
    pub exclude: Vec<Target>,
}

#[derive(Clone, Debug)]
pub struct Driver {
    /// The name that was asked for.
    pub name: String,
    /// The loaded module that it is, if it is exactly one.
    pub module: Option<String>,
    /// Where the functions were learnt from, as words that can follow "from".
    pub source: String,
    /// Some were inferred from where they lie, so the set may lack functions or hold foreign ones.
    pub is_guessed: bool,
    /// Each function once, in address order.
    pub functions: Vec<Function>,
    /// The functions that can be hooked. Empty on a kernel that allows no function hooks.
    pub sites: Vec<Site>,
    pub notes: Vec<String>,
}

/// What one kind of evidence gave.
struct Found {
    /// Positions in [`Symbols`], which may include labels and code that has been freed.
    positions: Vec<usize>,
    source: String,
    is_guessed: bool,
}

impl Kernel {
    /// Finds the functions of a module (loaded or built in), a driver in sysfs, a device's driver,
    /// or, with DWARF, a path in the kernel's source.
    pub fn driver(&self, name: &str, options: &DriverOptions) -> Result<Driver, Error> {
        let symbols = self.symbols()?;
        let catalogue = naming::Catalogue::read(self, symbols);
        let mut notes = Vec::new();
        let parts = catalogue.parts(self, name, &mut notes)?;

        let mut positions = BTreeSet::new();
        let (mut sources, mut is_guessed) = (Vec::new(), false);
        for part in &parts {
            let found = match part {
                naming::Part::Loaded(module) => in_module(symbols, module),
                naming::Part::BuiltIn(module) => {
                    built_in::find(self, &catalogue, module, options, &mut notes)?
                }
                naming::Part::Source(path) => built_in::find_path(self, path, options, &mut notes)?,
            };
            is_guessed |= found.is_guessed;
            let before = positions.len();
            positions.extend(found.positions);
            if positions.len() > before {
                sources.push(found.source);
            }
        }
        let mut functions: Vec<Function> = positions
            .into_iter()
            .filter(|&position| matching::why_no_entry(symbols, position).is_none())
            .map(|position| matching::describe(symbols, position, true))
            .collect();
        adjust(self, &mut functions, options, &mut notes)?;
        if functions.is_empty() {
            return Err(no_functions(name, options).hints(notes));
        }
        if !options.include.is_empty() {
            sources.push("--include".into());
        }
        let module = match &parts[..] {
            [naming::Part::Loaded(module)] => Some(module.clone()),
            _ => None,
        };
        notes.extend(self.foundations_note(name, &parts, &functions));
        if module.is_some() && options.vmlinux.is_some() {
            notes.push(format!("--vmlinux is not needed: `{name}` is a module"));
        }
        Ok(Driver {
            name: name.to_owned(),
            module,
            source: sources.join(", and "),
            is_guessed,
            sites: hookable(self, name, &functions, &mut notes),
            functions,
            notes: notes.iter().map(|it| crate::printable(it).into()).collect(),
        })
    }
}

impl Kernel {
    /// Names the modules that the driver's own use, unless some of their functions are included.
    fn foundations_note(
        &self,
        name: &str,
        parts: &[naming::Part],
        chosen: &[Function],
    ) -> Option<String> {
        let is_own = |module: &str| {
            (parts.iter()).any(|it| matches!(it, naming::Part::Loaded(own) if own == module))
        };
        // A line has a module's name, and in its fourth column those that use it.
        let list = std::fs::read_to_string(self.root().join("proc/modules")).ok()?;
        let used = list.lines().filter_map(|line| {
            let mut columns = line.split(' ');
            let (module, users) = (columns.next()?, columns.nth(2)?);
            users.split(',').any(is_own).then_some(module)
        });
        let is_left_out =
            |module: &&str| chosen.iter().all(|it| it.module.as_deref() != Some(module));
        let left_out: Vec<&str> = used.filter(is_left_out).collect();
        (!left_out.is_empty()).then(|| {
            format!(
                "`{name}` rests on {}, whose functions are left out; --include '{}:*' adds them",
                left_out.join(", "),
                left_out.join(":*,")
            )
        })
    }
}

fn in_module(symbols: &Symbols, module: &str) -> Found {
    let belongs = |&position: &usize| symbols.at(position).module == Some(module);
    Found {
        positions: (0..symbols.len()).filter(belongs).collect(),
        source: format!("the symbols of module {module}"),
        is_guessed: false,
    }
}

/// Applies `--include` and `--exclude`, and leaves one name for each address.
fn adjust(
    kernel: &Kernel,
    chosen: &mut Vec<Function>,
    options: &DriverOptions,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let symbols = kernel.symbols()?;
    for target in &options.include {
        let target = function_target("--include", target)?;
        let found = matching::functions(symbols, target);
        if found.is_empty() {
            return Err(missing::function(kernel, symbols, target, "cannot include"));
        }
        let by_glob = true;
        chosen.extend(found.into_iter().map(|it| Function { by_glob, ..it }));
    }
    // Aliases share an address. Where addresses are hidden, the name has to do.
    let identity = |it: &Function| (it.address, (it.address == 0).then(|| it.to_string()));
    let mut left_out = FxHashSet::default();
    for target in &options.exclude {
        let found = matching::functions(symbols, function_target("--exclude", target)?);
        let found: FxHashSet<_> = found.iter().map(identity).collect();
        if !chosen.iter().any(|it| found.contains(&identity(it))) {
            notes.push(format!(
                "--exclude `{target}` matches none of the driver's functions"
            ));
        }
        left_out.extend(found);
    }
    chosen.sort_by_key(|it| (it.address, it.name == "cleanup_module"));
    chosen.retain(|it| left_out.insert(identity(it)));
    Ok(())
}

fn function_target<'a>(flag: &str, target: &'a Target) -> Result<&'a FunctionTarget, Error> {
    match target {
        Target::Function(target) if target.offset.is_none() => Ok(target),
        Target::Function(_) | Target::Line(_) => {
            let summary = format!("{flag} takes whole functions, and `{target}` lies within one");
            Err(Error::new(ErrorKind::Syntax, summary).hint("give the function's name alone"))
        }
        Target::Tracepoint(_) => {
            let summary = format!("{flag} takes functions, and `{target}` is a tracepoint");
            Err(Error::new(ErrorKind::Syntax, summary).hint("`kflame callers` counts tracepoints"))
        }
    }
}

fn hookable(kernel: &Kernel, name: &str, all: &[Function], notes: &mut Vec<String>) -> Vec<Site> {
    if let Some(problem) = functions::hook_problem(kernel, true) {
        notes.push(format!("none of them can be hooked: {}", problem.cause));
        return Vec::new();
    }
    let (mut kept, untraceable): (Vec<_>, Vec<_>) =
        (all.iter().cloned()).partition(|it| kernel.is_traceable(it) != Some(false));
    if !untraceable.is_empty() {
        let (count, list) = (functions_counted(untraceable.len()), some_of(&untraceable));
        notes.push(format!("ftrace cannot hook {count} of `{name}`: {list}"));
    }
    let label = FunctionTarget {
        name: name.to_owned(),
        ..FunctionTarget::default()
    };
    notes.extend(functions::keep_hookable(kernel, &label, &mut kept));
    notes.extend(functions::drop_hidden_namesakes(kernel, &label, &mut kept));
    let silenced = kernel.environment().ftrace_problem();
    notes.extend(silenced.map(|problem| problem.in_one_line()));
    kept.into_iter().map(Site::Function).collect()
}

fn no_functions(name: &str, options: &DriverOptions) -> Error {
    let error = Error::new(
        ErrorKind::NotFound,
        format!("found no functions of `{name}`"),
    );
    error.hint(if options.exclude.is_empty() {
        "name them with `--include 'prefix_*'`, or give a source folder and `--vmlinux FILE`"
    } else {
        "--exclude may have left none"
    })
}
