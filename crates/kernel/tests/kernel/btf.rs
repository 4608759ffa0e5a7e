use std::path::Path;

use kflame_kernel::{Function, Kernel, Site};
use libbpf_rs::btf::types::Func;

use crate::{assert_says, fake::Fake};

/// In place of a name: a type, as each source file starts with.
const NEXT_FILE: &str = "|";

/// Raw BTF with `void NAME(void)` for each name, and then the length of its strings. A module's
/// string offsets continue from the kernel's, and its functions use the kernel's prototype, type 1.
fn raw_btf(names: &[&str], base_strings: u32) -> (Vec<u8>, u32) {
    const POINTER: u32 = 2 << 24;
    const FUNC: u32 = 12 << 24;
    const FUNC_PROTO: u32 = 13 << 24;
    let (mut types, mut strings) = match base_strings {
        0 => (vec![0, FUNC_PROTO, 0], vec![0u8]),
        _ => (Vec::new(), Vec::new()),
    };
    for name in names {
        if *name == NEXT_FILE {
            types.extend([0, POINTER, 0]);
            continue;
        }
        types.extend([base_strings + strings.len() as u32, FUNC, 1]);
        strings.extend(name.bytes().chain([0]));
    }
    let (types_len, strings_len) = (4 * types.len() as u32, strings.len() as u32);
    let header = [0x0001_eb9f, 24, 0, types_len, types_len, strings_len];
    let words = header.into_iter().chain(types).flat_map(u32::to_le_bytes);
    (words.chain(strings).collect(), strings_len)
}

#[test]
fn only_an_unambiguous_function_has_a_type_id() {
    let (vmlinux, strings) = raw_btf(&["tpm_transmit", "tpm_dev_transmit", "enabled_show"], 0);
    let (module, _) = raw_btf(&["null_queue_rq", "enabled_show"], strings);
    let fake = Fake::new()
        .with("sys/kernel/btf/vmlinux", vmlinux)
        .with("sys/kernel/btf/null_blk", module);
    let id = |fake: &Fake, target| match &fake.resolve(&[target]).unwrap().sites[0] {
        Site::Function(function) => fake.kernel().function_btf(function).map(|btf| btf.id),
        Site::Tracepoint(tracepoint) => panic!("{tracepoint} is no function"),
    };
    assert_eq!(id(&fake, "tpm_transmit"), Some(2));
    assert_eq!(id(&fake, "null_queue_rq"), Some(5));
    for without in [
        "tpm_dev_transmit",
        "enabled_show#1",
        "schedule",
        "null_blk:enabled_show",
    ] {
        assert_eq!(id(&fake, without), None, "{without}");
    }
    let newer = fake.with("proc/sys/kernel/osrelease", "6.12.1+deb12\n");
    assert_eq!(id(&newer, "null_blk:enabled_show"), Some(6));
}

#[test]
fn a_prototype_that_lies_among_another_files_is_doubted() {
    let names = ["a1", "a2", "a3", "b1", "b2", "b3", "b4", "b5"];
    let line = |(index, name)| format!("ffffffff810{index}0000 t {name}\n");
    let kallsyms = String::from_iter(names.iter().enumerate().map(line));
    let doubted = |btf: &str| {
        let (btf, _) = raw_btf(&Vec::from_iter(btf.split(' ')), 0);
        let fake = Fake::new()
            .with("proc/kallsyms", &kallsyms)
            .with("sys/kernel/btf/vmlinux", btf);
        let kernel = fake.kernel();
        Vec::from_iter(names.into_iter().filter(|&name| {
            kernel.doubts_prototype(&Function {
                name: name.into(),
                module: None,
                address: 0,
                namesake: None,
                offset: 0,
                unique_name: true,
                by_glob: false,
            })
        }))
    };
    assert!(doubted("a1 a2 a3 | b1 b2 b3 b4 b5").is_empty());
    assert!(doubted("b5 a1 b1 a2 b2 a3 b3 b4").is_empty());
    assert_eq!(doubted("far b2 | a1 a2 a3 | b1 b3 b4 b5"), ["b2"]);
    assert_eq!(doubted("far b2 b3 | a1 a2 a3 | b1 b4 b5"), ["b2", "b3"]);
    assert_eq!(doubted("a1 a2 a3 | b1 b2 b3 b4 b5 b5"), ["b5"]);
}

#[test]
fn prototypes_are_checked_if_btf_has_clones_or_pahole_is_new_enough() {
    let with_btf = |names| Fake::new().with("sys/kernel/btf/vmlinux", raw_btf(names, 0).0);
    let is_checked = |fake: &Fake| fake.kernel().btf_has_checked_prototypes();
    assert!(is_checked(&with_btf(&["tpm_dev_transmit"])));
    for (release, pahole, expected) in [
        ("6.1.0", 130, false),
        ("6.12.0", 124, false),
        ("6.12.0", 125, true),
    ] {
        let config = format!("CONFIG_PAHOLE_VERSION={pahole}\n");
        let fake = with_btf(&["tpm_transmit"])
            .with("proc/sys/kernel/osrelease", release)
            .with(&format!("boot/config-{release}"), config);
        assert_eq!(is_checked(&fake), expected, "{release} {pahole}");
    }
}

#[test]
fn damaged_btf_is_an_error() {
    let fake = Fake::new().with("sys/kernel/btf/vmlinux", "not BTF at all");
    assert_says(
        &fake.kernel().btf().unwrap_err().to_string(),
        &["cannot read", "btf/vmlinux"],
    );
}

#[test]
fn the_index_agrees_with_libbpf_on_the_running_kernel() {
    if !Path::new("/sys/kernel/btf/vmlinux").exists() {
        assert!(
            std::env::var("CI").as_deref() != Ok("true"),
            "this kernel has no BTF"
        );
        eprintln!("skipped: this kernel has no BTF");
        return;
    }
    let kernel = Kernel::open().unwrap();
    let btf = kernel.btf().unwrap();
    let reference = libbpf_rs::Btf::from_vmlinux().unwrap();
    let mut first_ids = std::collections::HashMap::new();
    for function in reference.type_by_kind::<Func>() {
        let name = function.name().unwrap().to_str().unwrap();
        let first = *first_ids
            .entry(name)
            .or_insert(u32::from(function.type_id()));
        assert_eq!(btf.function(name), Some(first), "{name}");
    }
    assert!(first_ids.len() > 1000);
    assert_eq!(btf.function("task_struct"), None);
    assert!(btf.has_type("task_struct"));
    assert!(!btf.has_type("schedule"));
}
