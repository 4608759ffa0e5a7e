//! Where names come from, and where they must not.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kflame_perfdata::{Error, Opened, Options, read_bytes};

use crate::writer::{IN_KERNEL, IN_USER, KERNEL, USER, Writer};
use crate::{assert_stacks, cc, open, run, warns};

const TEXT: u64 = 0xffff_ffff_9a00_0000;
const MODULE: u64 = 0xffff_ffff_c010_0000;
const ID: [u8; 8] = [0x11; 8];
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000010 T first\n\
    ffffffff81000020 t second\nffffffff81000030 T _etext\n\
    ffffffffc0100000 t probe\t[here]\nffffffffc0101000 t remove\t[moved]\n";
const ASSEMBLY: &str = ".text\n.globl _text\n_text: .fill 16\n\
    .type first, %function\nfirst: .fill 16\n.size first, 16\n\
    .type second, %function\nsecond: .fill 16\n.size second, 16\n";

fn recording(kernel_id: &[u8]) -> Writer {
    let mut writer = Writer::default();
    writer.build_id(KERNEL, "[kernel.kallsyms]", kernel_id);
    writer.kernel_at(TEXT).comm(1, "x");
    writer.sample(2, &[IN_KERNEL, TEXT + 0x24, TEXT + 0x15]);
    writer
}

fn read(writer: &Writer, change: impl FnOnce(&mut Options)) -> Result<Opened, Error> {
    let mut options = Options::default();
    change(&mut options);
    read_bytes(&writer.file(), &options)
}

/// Links [`ASSEMBLY`] with the build id [`ID`].
fn link(folder: &Path, name: &str, flags: &str) -> PathBuf {
    fs::write(folder.join("code.s"), ASSEMBLY).unwrap();
    let id = "-Wl,--build-id=0x1111111111111111";
    cc(folder, &format!("-nostdlib {id} code.s -o {name} {flags}"));
    folder.join(name)
}

#[test]
fn kallsyms_is_read_as_people_save_it_and_moved_to_the_recorded_boot() {
    let mut writer = recording(&ID);
    writer.map(0, KERNEL, [MODULE, 0x1000, 0], "/lib/here.ko");
    writer.map(0, KERNEL, [MODULE + 0x2000, 0x1000, 0], "[moved]");
    writer.sample(3, &[IN_KERNEL, MODULE + 0x2008, MODULE + 8]);
    let windows = format!("\u{feff}{}", KALLSYMS.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [
        KALLSYMS.as_bytes().to_vec(),
        windows.as_bytes().to_vec(),
        KALLSYMS.replace('\n', " \n  ").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        fs::write(&file, bytes).unwrap();
        let opened = read(&writer, |it| it.kallsyms = Some(file.path().into())).unwrap();
        let in_modules = "x;probe [here];[unknown] [moved]";
        assert_stacks(&opened, &[("x;first;second", 1), (in_modules, 1)]);
        assert!(warns(&opened, "these modules:\n    [moved]\n"));
    }

    writer.map(0, KERNEL, [TEXT, 0x40, TEXT], "[kernel.kallsyms]_text");
    let opened = read(&writer, |it| it.kallsyms = Some(file.path().into())).unwrap();
    assert!(warns(&opened, "a kernel of another size"));
    let unnamed = "x;[unknown] [here];[unknown] [moved]";
    assert_stacks(&opened, &[("x;[unknown];[unknown]", 1), (unnamed, 1)]);

    fs::write(&file, "0000000000000000 T _text\n").unwrap();
    let error = read(&writer, |it| it.kallsyms = Some(file.path().into())).unwrap_err();
    assert!(error.to_string().contains("all zero\n  save it"), "{error}");
}

#[test]
fn a_kallsyms_that_is_cut_off_gives_no_wrong_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &KALLSYMS[..KALLSYMS.find("_etext").unwrap()]).unwrap();
    let opened = read(&recording(&ID), |it| it.kallsyms = Some(file.path().into())).unwrap();
    assert_stacks(&opened, &[("x;first;[unknown]", 1)]);
    assert!(warns(&opened, "seems cut off"));
}

#[test]
fn wherever_a_kallsyms_is_cut_a_frame_has_its_own_name_or_none() {
    // In a kernel's order: a module's local symbols, and then its global ones, shuffled.
    let module = [
        (0x10, "t a"),
        (0x00, "t __pfx_a"),
        (0x70, "t d"),
        (0x60, "t __pfx_d"),
        (0x20, "t __pfx_b"),
        (0x9000, "d __this_module"),
        (0x40, "t __pfx_c"),
        (0x30, "T b"),
        (0x50, "t c"),
    ];
    let mut whole = KALLSYMS[..KALLSYMS.find("ffffffffc").unwrap()].to_owned();
    let (mut writer, mut chain) = (Writer::default(), vec![IN_KERNEL]);
    writer.kernel_at(0xffff_ffff_8100_0000).comm(1, "x");
    for (start, name) in [
        (MODULE, "one"),
        (MODULE + 0x1000, "late"),
        (MODULE + 0x2000, "two"),
    ] {
        whole.extend(module.map(|(at, it)| format!("{:x} {it}\t[{name}]\n", start + at)));
        chain.extend([0x14, 0x34, 0x54, 0x74].map(|it| start + it));
        if name != "late" {
            writer.map(0, KERNEL, [start, 0x1000, 0], &format!("[{name}]"));
        }
    }
    writer.sample(3, &chain);
    let file = tempfile::NamedTempFile::new().unwrap();
    let names = |length: usize| {
        fs::write(&file, &whole[..length]).unwrap();
        let opened = read(&writer, |it| it.kallsyms = Some(file.path().into())).unwrap();
        let stacks = crate::stacks(&opened.profile, 0).into_keys();
        let longest = stacks.max_by_key(|it| it.matches(';').count()).unwrap();
        Vec::from_iter(longest.split(';').map(String::from))
    };
    let right = names(whole.len());
    assert_eq!(
        right.join(";"),
        "x;d [two];c [two];b [two];a [two];[unknown];c [late];b [late];a [late];\
         d [one];c [one];b [one];a [one]"
    );
    for length in KALLSYMS.find('\n').unwrap()..whole.len() {
        for (name, right) in names(length).iter().zip(&right) {
            assert!(
                name == right || name.starts_with("[unknown]"),
                "{name} at {length}"
            );
        }
    }
}

#[test]
fn where_the_kernel_was_hidden_a_kallsyms_must_be_of_the_recorded_boot() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, KALLSYMS.replace("first", "entry_SYSCALL_64")).unwrap();
    for (shift, stack) in [
        (0, "x;entry_SYSCALL_64;second"),
        (0x10, "x;[unknown];[unknown]"),
    ] {
        let text = 0xffff_ffff_8100_0000 + shift;
        let mut writer = Writer::default();
        writer.kernel_at(0).comm(1, "x");
        writer.sample(2, &[IN_KERNEL, text + 0x24, text + 0x15]);
        let opened = read(&writer, |it| it.kallsyms = Some(file.path().into())).unwrap();
        assert_stacks(&opened, &[(stack, 1)]);
    }
}

#[test]
fn a_vmlinux_is_moved_too_and_must_have_the_recorded_build_id() {
    let folder = tempfile::tempdir().unwrap();
    let vmlinux = link(folder.path(), "vmlinux", "-static");
    let given = |it: &mut Options| (it.vmlinux, it.offsets) = (Some(vmlinux.clone()), true);
    let opened = read(&recording(&ID), given).unwrap();
    assert_stacks(&opened, &[("x;first+0x5;second+0x4", 1)]);
    assert_eq!(opened.warnings, [""; 0]);
    let error = read(&recording(&[0x22; 20]), given)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("its build id is 1111111111111111, and"),
        "{error}"
    );
}

#[test]
fn symfs_names_a_module() {
    let folder = tempfile::tempdir().unwrap();
    link(folder.path(), "disk.ko", "-r");
    let mut writer = Writer::default();
    writer.build_id(KERNEL, "/disk.ko.xz", &ID).comm(1, "x");
    writer.map(0, KERNEL, [MODULE, 0x1000, 0], "/disk.ko.xz");
    writer.sample(2, &[IN_KERNEL, MODULE + 0x30, MODULE + 0x30, MODULE + 0x20]);
    let opened = read(&writer, |it| it.symfs = Some(folder.path().into())).unwrap();
    assert_stacks(
        &opened,
        &[("x;first [disk];second [disk];[unknown] [disk]", 1)],
    );
}

#[test]
fn a_file_gives_names_only_if_it_is_the_recorded_one() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "-shared -Wl,-z,separate-code,-z,max-page-size=4096";
    let library = link(folder.path(), "lib.so", flags);
    let recording = |path: &str, id: &[u8]| {
        let mut writer = Writer::default();
        writer.build_id(USER, path, id).comm(1, "x");
        writer.map(2, USER, [0x7000, 0x1000, 0x1000], path);
        writer.sample(3, &[IN_USER, 0x7024]);
        writer
    };
    let (named, unnamed) = ([("x;second [lib.so]", 1)], [("x;[unknown] [lib.so]", 1)]);
    let path = library.to_str().unwrap();
    assert_stacks(&open(&recording(path, &ID).file()), &named);
    assert_stacks(&open(&recording(path, &[0x22; 20]).file()), &unnamed);
    assert_stacks(&open(&recording(path, &[]).file()), &unnamed);

    let in_symfs = |id| {
        read(&recording("/lib.so", id), |it| {
            it.symfs = Some(folder.path().into())
        })
    };
    assert_stacks(&in_symfs(&ID).unwrap(), &named);
    assert_stacks(&in_symfs(&[]).unwrap(), &named);
    assert_stacks(&in_symfs(&[0x22; 20]).unwrap(), &unnamed);

    let debug = folder.path().join("usr/lib/debug/.build-id/11");
    fs::create_dir_all(&debug).unwrap();
    let mut objcopy = Command::new("objcopy");
    run(objcopy
        .arg("--only-keep-debug")
        .arg(&library)
        .arg(debug.join("11111111111111.debug")));
    fs::remove_file(&library).unwrap();
    assert_stacks(&in_symfs(&ID).unwrap(), &named);
}

#[test]
fn another_kernel_at_this_ones_addresses_gets_no_names() {
    let ours = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let text = ours.lines().find_map(|line| line.strip_suffix(" T _text"));
    let text = text.and_then(|it| u64::from_str_radix(it, 16).ok());
    let text = text.filter(|&it| it != 0).unwrap_or(TEXT);
    for id in [&[0x22; 20][..], &[]] {
        let mut writer = Writer::default();
        writer.build_id(KERNEL, "[kernel.kallsyms]", id);
        writer
            .kernel_at(text)
            .sample(1, &[IN_KERNEL, text + 0x20_0000]);
        let opened = open(&writer.file());
        assert_stacks(&opened, &[(":7;[unknown]", 1)]);
        assert!(warns(&opened, "give --kallsyms"));
    }
}
