//! Compiles the BPF programs, and generates the Rust side of the types that they share.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use libbpf_cargo::SkeletonBuilder;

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
    for source in sources().map_err(|error| format!("cannot list the BPF programs: {error}"))? {
        let object = out.join(source.file_name().unwrap_or_default());
        let mut builder = SkeletonBuilder::new();
        builder
            .source(&source)
            .obj(object.with_extension("o"))
            .clang(&clang)
            .clang_args(["-Wall", "-mcpu=v3", "-Ibpf"].into_iter().chain(strictness));
        let built = match source.ends_with("types.bpf.c") {
            true => builder.build_and_generate(out.join("types.rs")),
            false => builder.build(),
        };
        built.map_err(|error| format!("{error:#}"))?;
    }
    Ok(())
}

/// Each `bpf/*/NAME.bpf.c` becomes `NAME.bpf.o`.
fn sources() -> io::Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for folder in fs::read_dir("bpf")? {
        for file in fs::read_dir(folder?.path())? {
            sources.push(file?.path());
        }
    }
    sources.retain(|it| it.to_string_lossy().ends_with(".bpf.c"));
    Ok(sources)
}
