//! The man pages and completions hold what `--help` does.

mod common;

use std::fs;
use std::process::Command;

use common::{kflame, printed};

#[test]
fn each_flag_in_the_help_is_in_its_man_page() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().join("man1");
    printed(kflame("generate man").arg(&folder));
    for command in ["callers", "cost", "bpf dump", "branches record"] {
        let page = folder.join(format!("kflame-{}.1", command.replace(' ', "-")));
        let page = fs::read_to_string(page).unwrap().replace(r"\-", "-");
        let help = printed(kflame(command).arg("--help"));
        let words = help.split(|c: char| !c.is_alphanumeric() && c != '-');
        let flags: Vec<_> = words.filter(|word| word.starts_with("--")).collect();
        assert!(flags.len() > 2, "{help}");
        for flag in flags {
            assert!(page.contains(flag), "{command} {flag}");
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = printed(&mut kflame("generate completions bash"));
    for (line, expected) in [
        ("kflame cal", "callers"),
        ("kflame bpf du", "dump"),
        ("kflame callers --dep", "--depth"),
        ("kflame callers --backend fe", "fentry"),
    ] {
        let press_tab = format!(
            r#"eval "$(cat)"; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _kflame kflame "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &script).unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &press_tab]).stdin(file.reopen().unwrap());
        let offered = String::from_utf8(bash.output().unwrap().stdout).unwrap();
        assert_eq!(offered.trim(), expected, "{line}");
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let output = kflame("generate man /dev/null/man1").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("`/dev/null/man1`: not a directory"));
}
