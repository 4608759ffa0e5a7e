//! Builds the system call workload for both x86 ABIs. It needs no C library, and so no multilib.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "workloads/syscalls.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for bits in [32, 64] {
        let status = Command::new("cc")
            .args(["-O1", "-Wall", "-Werror", "-nostdlib", "-static", "-no-pie"])
            .args(["-ffreestanding", "-fno-pie", "-fno-stack-protector"])
            .args([&format!("-m{bits}"), SOURCE, "-o"])
            .arg(out.join(format!("syscalls{bits}")))
            .status()
            .expect("run cc");
        assert!(status.success(), "cannot build {SOURCE} with -m{bits}");
    }
}
