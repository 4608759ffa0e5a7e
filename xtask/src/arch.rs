//! Everything that depends on the guest's processor.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::kernel::image;
use crate::packages::Need;

pub struct Arch {
    /// Rust's name for it.
    pub name: &'static str,
    /// Debian's name for it, which also ends the names of its kernel packages.
    pub debian: &'static str,
    /// What the names of its compiler and binary tools start with.
    pub tool_prefix: &'static str,
    /// What another processor needs to build for it.
    pub cross_tools: &'static [Need],
    /// Debian's package of its emulator.
    pub qemu: &'static str,
    pub machine: &'static str,
    /// QEMU's models with their settings. The first is the default.
    cpus: &'static [&'static str],
    /// What to add to a model to turn off the features that QEMU emulates slowly.
    pub less_slow_features: &'static str,
    pub tpm_device: Option<&'static str>,
    pub boot_arguments: &'static str,
    /// Where a kernel build tree keeps its bootable image.
    pub image_in_tree: &'static str,
    /// Reads the kernel's release from a bootable image.
    pub release: fn(&[u8]) -> Option<String>,
    /// Finds the part of a bootable image that holds its BTF. It may be compressed.
    pub payload: fn(&[u8]) -> Option<&[u8]>,
}

pub const X86_64: Arch = Arch {
    name: "x86_64",
    debian: "amd64",
    tool_prefix: "x86_64-linux-gnu-",
    cross_tools: &[
        Need::program("x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu"),
        Need::file("/usr/x86_64-linux-gnu/lib/libc.a", "libc6-dev-amd64-cross"),
    ],
    qemu: "qemu-system-x86",
    machine: "q35",
    cpus: &["max"],
    // Copying a byte at a time, and a fifth level of page tables. 6.1's memmove hangs with FSRM
    // and no ERMS.
    less_slow_features: ",-erms,-fsrm,-fsrs,-la57",
    tpm_device: Some("tpm-tis"),
    // The TSC is the host's. Any other clock is a device, and each read takes QEMU's big lock.
    boot_arguments: "console=ttyS0 tsc=reliable no_timer_check",
    image_in_tree: "arch/x86/boot/bzImage",
    release: image::bzimage_release,
    payload: image::bzimage_payload,
};

pub const ARM64: Arch = Arch {
    name: "aarch64",
    debian: "arm64",
    tool_prefix: "aarch64-linux-gnu-",
    cross_tools: &[
        Need::program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
        Need::file("/usr/aarch64-linux-gnu/lib/libc.a", "libc6-dev-arm64-cross"),
    ],
    qemu: "qemu-system-arm",
    machine: "virt,gic-version=3",
    // QEMU's own algorithm for pointer authentication is far faster than the architecture's.
    cpus: &["max,pauth-impdef=on", "cortex-a72"],
    less_slow_features: "",
    // Debian's arm64 kernels have no driver for QEMU's TPM.
    tpm_device: None,
    boot_arguments: "console=ttyAMA0",
    image_in_tree: "arch/arm64/boot/Image",
    release: image::arm64_release,
    payload: image::arm64_btf,
};

/// The options that choose a guest's processor.
#[derive(clap::Args)]
pub struct Processor {
    /// The guest's architecture: x86-64 or arm64
    #[arg(long, default_value = "x86-64", value_parser = Arch::named)]
    pub arch: &'static Arch,
    /// The processor: max, or on arm64 cortex-a72, which has no pointer authentication
    #[arg(long, value_name = "MODEL", default_value = "max")]
    cpu: String,
}

impl Processor {
    /// The value of QEMU's `-cpu`.
    pub fn model(&self) -> Result<&'static str> {
        let name = |model: &&'static str| model.split(',').next().unwrap_or_default();
        let models = self.arch.cpus;
        let found = models.iter().find(|model| name(model) == self.cpu);
        found.copied().with_context(|| {
            format!(
                "{} guests have no processor `{}`\n  --cpu takes {}",
                self.arch.name,
                self.cpu,
                models.iter().map(name).collect::<Vec<_>>().join(" or ")
            )
        })
    }
}

impl Arch {
    pub fn named(name: &str) -> Result<&'static Self> {
        match name {
            "x86-64" | "x86_64" | "amd64" => Ok(&X86_64),
            "arm64" | "aarch64" => Ok(&ARM64),
            _ => bail!("the architectures are x86-64 and arm64"),
        }
    }

    pub fn is_host(&self) -> bool {
        self.name == std::env::consts::ARCH
    }

    pub fn rust_target(&self) -> String {
        format!("{}-unknown-linux-gnu", self.name)
    }

    pub fn default_cpu(&self) -> &'static str {
        self.cpus[0]
    }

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
