//! Branch stacks from real hardware, without their code.

use serde_json::json;

use crate::common::shared;
use crate::{Folder, total};

#[test]
fn real_branch_stacks_give_their_counts_and_name_their_missing_code() {
    let Some(data) = shared(".") else { return };
    let folder = Folder::new();
    std::os::unix::fs::symlink(data, folder.path("data")).unwrap();
    for (name, samples, entries, empty) in [
        ("callgraph_and_branch-3.8", 1856, 29_696, None),
        ("branch-4.14", 13, 416, Some(29)),
        ("branch_stack_spec", 8, 128, None),
    ] {
        let (_, closing) = folder.run(&format!("branches calls data/perf.data.{name} --summary s"));
        let trace = &folder.json("s")["trace"];
        let counts = &trace["counts"];
        assert_eq!(
            json!([counts["samples"], counts["branch_entries"]]),
            json!([samples, entries])
        );
        assert!(empty.is_none_or(|it| counts["empty_entries"] == it));
        let first = &trace["missing_code"][0];
        let [path, id] = ["path", "build_id"].map(|it| first[it].as_str().unwrap());
        assert!(
            closing.contains(&format!("{path} (build id {id})")),
            "{closing}"
        );

        let stacks = folder.folded(&format!("view data/perf.data.{name}"));
        assert_eq!(total(&stacks), samples);
    }
}
