//! Finds what a command's targets stand for.

use std::path::Path;

use anyhow::{anyhow, bail};
use kflame_analysis::probe_place;
use kflame_capture::HookOptions;
use kflame_kernel::{FunctionTarget, Kernel, LineTarget, Site, Target};
use kflame_objects::inlines::DebugFiles;

use crate::{console, inlines};

/// Checks that the kernel can be traced, and finds the functions and tracepoints.
pub fn find_sites(targets: &[Target], hooks: &HookOptions) -> anyhow::Result<(Kernel, Vec<Site>)> {
    let kernel = kernel_for(targets)?;
    let sites = resolve(&kernel, targets, hooks)?;
    Ok((kernel, sites))
}

/// The same, for a command that can also hook instructions and lines.
pub fn find_places(
    targets: &[Target],
    hooks: &HookOptions,
    vmlinux: Option<&Path>,
) -> anyhow::Result<(Kernel, Vec<Site>)> {
    let kernel = kernel_for(targets)?;
    let sites = places(&kernel, targets, hooks, vmlinux)?;
    Ok((kernel, sites))
}

pub fn kernel_for(targets: &[Target]) -> anyhow::Result<Kernel> {
    let kernel = super::traceable_kernel()?;
    Ok(
        match targets.iter().all(|it| matches!(it, Target::Tracepoint(_))) {
            true => kernel,
            false => kernel.with_kallsyms_from(kflame_capture::open_kallsyms),
        },
    )
}

pub fn places(
    kernel: &Kernel,
    targets: &[Target],
    hooks: &HookOptions,
    vmlinux: Option<&Path>,
) -> anyhow::Result<Vec<Site>> {
    let (lines, others): (Vec<_>, Vec<_>) = targets
        .iter()
        .cloned()
        .partition(|it| matches!(it, Target::Line(_)));
    let mut sites = checked(kernel, resolve(kernel, &others, hooks)?, false)?;
    if lines.is_empty() {
        return Ok(sites);
    }
    let mut files = inlines::of_running(kernel, vmlinux)?;
    for line in &lines {
        let Target::Line(line) = line else { continue };
        let found = resolve(kernel, &code_of(kernel, &mut files, line)?, hooks)?;
        let mut found = checked(kernel, found, true)?;
        let names: Vec<_> = found.iter().map(Site::to_string).collect();
        console::note(&format!("`{line}` is at {}", names.join(", ")));
        found.retain(|it| !sites.contains(it));
        sites.extend(found);
    }
    Ok(sites)
}

pub fn resolve(
    kernel: &Kernel,
    targets: &[Target],
    hooks: &HookOptions,
) -> anyhow::Result<Vec<Site>> {
    let resolution = match hooks.follow_reload {
        true => kernel.resolve_or_await(targets)?,
        false => kernel.resolve(targets)?,
    };
    resolution.notes.iter().for_each(|it| console::note(it));
    Ok(resolution.sites)
}

fn checked(kernel: &Kernel, mut sites: Vec<Site>, may_move: bool) -> anyhow::Result<Vec<Site>> {
    for site in sites.iter_mut().filter(|it| it.is_inside()) {
        if let Site::Function(function) = site {
            let place = probe_place(kernel, function, may_move);
            function.offset =
                place.map_err(|cause| anyhow!("cannot hook `{function}`: {cause}"))?;
        }
    }
    Ok(sites)
}

/// In the kernel, and in each loaded module that has a debug file.
fn code_of(
    kernel: &Kernel,
    files: &mut DebugFiles,
    line: &LineTarget,
) -> anyhow::Result<Vec<Target>> {
    let symbols = kernel.symbols()?.iter().filter(|it| !it.is_generated());
    let modules = std::collections::BTreeSet::from_iter(symbols.map(|it| it.module));
    let (mut targets, mut nearest) = (Vec::new(), None);
    for module in modules {
        let Some(code) = files.code_of(&module.map(Into::into), line.file.as_ref(), line.line)
        else {
            continue;
        };
        nearest = nearest.or(code.nearest);
        targets.extend(code.starts.into_iter().map(|it| {
            Target::Function(FunctionTarget {
                module: Some(module.unwrap_or("vmlinux").into()),
                name: it.function,
                namesake: it.namesake,
                offset: Some(it.offset),
            })
        }));
    }
    match nearest {
        _ if !targets.is_empty() => Ok(targets),
        Some(nearest) => bail!(
            "cannot hook `{line}`: no instruction starts on that line\n  the nearest line with code is {nearest}"
        ),
        None => bail!(
            "cannot hook `{line}`: no debug file of the kernel or a loaded module has that source file\n  \
             give --vmlinux, or for a module run kflame in the folder where it was built"
        ),
    }
}
