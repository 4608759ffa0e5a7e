//! Inlined functions and source lines for kernel frames, from the DWARF of the kernel and its
//! modules.
//!
//! [`DebugFiles`] finds the files of one kernel, and an [`Expander`] derives the profile to show
//! from one whose frames have offsets. [`add_lines`] does that later, for a saved profile. A file is
//! used only if its build id is the right one.

mod debug_elf;
mod debug_files;
mod derived;
mod expander;
mod functions;
mod line_table;
mod lines;
mod places;
mod relocation;
mod saved;
mod sites;
mod source_paths;

pub use debug_elf::{DebugElf, Sections};
pub use debug_files::{DebugFiles, Origin};
pub use expander::{Expander, Innermost};
pub use lines::{LineCode, LineStart};
pub use places::{has_any_vmlinux, vmlinux_places};
pub use saved::add_lines;
