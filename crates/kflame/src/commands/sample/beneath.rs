//! The functions of `--under` and `--driver`. Nothing is hooked, so any function will do.

use anyhow::bail;
use kflame_capture::FunctionSet;
use kflame_kernel::{
    Driver, FunctionTarget, Kernel, Symbol, Symbols, Target, closest, glob_matches,
};
use kflame_profile::text::counted;

use crate::{console, exit};

pub fn functions(kernel: &Kernel, targets: &[Target]) -> anyhow::Result<FunctionSet> {
    let symbols = kernel.symbols()?;
    let mut set = FunctionSet::default();
    for target in targets {
        let Target::Function(wanted) = target else {
            return Err(exit::Kind::Usage.error(format!(
                "cannot keep samples beneath `{target}`: a tracepoint has no frame\n  name a function"
            )));
        };
        let mut found: Vec<_> = symbols.iter().filter(|it| fits(wanted, it)).collect();
        if let Some(number) = wanted.namesake {
            let namesakes = found.into_iter().filter(|it| it.name == wanted.name);
            found = Vec::from_iter(namesakes.zip(1..).find(|it| it.1 == number).map(|it| it.0));
        }
        if found.is_empty() {
            let close = closest(&wanted.name, symbols.iter().map(|it| it.name), 3);
            let hint = match close.is_empty() {
                true => String::new(),
                false => format!("\n  closest: {}", close.join(", ")),
            };
            bail!(
                "cannot keep samples beneath `{target}`: this kernel has no such function{hint}\n  \
                 it may be inlined, or in a module that is not loaded"
            );
        }
        found.into_iter().for_each(|it| add(&mut set, symbols, it));
    }
    Ok(set)
}

pub fn driver(kernel: &Kernel, driver: &Driver) -> anyhow::Result<FunctionSet> {
    let symbols = kernel.symbols()?;
    let count = counted(driver.functions.len() as u64, "function");
    console::note(&format!(
        "driver {} has {count}, by {}",
        driver.name, driver.source
    ));
    let mut set = FunctionSet::default();
    for function in &driver.functions {
        let symbol = Symbol {
            name: &function.name,
            module: function.module.as_deref(),
            address: function.address,
        };
        add(&mut set, symbols, symbol);
        // Its unlikely paths are no function, and take its place on the stack.
        let cold = format!("{}.cold", function.name);
        let parts = symbols.named(&cold).filter(|it| it.module == symbol.module);
        parts.for_each(|it| set.insert(it));
    }
    Ok(set)
}

fn fits(wanted: &FunctionTarget, symbol: &Symbol) -> bool {
    let in_module = |pattern| glob_matches(pattern, symbol.module.unwrap_or("vmlinux"));
    wanted.fits_name(symbol.name) && wanted.module.as_deref().is_none_or(in_module)
}

/// A frame may bear any of the function's aliases.
fn add(set: &mut FunctionSet, symbols: &Symbols, symbol: Symbol) {
    set.insert(symbol);
    symbols
        .aliases(symbol.address)
        .for_each(|it| set.insert(it));
}
