//! BPF programs in recordings. Those of a running kernel are tested in guests.

mod damage;
mod recorded;
mod reuse;

use std::env;
use std::path::{Path, PathBuf};

const X86: &str = "perf.data.branch_stack_spec";
const ARM64: &str = "sleep.compressed.data";

fn skip(why: &str) {
    assert_ne!(env::var("CI").as_deref(), Ok("true"), "{why}");
    eprintln!("skipped: {why}");
}

fn shared(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/perf");
    let path = Some(folder.join(name)).filter(|it| it.exists());
    if path.is_none() {
        skip(&format!("{name} is absent"));
    }
    path
}
