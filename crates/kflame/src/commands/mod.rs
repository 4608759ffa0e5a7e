//! One module for each command.

pub mod bpf;
pub mod branches;
pub mod callers;
pub mod cost;
pub mod diff;
pub mod doctor;
pub mod driver;
pub mod events;
pub mod generate;
pub mod list;
pub mod sample;
pub mod syscalls;
pub mod view;

use kflame_capture::HookOptions;
use kflame_kernel::{Kernel, Site, Target};

fn traceable_kernel() -> anyhow::Result<Kernel> {
    let kernel = Kernel::open()?;
    kernel.preflight()?;
    Ok(kernel)
}

/// Checks that the kernel can be traced, and finds what the targets stand for.
fn find_sites(targets: &[Target], hooks: &HookOptions) -> anyhow::Result<(Kernel, Vec<Site>)> {
    let mut kernel = traceable_kernel()?;
    if targets.iter().any(|it| matches!(it, Target::Function(_))) {
        kernel = kernel.with_kallsyms_from(kflame_capture::open_kallsyms);
    }
    let resolution = match hooks.follow_reload {
        true => kernel.resolve_or_await(targets)?,
        false => kernel.resolve(targets)?,
    };
    for note in &resolution.notes {
        crate::console::note(note);
    }
    Ok((kernel, resolution.sites))
}

/// A profile's title, such as `Callers of a, b, c and 2 more where len > 0`.
fn title(start: &str, names: &[impl ToString], hooks: &HookOptions) -> String {
    const NAMED: usize = 3;
    let named: Vec<_> = names.iter().take(NAMED).map(ToString::to_string).collect();
    let mut title = format!("{start} {}", named.join(", "));
    if names.len() > NAMED {
        title += &format!(" and {} more", names.len() - NAMED);
    }
    if let Some(filter) = &hooks.filter {
        title += &format!(" where {}", filter.text_without_addresses());
    }
    title
}
