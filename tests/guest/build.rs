//! Builds the workloads. That of system calls serves both x86 ABIs, and needs no multilib.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "workloads/syscalls.c";
const PROGRAMS: &str = "workloads/programs.bpf.c";
const USER_STACKS: &str = "workloads/user_stacks.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let cc = env::var(format!("CC_{}", target.replace('-', "_"))).unwrap_or("cc".into());
    let is_x86 = target.starts_with("x86_64");
    for bits in [32, 64].into_iter().filter(|_| is_x86) {
        let status = Command::new(&cc)
            .args(["-O1", "-Wall", "-Werror", "-nostdlib", "-static", "-no-pie"])
            .args(["-ffreestanding", "-fno-pie", "-fno-stack-protector"])
            .args([&format!("-m{bits}"), SOURCE, "-o"])
            .arg(out.join(format!("syscalls{bits}")))
            .status()
            .expect("run cc");
        assert!(status.success(), "cannot build {SOURCE} with -m{bits}");
    }

    println!("cargo::rerun-if-changed={PROGRAMS}");
    let status = Command::new("clang")
        .args(["-target", "bpf", "-O2", "-g", "-Wall", "-Werror"])
        .args(["-c", PROGRAMS, "-o"])
        .arg(out.join("programs.bpf.o"))
        .status()
        .expect("run clang");
    assert!(status.success(), "cannot build {PROGRAMS}");

    println!("cargo::rerun-if-changed={USER_STACKS}");
    for (name, flags) in [
        ("moving", &["-fPIE", "-pie"][..]),
        ("fixed", &["-fno-pie", "-no-pie"]),
        ("one.so", &["-fPIC", "-shared", "-DPLUGIN=one"]),
        ("two.so", &["-fPIC", "-shared", "-DPLUGIN=two"]),
    ] {
        let status = Command::new(&cc)
            .args(["-O0", "-Wall", "-Werror", "-fno-omit-frame-pointer"])
            .arg("-mno-omit-leaf-frame-pointer")
            .args(flags)
            .args([USER_STACKS, "-o"])
            .arg(out.join(name))
            .status()
            .expect("run cc");
        assert!(status.success(), "cannot build {USER_STACKS} as {name}");
    }
}
