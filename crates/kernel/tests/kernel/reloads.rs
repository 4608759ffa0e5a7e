//! Finding the functions of a module that is not loaded, in a file that the compiler made.

use std::fs;

use kflame_kernel::{DriverOptions, Site};
use proptest::prelude::*;

use crate::assert_says;
use crate::fake::{Fake, parsed};

const FOLDER: &str = "lib/modules/6.1.0-9";
const SOURCE: &str = r#"
__attribute__((section(".modinfo"))) const char name[] = "name=my_drv";
__attribute__((section(".init.text"))) int my_init(void) { return 0; }
int init_module(void) __attribute__((alias("my_init")));
__attribute__((section(".exit.text"), no_instrument_function)) void my_exit(void) {}
__attribute__((no_instrument_function)) void my_quiet(void) {}
void my_probe(void) {}
"#;

/// A kernel with my-drv.ko in its modules' folder, plain and compressed.
/// Needs gcc, gzip, xz and zstd.
fn with_module() -> Fake {
    let fake = Fake::new().with(&format!("{FOLDER}/my.c"), SOURCE);
    let script = "gcc -c -fno-pie -pg -mfentry -mrecord-mcount my.c -o my-drv.ko && \
                  xz -k --check=crc32 my-drv.ko && zstd -q my-drv.ko && gzip -k my-drv.ko";
    fake.shell(&format!("cd {FOLDER} && {script}"));
    fake
}

#[test]
fn an_installed_module_is_read_however_it_is_compressed() {
    let mut fake = with_module();
    for ending in ["ko", "ko.gz", "ko.xz", "ko.zst"] {
        fake = fake.with(
            &format!("{FOLDER}/modules.dep"),
            format!("my-drv.{ending}:\n"),
        );
        let found = fake
            .kernel()
            .driver_or_await("my-drv", &DriverOptions::default());
        let driver = found.unwrap();
        let mut hooked: Vec<_> = driver.sites.iter().map(Site::to_string).collect();
        hooked.sort();
        assert_eq!(hooked, ["my_init [my_drv]", "my_probe [my_drv]"]);
        assert_says(
            &driver.notes.join("\n"),
            &[
                "my_exit: the kernel allows no hook",
                "my_quiet: marked `notrace`",
            ],
        );
    }
}

#[test]
fn include_adds_each_function_once_and_exclude_comes_after_it() {
    let fake = with_module();
    let options = DriverOptions {
        vmlinux: None,
        include: parsed(&["my_drv:my_probe", "my_drv:my_next", "tpm_transmit"]),
        exclude: parsed(&["tpm_*", "my_init", "other:my_probe"]),
    };
    let path = fake.path(FOLDER).join("my-drv.ko");
    let driver = fake.kernel().driver_in_file(&path, &options).unwrap();
    let hooked: Vec<_> = driver.sites.iter().map(Site::name).collect();
    assert_eq!(hooked, ["my_next", "my_probe"]);
    assert_says(&driver.notes.join("\n"), &["`other:my_probe` matches none"]);
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    let fake = with_module();
    let (kernel, damaged) = (fake.kernel(), fake.path("damaged.ko"));
    let read = |ending| fs::read(fake.path(&format!("{FOLDER}/my-drv.{ending}"))).unwrap();
    let files = ["ko", "ko.gz", "ko.xz", "ko.zst"].map(read);
    proptest!(|(which in 0..4usize, at: usize, byte: u8, cut: bool)| {
        let mut bytes = files[which].clone();
        let at = at % bytes.len();
        bytes[at] = byte;
        if cut {
            bytes.truncate(at);
        }
        fs::write(&damaged, bytes).unwrap();
        if let Err(error) = kernel.driver_in_file(&damaged, &DriverOptions::default()) {
            assert_says(&error.to_string(), &["damaged.ko"]);
        }
    });
}
