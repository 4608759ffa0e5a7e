use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;

use crate::harness::{Folder, Run};

pub fn files_are_redrawn_only_when_something_changed() {
    let folder = Folder::new();
    let run = folder.start("--max-hits 5 -o a.folded");
    folder.wait_for("a.folded", "outer;inner 5\n");
    let drawn = File::open(folder.path("a.folded")).unwrap();
    sleep(Duration::from_millis(100));
    drop(run);
    assert_eq!(
        drawn.metadata().unwrap().nlink(),
        1,
        "the file was replaced"
    );
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
}

pub fn a_link_is_followed_and_the_mode_is_kept() {
    let folder = Folder::new();
    fs::write(folder.path("real"), "old").unwrap();
    fs::set_permissions(folder.path("real"), Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(folder.path("links")).unwrap();
    symlink("../real", folder.path("links/a.folded")).unwrap();
    symlink("../new", folder.path("links/b.svg")).unwrap();
    assert_eq!(
        folder
            .start("--max-hits 1 -d 30ms -o links/a.folded -o links/b.svg")
            .code(),
        0
    );
    assert_eq!(folder.read("real"), "outer;inner 1\n");
    assert!(folder.read("new").contains("inner (1 hits"));
    assert_eq!(
        folder.path("real").metadata().unwrap().mode() & 0o777,
        0o640
    );
}

pub fn pipes_and_descriptors_are_written_once() {
    let folder = Folder::new();
    mkfifoat(CWD, folder.path("pipe"), Mode::RWXU).unwrap();
    let run = folder.start("--max-hits 1 -d 50ms --format folded -o /dev/stdout -o pipe");
    folder.wait_for("stderr", "waiting for a reader");
    assert_eq!(folder.read("pipe"), "outer;inner 1\n");
    assert_eq!(run.code(), 0);
    assert_eq!(folder.read("stdout"), "outer;inner 1\n");
}

pub fn a_failing_output_warns_once_and_loses_nothing() {
    let folder = Folder::new();
    fs::create_dir(folder.path("gone")).unwrap();
    let run = folder.start("--max-hits 0 -o gone/a.svg");
    folder.wait_for("gone/a.svg", "no hits");
    fs::remove_dir_all(folder.path("gone")).unwrap();
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 1);

    // A directory in the file's place makes every rename fail.
    let run = folder.start_script("-o a.svg", "until mkdir a.svg; do rm a.svg; done; sleep 60");
    folder.wait_for("stderr", "warning: cannot write `a.svg`");
    sleep(Duration::from_millis(100));
    run.signal(Signal::TERM);
    assert_eq!(run.code(), 125);
    assert_eq!(folder.read("stderr").matches("warning").count(), 1);
    assert!(folder.read("stdout").starts_with("outer;inner "));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);

    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(
        Run::of(folder.command("--max-hits 1 -d 10ms").stdout(full)).code(),
        1
    );
    let stderr = folder.read("stderr");
    assert!(
        stderr.contains("no space left") && stderr.contains("\nouter;inner 1\n"),
        "{stderr}"
    );
}

pub fn a_closed_pipe_is_a_clean_exit() {
    let folder = Folder::new();
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(Run::of(folder.command("-d 10ms").stdout(closed)).code(), 0);
}

pub fn as_root_files_go_to_the_sudo_user_or_keep_their_owner() {
    let folder = Folder::new();
    for (name, owner) in [("roots.svg", 0), ("theirs.svg", 3000)] {
        fs::write(folder.path(name), "").unwrap();
        chown(folder.path(name), Some(owner), Some(owner)).unwrap();
    }
    let owner = |name| {
        let file = folder.path(name).metadata().unwrap();
        (file.uid(), file.gid())
    };
    assert_eq!(folder.start("-d 50ms -o theirs.svg").code(), 0);
    assert_eq!(owner("theirs.svg"), (3000, 3000));

    let mut command = folder.command("-d 50ms -o new.svg -o roots.svg -o theirs.svg");
    command.env("SUDO_UID", "1000").env("SUDO_GID", "2000");
    assert_eq!(Run::of(&mut command).code(), 0);
    let owners = ["new.svg", "roots.svg", "theirs.svg"].map(owner);
    assert_eq!(owners, [(1000, 2000); 3]);
}

pub fn as_root_a_strangers_link_in_a_shared_folder_is_refused() {
    let folder = Folder::new();
    fs::set_permissions(folder.path(""), Permissions::from_mode(0o1777)).unwrap();
    fs::write(folder.path("precious"), "kept").unwrap();
    symlink("precious", folder.path("a.svg")).unwrap();
    lchown(folder.path("a.svg"), Some(3000), None).unwrap();
    assert_eq!(folder.start("-d 10ms -o a.svg").code(), 1);
    assert_eq!(folder.read("precious"), "kept");

    fs::create_dir_all(folder.path("real/inner")).unwrap();
    symlink("real", folder.path("theirs")).unwrap();
    symlink(folder.path("theirs/inner"), folder.path("ours")).unwrap();
    assert_eq!(folder.start("-d 10ms -o ours/a.svg").code(), 0);
    lchown(folder.path("theirs"), Some(3000), None).unwrap();
    for path in ["theirs/b.svg", "theirs/inner/b.svg", "ours/b.svg"] {
        assert_eq!(folder.start(&format!("-d 10ms -o {path}")).code(), 1);
        assert!(folder.read("stderr").contains("`theirs` is another user's"));
        assert!(!folder.path(path).exists());
    }
}
