//! Compiles the BPF programs, and generates the Rust side of the types that they share.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use libbpf_cargo::SkeletonBuilder;

const OBJECTS: &[&str] = &[
    "callers",
    "events",
    "kallsyms",
    "kernel_callers",
    "sample",
    "symbols",
    "syscalls",
    "timing",
];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), String> {
    println!("cargo::rerun-if-changed=bpf");
    println!("cargo::rerun-if-env-changed=CLANG");
    println!("cargo::rerun-if-env-changed=KFLAME_DENY_WARNINGS");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    let clang = env::var_os("CLANG").unwrap_or_else(|| "clang".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        return Err(format!(
            "cannot compile kflame's BPF programs: `{}` is not installed\n  \
             install the package `clang` (14 or later), or name a clang in $CLANG",
            clang.display()
        ));
    }

    // Set in the checkout alone, so that a later clang's new warning stops no installation.
    let strictness = env::var_os("KFLAME_DENY_WARNINGS").map(|_| "-Werror");
    let builder = |name: &str| {
        let mut builder = SkeletonBuilder::new();
        builder
            .source(format!("bpf/{name}.bpf.c"))
            .obj(out.join(format!("{name}.bpf.o")))
            .clang(&clang)
            .clang_args(["-Wall", "-mcpu=v3"].into_iter().chain(strictness));
        builder
    };
    for name in OBJECTS {
        builder(name)
            .build()
            .map_err(|error| format!("{error:#}"))?;
    }
    builder("types")
        .build_and_generate(out.join("types.rs"))
        .map_err(|error| format!("{error:#}"))
}
