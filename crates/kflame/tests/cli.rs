//! Mistakes that are refused before anything is attached. The target is a function that no kernel
//! has, so that these tests could not attach even if a check were lost.

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use common::{Folder, kflame};

const CALLERS: &str = "callers no_kernel_has_this_function";

fn assert_refused(folder: &Path, args: &str, code: i32, message: &str) {
    assert_refused_by(kflame(CALLERS).current_dir(folder), args, code, message);
}

fn assert_refused_by(command: &mut Command, args: &str, code: i32, message: &str) {
    let output = command.args(args.split(' ')).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{args}: {stderr}");
    assert!(
        stderr.starts_with("error: ") && stderr.contains(message),
        "{args}: {stderr}"
    );
    assert!(
        !stderr.contains("os error") && output.stdout.is_empty(),
        "{args}: {stderr}"
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = tempfile::tempdir().unwrap();
    for (args, message) in [
        ("-n 0", "1..=127"),
        ("-n 128", "1..=127"),
        ("-d soon", "500ms"),
        ("--interval 0", "more than zero"),
        ("--every 0", "--every"),
        ("--audit 0", "--audit"),
        ("--ring-size 1T", "64K"),
        ("--backend uprobe", "kprobe-multi"),
        ("--only-command", "COMMAND"),
        ("-p 1 --cgroup /", "cannot be used with"),
        ("--metric cycles", "it has: hits"),
        ("-o out.png", "--format"),
        ("-o a.svg --summary ./a.svg", "twice"),
    ] {
        assert_refused(folder.path(), args, 2, message);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_flag_that_needs_another_is_wrong_usage() {
    for (args, advice) in [
        ("list --include vfs_read", "add --driver"),
        ("list --vmlinux vmlinux", "add --driver"),
        ("events no_kernel_has_this_function -n 3", "--stack"),
        ("events no_kernel_has_this_function --offsets", "--stack"),
        ("cost no_kernel_has_this_function --round 2s", "--drill"),
        ("cost no_such_function --round 2s --histogram", "--round"),
        ("cost no_such_function -F 99 --histogram", "--frequency"),
        (
            "bpf dump no_such_program --sample 1 --kallsyms k",
            "--kallsyms",
        ),
    ] {
        let output = kflame(args).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{args}: {stderr}");
        assert!(stderr.contains(advice), "{args}: {stderr}");
    }
}

#[test]
fn an_unwritable_output_is_refused_and_the_others_are_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("old.svg"), "precious").unwrap();
    fs::create_dir(folder.join("folder.svg")).unwrap();
    symlink("loop.svg", folder.join("loop.svg")).unwrap();
    for (args, message) in [
        (
            "-o missing/a.svg",
            "`missing/a.svg`: its folder does not exist",
        ),
        ("--summary missing/a.json", "its folder does not exist"),
        ("-o folder.svg", "it is a directory"),
        ("-o new.svg/", "it names a directory"),
        ("-o old.svg/a.svg", "not a directory"),
        ("-o loop.svg", "symbolic links"),
        ("-o /proc/a.svg", "no file can be made"),
    ] {
        assert_refused(
            folder,
            &format!("-o old.svg -o a.folded {args}"),
            1,
            message,
        );
    }
    assert_eq!(
        fs::read_to_string(folder.join("old.svg")).unwrap(),
        "precious"
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
}

#[test]
fn a_folder_without_write_permission_is_refused() {
    let folder = Folder::with(&[]);
    fs::create_dir(folder.path("locked")).unwrap();
    fs::set_permissions(folder.path("locked"), fs::Permissions::from_mode(0o555)).unwrap();
    // Root may write anywhere.
    let mut command = folder.command_without_root(CALLERS);
    assert_refused_by(&mut command, "-o locked/a.svg", 1, "permission denied");
}

#[test]
fn with_a_command_failures_use_the_codes_of_timeout() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("text"), "").unwrap();
    for (args, code, message) in [
        ("-n 0 -- true", 125, "1..=127"),
        ("-o missing/a.svg -- true", 125, "cannot write"),
        ("-- ./text", 126, "permission denied"),
        ("-- /", 126, "it is a directory"),
        ("-- no-such-command-anywhere", 127, "no such command"),
    ] {
        assert_refused(folder.path(), args, code, message);
    }
}

#[test]
fn a_process_that_does_not_exist_is_refused() {
    assert_refused(Path::new("/"), "-p 2147483647", 1, "no such process");
}
