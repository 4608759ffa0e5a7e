//! One module for each command.

pub mod callers;
pub mod doctor;
pub mod events;
pub mod list;
pub mod syscalls;

use kflame_kernel::{Kernel, Site, Target};

/// Checks that the kernel can be traced, and finds what the targets stand for.
fn find_sites(targets: &[Target]) -> anyhow::Result<(Kernel, Vec<Site>)> {
    let kernel = Kernel::open()?;
    kernel.preflight()?;
    let resolution = kernel.resolve(targets)?;
    for note in &resolution.notes {
        crate::console::note(note);
    }
    Ok((kernel, resolution.sites))
}
