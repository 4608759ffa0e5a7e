//! Runs the compiler and binutils for the tests.

use std::path::Path;
use std::process::Command;

pub fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(folder).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
