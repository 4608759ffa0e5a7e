//! One module for each command.

pub mod bpf;
pub mod branches;
pub mod callers;
pub mod cost;
pub mod diff;
pub mod doctor;
pub mod driver;
pub mod errors;
pub mod events;
pub mod generate;
pub mod leaks;
pub mod list;
pub mod locks;
pub mod sample;
mod sites;
pub mod span;
mod spans;
pub mod syscalls;
pub mod view;

use kflame_capture::HookOptions;
use kflame_kernel::Kernel;

use sites::{find_places, find_sites};

/// The help for `-o` in a command that prints a table.
const ALSO_WRITE: &str =
    "Also write a .svg, .html, .pb.gz (pprof) or .folded file, or `-` for folded text; repeatable";

fn traceable_kernel() -> anyhow::Result<Kernel> {
    let kernel = Kernel::open()?;
    kernel.preflight()?;
    Ok(kernel)
}

/// A profile's title, such as `Callers of a, b, c and 2 more where len > 0`.
fn title(start: &str, names: &[impl ToString], hooks: &HookOptions) -> String {
    const NAMED: usize = 3;
    let named: Vec<_> = names.iter().take(NAMED).map(ToString::to_string).collect();
    let mut title = format!("{start} {}", named.join(", "));
    title.truncate(title.trim_end().len());
    if names.len() > NAMED {
        title += &format!(" and {} more", names.len() - NAMED);
    }
    if let Some(filter) = &hooks.filter {
        title += &format!(" where {}", filter.text_without_addresses());
    }
    title
}
