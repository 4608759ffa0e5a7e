//! Real programs, judged by binutils, and damaged ones.

mod tools;

use std::fs::{self, File};
use std::path::Path;

use kflame_objects::{Object, open_regular};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tempfile::TempDir;

use self::tools::shell;

const SOURCE: &str = "static int hidden(int x) { return x * 3; }\n\
                      int shown(int x) { return hidden(x) + 1; }\n\
                      int main(void) { return shown(0); }\n";
const BUILD_ID: &str = "ab0123456789";

/// A folder that holds `program`.
fn build(flags: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("program.c"), SOURCE).unwrap();
    let script = format!("cc {flags} -Wl,--build-id=0x{BUILD_ID} program.c -o program");
    shell(folder.path(), &script);
    folder
}

fn file_offset(folder: &Path, function: &str) -> u64 {
    let listing = shell(folder, "objdump -dF program");
    let heading = format!("<{function}> (File Offset: 0x");
    let (_, rest) = listing.split_once(&heading).unwrap();
    u64::from_str_radix(rest.split(')').next().unwrap(), 16).unwrap()
}

fn name_at(folder: &Path, offset: u64) -> Option<(String, u64)> {
    let file = File::open(folder.join("program")).unwrap();
    let symbol = Object::read(&file, folder).unwrap().symbol_at(offset)?;
    Some((symbol.name, symbol.offset))
}

#[test]
fn offsets_are_named_as_objdump_names_them() {
    for flags in ["-fPIE -pie", "-fno-pie -no-pie", "-fPIC -shared"] {
        let folder = build(flags);
        for function in ["hidden", "shown", "main"] {
            let found = name_at(folder.path(), file_offset(folder.path(), function) + 5);
            assert_eq!(found, Some((function.into(), 5)), "{flags}");
        }
        assert_eq!(name_at(folder.path(), 0), None);
    }
}

#[test]
fn stubs_are_named_as_objdump_names_them() {
    let source = "void one(void), two(void), three(void);\n\
        void *calls(void) { one(); two(); three(); return three; }\n";
    for (tools, flags) in [
        ("", ""),
        ("", "-Wl,-z,now"),
        ("", "-fcf-protection -Wl,-z,ibtplt"),
        ("", "-m32"),
        ("aarch64-linux-gnu-", ""),
        (
            "aarch64-linux-gnu-",
            "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt",
        ),
    ] {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        fs::write(folder.join("program.c"), source).unwrap();
        let build = format!("{tools}gcc -fPIC -shared -nostdlib -s {flags} program.c -o program");
        let listing = shell(folder, &format!("{build}; {tools}objdump -dF program"));
        for name in ["one@plt", "two@plt", "three@plt"] {
            let (_, rest) = listing
                .split_once(&format!("<{name}> (File Offset: 0x"))
                .unwrap();
            let start = u64::from_str_radix(rest.split(')').next().unwrap(), 16).unwrap();
            for offset in [0, 7] {
                let found = name_at(folder, start + offset);
                assert_eq!(found, Some((name.into(), offset)), "{tools} {flags}");
            }
        }
    }
}

#[test]
fn the_body_that_a_vdso_entry_jumps_to_has_its_name() {
    let source = "static __attribute__((noinline)) int body(int *x) { return *x * 77; }\n\
        static __attribute__((noinline)) int common(int *x) { return *x * 99; }\n\
        int __vdso_time(int *x) { return body(x); }\n\
        int one(int *x) { return common(x); }\nint two(int *x) { return common(x); }\n";
    for (tools, soname, name) in [
        ("", "linux-vdso.so.1", Some("__vdso_time")),
        ("aarch64-linux-gnu-", "linux-vdso.so.1", Some("__vdso_time")),
        ("", "libother.so", None),
    ] {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        fs::write(folder.join("program.c"), source).unwrap();
        let flags = "-O1 -foptimize-sibling-calls -fPIC -shared -nostdlib";
        let build = format!("{tools}gcc {flags} -Wl,-soname,{soname} program.c -o program");
        let symbols = shell(
            folder,
            &format!("{build}; nm program; {tools}strip program"),
        );
        let named = |function: &str| {
            let line = symbols.lines().find(|it| it.ends_with(function)).unwrap();
            name_at(folder, u64::from_str_radix(&line[..16], 16).unwrap() + 1).map(|it| it.0)
        };
        assert_eq!(
            (named(" body").as_deref(), named(" common")),
            (name, None),
            "{tools}"
        );
    }
}

#[test]
fn a_stripped_function_has_no_name_but_by_its_own_debug_file() {
    let (folder, other) = (build("-fPIC -shared"), build("-fPIC -shared"));
    let folder = folder.path();
    let [hidden, shown] = ["hidden", "shown"].map(|name| file_offset(folder, name));
    shell(
        folder,
        "objcopy --only-keep-debug program debug; strip program",
    );
    assert_eq!(name_at(folder, hidden), None);
    assert_eq!(name_at(folder, shown), Some(("shown".into(), 0)));

    fs::create_dir_all(folder.join(".build-id/ab")).unwrap();
    let installed = folder.join(format!(".build-id/ab/{}.debug", &BUILD_ID[2..]));
    shell(
        other.path(),
        "cc -fPIC -shared -Wl,--build-id=0xcd0123456789 program.c -o program",
    );
    fs::copy(other.path().join("program"), &installed).unwrap();
    assert_eq!(name_at(folder, hidden), None);
    fs::copy(folder.join("debug"), &installed).unwrap();
    assert_eq!(name_at(folder, hidden), Some(("hidden".into(), 0)));
}

#[test]
fn only_regular_files_are_opened() {
    let folder = TempDir::new().unwrap();
    shell(
        folder.path(),
        "mkfifo pipe; ln -s /dev/zero device; touch file",
    );
    let opens = |name| open_regular(&folder.path().join(name), |_| true).is_ok();
    assert_eq!(
        ["pipe", "device", ".", "file"].map(opens),
        [false, false, false, true]
    );
}

#[test]
fn a_table_that_claims_gigabytes_is_not_read() {
    const SECTIONS_AT: usize = 0x28;
    const SYMTAB: [u8; 4] = 2u32.to_le_bytes();
    let folder = build("");
    let path = folder.path().join("program");
    let mut bytes = fs::read(&path).unwrap();
    let sections = u64::from_le_bytes(*bytes[SECTIONS_AT..].first_chunk().unwrap());
    let mut headers = bytes[sections as usize..].chunks_mut(64);
    let table = headers.find(|it| it[4..8] == SYMTAB).unwrap();
    table[32..40].copy_from_slice(&(24u64 << 25).to_le_bytes());
    fs::write(&path, bytes).unwrap();
    let file = File::options().read(true).write(true).open(path).unwrap();
    file.set_len(1 << 30).unwrap();
    assert!(Object::read(&file, folder.path()).is_err());
}

#[test]
fn a_damaged_file_gives_an_error_or_a_place_within_a_function() {
    let folder = build("");
    let (folder, path) = (folder.path(), folder.path().join("damaged"));
    let (sound, main) = (
        fs::read(folder.join("program")).unwrap(),
        file_offset(folder, "main"),
    );
    // The headers and tables lie at the two ends.
    let place = prop_oneof![0..1024usize, sound.len() - 4096..sound.len()];
    let damage = prop::collection::vec((place, any::<u8>()), 1..40);
    let mut runner = TestRunner::default();
    let outcome = runner.run(&damage, |damage| {
        let mut bytes = sound.clone();
        damage.iter().for_each(|&(at, byte)| bytes[at] = byte);
        fs::write(&path, bytes).unwrap();
        let object = Object::read(&File::open(&path).unwrap(), folder).ok();
        if let Some(symbol) = object.and_then(|it| it.symbol_at(main)) {
            prop_assert!(!symbol.name.is_empty());
            prop_assert!(symbol.start.checked_add(symbol.offset).is_some());
        }
        Ok(())
    });
    outcome.unwrap();
}
