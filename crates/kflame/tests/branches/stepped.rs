//! A real execution, recorded by single steps.

use std::fs;

use crate::Folder;

pub fn recorded() -> Folder {
    let folder = Folder::new();
    folder.run("branches record --source step -o trace -- ./chain");
    folder
}

#[test]
fn calls_are_listed_and_selected() {
    let folder = recorded();
    let all = "0?_start 1:outer 2:leaf 2:tail 3:leaf 1:leaf";
    assert_eq!(folder.calls("trace"), all);
    assert!((folder.calls("trace --thunks")).ends_with("1:__x86_indirect_thunk_rax 2:leaf"));
    assert_eq!(folder.calls("trace --under tail"), "2:tail 3:leaf");
    assert_eq!(folder.calls("trace --under chain:t*l"), "2:tail 3:leaf");
    let tid = &folder.objects("branches calls trace")[0]["tid"];
    assert_eq!(folder.calls(&format!("trace --tid 1,{tid} --time 0,")), all);
    for selection in ["--tid 1", "--time ,0.1", "--cpu 0", "--under lea"] {
        let (out, error) = folder.run(&format!("branches calls trace {selection}"));
        assert!(
            out.is_empty() && error.contains("fits the selection"),
            "{selection}"
        );
    }

    let (text, closing) = folder.run("branches calls trace");
    assert!(
        text.starts_with("== chain (pid") && text.contains("      tail [chain]  (tail call)\n")
    );
    assert!(
        closing.contains("19 instructions and 5 calls in 1 thread, 0 gaps"),
        "{closing}"
    );
    let piped = folder.feed("branches calls", &fs::read(folder.path("trace")).unwrap());
    assert_eq!(piped.stdout, text.as_bytes());
    fs::create_dir(folder.path("folder")).unwrap();
    fs::rename(folder.path("trace"), folder.path("folder/data")).unwrap();
    assert_eq!(folder.calls("folder"), all);
}

#[test]
fn instructions_are_listed_with_their_targets() {
    let folder = recorded();
    let lines = folder.objects("branches insns trace --thunks");
    let mnemonics = lines
        .iter()
        .map(|it| it["text"].as_str().unwrap().split(' ').next().unwrap());
    assert_eq!(
        Vec::from_iter(mnemonics).join(" "),
        "call call nop ret jmp call nop ret ret lea call call mov ret nop ret mov xor syscall"
    );
    assert_eq!(
        lines[0]["text"],
        format!("call {} <outer>", lines[1]["ip"].as_str().unwrap())
    );
    assert_eq!(
        (&lines[3]["symbol"], &lines[3]["offset"]),
        (&"leaf".into(), &1.into())
    );
    assert_eq!(lines[3]["object"], "chain");
    assert_eq!(folder.objects("branches insns trace").len(), 16);
    assert_eq!(folder.objects("branches insns trace --under tail").len(), 4);
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let folder = recorded();
    let (_, writer) = std::io::pipe().unwrap();
    let output = folder
        .command("branches insns trace")
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn the_graph_and_the_timeline_hold_every_instruction() {
    let folder = recorded();
    let stacks = [
        "",
        ";leaf",
        ";outer",
        ";outer;leaf",
        ";outer;tail",
        ";outer;tail;leaf",
    ];
    let lines = stacks.iter().zip([9, 2, 2, 2, 2, 2]);
    let lines = Vec::from_iter(lines.map(|(stack, count)| format!("chain;_start{stack} {count}")));
    assert_eq!(
        folder.folded("view trace --timeline t.json --summary s.json"),
        lines
    );
    assert_eq!(folder.json("s.json")["trace"]["instructions"], 19);
    assert_eq!(folder.json("s.json")["every"], 1);
    if let Some(seen) = folder.in_perfetto("t.json") {
        assert_eq!(seen, "0:_start 1:outer 2:leaf 2:tail 3:leaf 1:leaf");
    }
    assert_eq!(
        folder.folded("view trace --metric calls")[0],
        "chain;_start;leaf 1"
    );
    assert!(
        folder
            .run("diff trace trace")
            .1
            .contains("no function has changed")
    );
    assert!(
        !folder
            .feed("view trace --metric time", b"")
            .status
            .success()
    );

    let mut slices = folder.slices("t.json");
    slices.sort_unstable();
    assert_eq!(slices, [(0, 19), (1, 8), (2, 2), (5, 4), (6, 2), (14, 2)]);
}

#[test]
fn no_output_replaces_a_recording() {
    let folder = recorded();
    let before = fs::read(folder.path("trace")).unwrap();
    for arguments in [
        "branches calls trace --summary trace",
        "view trace --timeline trace",
        "view trace -o trace --format folded",
    ] {
        let error = String::from_utf8(folder.feed(arguments, b"").stderr).unwrap();
        assert!(error.contains("would be lost"), "{arguments}: {error}");
    }
    assert_eq!(fs::read(folder.path("trace")).unwrap(), before);
}

#[test]
fn a_program_without_a_build_id_is_not_trusted_once_it_has_changed() {
    let folder = Folder::new();
    let mut strip = std::process::Command::new("objcopy");
    strip.args(["-R", ".note.gnu.build-id"]);
    assert!(strip.arg(folder.path("chain")).status().unwrap().success());
    folder.run("branches record --source step -o trace -- ./chain");
    assert_ne!(
        folder.run("branches insns trace").0.matches("call").count(),
        0
    );

    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(9);
    let program = fs::File::open(folder.path("chain")).unwrap();
    program.set_modified(later).unwrap();
    let (listing, warnings) = folder.run("branches insns trace");
    assert!(!listing.contains("call"), "{listing}");
    assert!(warnings.contains("chain (no build id)"), "{warnings}");
}
