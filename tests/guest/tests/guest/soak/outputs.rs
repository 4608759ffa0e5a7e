//! Outputs that fail while hits pour in.

use std::fs::{self, File};
use std::io::{self, Read};

use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::process::{Process, eventually, shell};
use kflame_guest_tests::stacks::Stacks;

use super::hammer;
use super::trial::{Trial, so_far};

const DISK: &str = "/tmp/small_disk";

struct SmallDisk;

impl SmallDisk {
    fn mount() -> Self {
        shell(&format!(
            "mkdir -p {DISK}; mount -t tmpfs -o size=256k disk {DISK}"
        ))
        .assert_exit(0);
        Self
    }

    /// Until the file that it returns is dropped.
    fn fill(&self) -> File {
        let mut filler = tempfile::tempfile_in(DISK).unwrap();
        top_up(&mut filler);
        filler
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        shell(&format!("umount --lazy {DISK}"));
    }
}

/// A redraw that was under way when the disk filled has freed the room of the file that it replaced.
fn top_up(filler: &mut File) {
    let error = io::copy(&mut io::repeat(0).take(1 << 20), filler).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

#[test]
fn a_disk_that_fills_up_and_empties() {
    guest_only!();
    let trial = Trial::begin(30);
    let disk = SmallDisk::mount();
    let path = format!("{DISK}/live.folded");
    let watcher = Watcher::start(&format!("kft_leaf --interval 100ms -o {path}"));
    let on_disk = || Stacks::parse(&fs::read_to_string(&path).unwrap_or_default()).total();
    let elsewhere = || so_far(&watcher.process).total();
    let blows = hammer::during(&trial.driver, || {
        trial.repeat(&[&watcher.process], |_| {
            let mut filler = disk.fill();
            for _redraw in 0..3 {
                let before = elsewhere();
                assert!(eventually(|| elsewhere() > before), "{}", watcher.process);
                top_up(&mut filler);
            }
            let stale = on_disk();
            drop(filler);
            assert!(eventually(|| on_disk() > stale), "{}", watcher.process);
        });
    });
    let report = watcher.stop();
    report.run.assert_says(&["no space left", "still counting"]);
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    assert_eq!(on_disk(), report.summary.counted, "{report}");
    assert_eq!(fs::read_dir(DISK).unwrap().count(), 1, "files were left");
    trial.end();
}

#[test]
fn a_closed_pipe_for_results_and_messages() {
    guest_only!();
    let trial = Trial::begin(30);
    // Once the reader has gone, the full disk gives kflame a warning to print.
    let script = format!(
        "mkfifo pipe; {{ sed '/^attached/q' <pipe >seen; echo closed >&2; }} & \
         exec $KFLAME {} -o - -o {DISK}/live.svg --interval 100ms >pipe 2>&1",
        kflame::callers("kft_leaf")
    );
    let disk = SmallDisk::mount();
    let mut process = Process::shell(&script);
    process.wait_for_line("stderr", "closed");
    let mut filler = disk.fill();
    let blows = hammer::during(&trial.driver, || {
        trial.repeat(&[&process], |_| {
            let before = so_far(&process).total();
            let goes_on = eventually(|| so_far(&process).total() > before);
            assert!(goes_on, "{process}");
            top_up(&mut filler);
        });
    });
    drop(filler);
    let report = Watcher { process }.stop();
    trial.assert_counted_every_call(&report);
    blows.assert_all_in(&report);
    trial.end();
}
