//! Has Perfetto's trace processor read a timeline. Tests of several crates include this file.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A slice as Perfetto shows it: its thread's id, its depth, its name, and its start and length
/// in nanoseconds.
pub type Seen = (u32, u32, String, u64, u64);

const QUERY: &str = "select json_array(
    (select json_group_array(json_array(tid, depth, name, ts, dur)) from (
        select tid, depth, slice.name, ts, dur from slice
        left join thread_track on thread_track.id = track_id left join thread using (utid)
        order by tid, ts, depth)),
    (select json_group_array(name || ' ' || value) from stats
        where value != 0 and severity != 'info'))";

/// In the order of threads and time. It panics if Perfetto counts any error or loss, and gives
/// `None` if Perfetto is not at hand.
#[track_caller]
pub fn slices(timeline: &[u8]) -> Option<Vec<Seen>> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let usual = || checkout.join("target/guest/perfetto/ui");
    let folder = env::var_os("KFLAME_PERFETTO").map_or_else(usual, PathBuf::from);
    if !folder.exists() {
        let why = "Perfetto is absent; `cargo xtask test --only unit` gets it";
        assert!(env::var_os("CI").is_none(), "{why}");
        eprintln!("skipped: {why}");
        return None;
    }
    let mut node = Command::new("node");
    node.arg(checkout.join("crates/views/browser/perfetto.js"));
    node.arg(folder).args(["/dev/stdin", QUERY]);
    node.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = node.stdin(Stdio::piped()).spawn().unwrap();
    let written = child.stdin.take().unwrap().write_all(timeline);
    let output = child.wait_with_output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && written.is_ok(), "{log}");
    let (slices, errors): (_, Vec<String>) = serde_json::from_slice(&output.stdout).unwrap();
    assert!(errors.is_empty(), "Perfetto counts {errors:?}");
    Some(slices)
}
