//! Finding a driver's functions, by each kind of evidence.

use std::fs;

use kflame_kernel::{Driver, DriverOptions};
use proptest::prelude::*;

use crate::assert_says;
use crate::fake::{FUNCTIONS, Fake, parsed};

const KALLSYMS: &str = "\
ffffffff81000000 T _stext
ffffffff81000100 t foo_stray
ffffffff81000200 t bar_probe
ffffffff81000300 t before
ffffffff81000400 t foo_open
ffffffff81000480 t foo_open.cold
ffffffff81000500 t helper
ffffffff81000600 t foo2_read
ffffffff81000700 t zap_send
ffffffff81000800 t after
ffffffff81002000 T _etext
ffffffff83000000 T _sinittext
ffffffff83000100 t zap_driver_init
ffffffff83001000 T _einittext
ffffffff83002000 d __initcall__kmod_foo_zap__12_34_zap_driver_init6
ffffffffc0001000 t null_open\t[null_blk]
ffffffffc0001100 t cleanup_module\t[null_blk]
ffffffffc0001100 t null_exit\t[null_blk]
";
const MESSAGES: &str = "drivers/bar/bar.c:7 [bar]bar_probe =_ \"hello\"\n";
const FOO: [&str; 4] = ["foo_open", "helper", "foo2_read", "zap_send"];

fn fake() -> Fake {
    let built_in = "kernel/drivers/foo/foo.ko\nkernel/drivers/foo/foo-zap.ko\n";
    Fake::new()
        .with("proc/kallsyms", KALLSYMS)
        .with("proc/dynamic_debug/control", MESSAGES)
        .with("lib/modules/6.1.0-9/modules.builtin", built_in)
}

fn find(fake: &Fake, name: &str, options: &DriverOptions) -> Result<Driver, String> {
    let found = fake.kernel().driver(name, options);
    found.map_err(|error| error.to_string())
}

fn plain(fake: &Fake, name: &str) -> Result<Driver, String> {
    find(fake, name, &DriverOptions::default())
}

fn names(driver: &Driver) -> Vec<&str> {
    driver.functions.iter().map(|it| &*it.name).collect()
}

#[test]
fn a_module_has_each_of_its_addresses_once() {
    let driver = plain(&fake(), "null-blk").unwrap();
    assert_eq!(names(&driver), ["null_open", "null_exit"]);
    assert_eq!(driver.module.as_deref(), Some("null_blk"));
}

#[test]
fn a_built_in_driver_spans_its_names_and_stops_at_strangers() {
    let driver = plain(&fake(), "foo").unwrap();
    assert_eq!(names(&driver), FOO);
    assert_says(&driver.source, &["address span", "foo, foo_zap"]);
    assert_says(&driver.notes.join("\n"), &["inferred", "--vmlinux"]);
    assert_eq!(names(&plain(&fake(), "foo_zap").unwrap()), ["zap_send"]);
}

#[test]
fn only_what_ftrace_lists_becomes_a_site() {
    let fake = fake().with(FUNCTIONS, "foo_open\nzap_send\nafter\n");
    let driver = plain(&fake, "foo").unwrap();
    let sites: Vec<_> = driver.sites.iter().map(|it| it.name()).collect();
    assert_eq!(sites, ["foo_open", "zap_send"]);
    assert_says(&driver.notes.join("\n"), &["helper, foo2_read"]);
}

#[test]
fn the_kernels_own_ranges_come_first() {
    let ranges = ".text 00000000-00000000 = _stext\n.text 00000200-00000300 bar\n\
        .text 00000300-00000500 foo\n.text 00000800-00000900 other foo_zap\n";
    let fake = fake().with("lib/modules/6.1.0-9/modules.builtin.ranges", ranges);
    let driver = plain(&fake, "foo").unwrap();
    assert_eq!(names(&driver), ["before", "foo_open", "after"]);
    assert_says(&driver.source, &["modules.builtin.ranges"]);
}

#[test]
fn sysfs_leads_from_drivers_and_devices_to_modules() {
    let fake = fake()
        .with_link("sys/bus/pci/drivers/nul/module", "sys/module/null_blk")
        .with_link("sys/devices/card/driver", "sys/bus/pci/drivers/foo-zap")
        .with("sys/devices/card/port0/uevent", "");
    assert_eq!(names(&plain(&fake, "nul").unwrap()).len(), 2);
    let device = plain(&fake, "/sys/devices/card/port0").unwrap();
    assert_eq!(names(&device), FOO);

    let fake = fake
        .with_link("sys/devices/other/driver", "sys/bus/pci/drivers/helper")
        .with("sys/devices/other/uevent", "");
    let error = plain(&fake, "/sys/devices/other").unwrap_err();
    assert_says(&error, &["`helper`, whose module is unknown"]);
}

#[test]
fn include_and_exclude_adjust_the_set() {
    let adjusted = |include: &[&str], exclude: &[&str]| {
        let options = DriverOptions {
            include: parsed(include),
            exclude: parsed(exclude),
            vmlinux: None,
        };
        find(&fake(), "foo", &options)
    };
    let driver = adjusted(&["after", "helper"], &["foo*", "absent"]).unwrap();
    assert_eq!(names(&driver), ["helper", "zap_send", "after"]);
    assert_says(&driver.notes.join("\n"), &["`absent` matches none"]);
    assert_says(&adjusted(&["aftre"], &[]).unwrap_err(), &["closest: after"]);
    assert_says(&adjusted(&[], &["*"]).unwrap_err(), &["--exclude"]);
    assert_says(&adjusted(&["tp:x"], &[]).unwrap_err(), &["tracepoint"]);
}

#[test]
fn a_wrong_name_gets_its_cause() {
    for (name, says) in [
        ("foo_zip", "closest: foo_zap"),
        ("dm-mod", "modprobe dm_mod"),
        ("/proc/kallsyms", "not a device"),
        ("/dev/absent", "No such file"),
        ("drivers/foo", "needs the kernel's DWARF"),
    ] {
        assert_says(&plain(&fake(), name).unwrap_err(), &[says]);
    }
}

/// Links a small program as the kernel, and takes kallsyms from `nm`, moved as KASLR would.
fn compiled(build_id: [u8; 4]) -> Fake {
    let sources = [
        ("init/main.c", "_stext"),
        ("drivers/foo/main.c", "odd_one"),
        ("drivers/foo/foo-zap.c", "odd_two"),
        ("drivers/foo/log/text.c", "odd_three"),
        ("drivers/food/main.c", "foo_stranger"),
    ];
    let mut fake = fake();
    for (path, function) in sources {
        fake = fake.with(path, format!("void {function}(void) {{}}\n"));
    }
    let paths = sources
        .map(|(path, _)| format!(r#""$PWD/{path}""#))
        .join(" ");
    let flags = "-g -nostdlib -static -Wl,-e_stext,--build-id=0x01020304";
    let table = fake.shell(&format!("cc {flags} -o vmlinux {paths}; nm vmlinux"));
    let moved = |line: &str| format!("ffffffff9{}\n", &line[9..]);
    let header = [4_u32, 4, 3].map(u32::to_ne_bytes).concat();
    let note = |owner: &[u8], id: &[u8]| [&header, owner, id].concat();
    let notes = [note(b"Xen\0", &[9; 4]), note(b"GNU\0", &build_id)];
    fake.with(
        "proc/kallsyms",
        table.lines().map(moved).collect::<String>(),
    )
    .with("sys/kernel/notes", notes.concat())
}

fn given(fake: &Fake, path: &str) -> DriverOptions {
    DriverOptions {
        vmlinux: Some(fake.path(path)),
        ..DriverOptions::default()
    }
}

fn installed(fake: Fake) -> Fake {
    let elf = fs::read(fake.path("vmlinux")).unwrap();
    fake.with("usr/lib/debug/boot/vmlinux-6.1.0-9", elf)
}

#[test]
fn dwarf_finds_functions_whatever_their_names() {
    let fake = compiled([1, 2, 3, 4]);
    let by = |name| find(&fake, name, &given(&fake, "vmlinux")).unwrap();
    assert_eq!(names(&by("foo")), ["odd_one", "odd_two", "odd_three"]);
    assert_eq!(names(&by("foo_zap")), ["odd_two"]);
    assert_eq!(names(&by("drivers/foo/log/")), ["odd_three"]);

    let driver = plain(&installed(fake), "foo").unwrap();
    assert_eq!(names(&driver).len(), 3);
    assert_says(&driver.source, &["DWARF", "vmlinux-6.1.0-9"]);
}

#[test]
fn the_dwarf_of_another_build_is_never_used() {
    let fake = installed(compiled([4, 3, 2, 1]));
    let error = |path| find(&fake, "foo", &given(&fake, path)).unwrap_err();
    assert_says(&error("vmlinux"), &["01020304", "04030201"]);
    assert_says(&error("init/main.c"), &["not a whole ELF file"]);
    assert_says(&error("init"), &["not a regular file"]);

    let driver = plain(&fake, "foo").unwrap();
    assert_says(&driver.source, &["address span"]);
    assert_says(&driver.notes.join("\n"), &["its build id is 01020304"]);
}

#[test]
fn damaged_dwarf_gives_an_answer_or_an_error() {
    let fake = compiled([1, 2, 3, 4]);
    let elf = fs::read(fake.path("vmlinux")).unwrap();
    // Debug sections, symbols and section headers are at the end.
    let damage = prop::collection::vec((elf.len() - 3000..elf.len(), any::<u8>()), 1..8);
    proptest!(ProptestConfig::with_cases(200), |(damage in damage)| {
        let mut elf = elf.clone();
        damage.into_iter().for_each(|(at, byte)| elf[at] = byte);
        fs::write(fake.path("damaged"), elf).unwrap();
        match find(&fake, "foo", &given(&fake, "damaged")) {
            Ok(driver) => prop_assert!(!driver.functions.is_empty()),
            Err(error) => prop_assert!(error.contains("damaged") || error.contains("`foo`")),
        }
    });
}
