//! BPF programs in recordings. Those of a running kernel are tested in guests.

#[path = "../common/mod.rs"]
mod common;
mod damage;
mod recorded;
mod reuse;

use common::{shared, skip};

const X86: &str = "perf.data.branch_stack_spec";
const ARM64: &str = "sleep.compressed.data";
