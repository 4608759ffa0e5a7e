//! Everything that depends on the guest's processor.

use std::path::Path;

use anyhow::{Context, Result};

use crate::packages::Need;

pub struct Arch {
    /// Rust's name for it.
    pub name: &'static str,
    /// Debian's name for it, which also ends the names of its kernel packages.
    pub debian: &'static str,
    pub qemu: Need,
    pub machine: &'static [&'static str],
    pub tpm_device: &'static str,
    pub console: &'static str,
    /// Where a kernel build tree keeps its bootable image.
    pub image_in_tree: &'static str,
    /// Reads the kernel's release from a bootable image.
    pub release: fn(&[u8]) -> Option<String>,
    /// Finds the compressed vmlinux in a bootable image.
    pub payload: fn(&[u8]) -> Option<&[u8]>,
}

pub const GUEST: Arch = Arch {
    name: "x86_64",
    debian: "amd64",
    qemu: Need::program("qemu-system-x86_64", "qemu-system-x86"),
    machine: &["-M", "q35", "-cpu", "max"],
    tpm_device: "tpm-tis",
    console: "ttyS0",
    image_in_tree: "arch/x86/boot/bzImage",
    release: bzimage_release,
    payload: bzimage_payload,
};

impl Arch {
    pub fn release_of(&self, image: &Path) -> Result<String> {
        let bytes = std::fs::read(image)
            .with_context(|| format!("cannot read the kernel {}", image.display()))?;
        (self.release)(&bytes).with_context(|| {
            format!(
                "{} is not a bootable {} kernel\n  give a build tree, or its {}",
                image.display(),
                self.name,
                self.image_in_tree
            )
        })
    }
}

// Offsets into the setup header, from the kernel's Documentation/arch/x86/boot.rst.
const SETUP_SECTORS: usize = 0x1f1;
const MAGIC: usize = 0x202;
const KERNEL_VERSION: usize = 0x20e;
const PAYLOAD_OFFSET: usize = 0x248;
const PAYLOAD_LENGTH: usize = 0x24c;
const SECTOR: usize = 512;

fn field<const N: usize>(image: &[u8], offset: usize) -> Option<[u8; N]> {
    image.get(offset..)?.first_chunk().copied()
}

fn bzimage_release(image: &[u8]) -> Option<String> {
    field(image, MAGIC).filter(|magic| magic == b"HdrS")?;
    let start = usize::from(u16::from_le_bytes(field(image, KERNEL_VERSION)?)) + SECTOR;
    let word = image.get(start..)?.split(|b| b" \0".contains(b)).next()?;
    String::from_utf8(word.to_vec()).ok()
}

fn bzimage_payload(image: &[u8]) -> Option<&[u8]> {
    let setup = (usize::from(*image.get(SETUP_SECTORS)?) + 1) * SECTOR;
    let offset = u32::from_le_bytes(field(image, PAYLOAD_OFFSET)?) as usize;
    let length = u32::from_le_bytes(field(image, PAYLOAD_LENGTH)?) as usize;
    // The kernel appends the unpacked size, which decompressors take for garbage.
    image.get(setup + offset..)?.get(..length.checked_sub(4)?)
}
