//! The one way from an address in the kernel to a frame, wherever its symbol came from.

use kflame_profile::{Frame, FrameKind, bpf_program_name};

/// A named place in the kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSymbol<'a> {
    pub name: &'a str,
    /// `None` for the kernel proper; `bpf` for BPF programs and trampolines.
    pub module: Option<&'a str>,
    /// Zero when the kernel hides addresses.
    pub address: u64,
}

impl<'a> KernelSymbol<'a> {
    /// Code that was made at run time, for a source that names no module for it.
    pub fn generated(name: &'a str, address: u64) -> Self {
        let module = Some("bpf");
        Self {
            name,
            module,
            address,
        }
    }

    /// Whether its code was made at run time, as BPF programs and trampolines are. Other code can
    /// take its addresses at any moment.
    pub fn is_generated(&self) -> bool {
        self.module
            .is_some_and(|it| it == "bpf" || it.starts_with("__builtin__"))
    }

    /// The frame of an address in its code, with the offset.
    pub fn frame(&self, address: u64) -> Frame {
        let is_program = bpf_program_name(self.name).is_some();
        let stays = !is_program && !self.is_generated();
        Frame {
            kind: if is_program {
                FrameKind::Bpf
            } else {
                FrameKind::Kernel
            },
            module: self.module.filter(|_| stays).map(Into::into),
            offset: Some(address.wrapping_sub(self.address)),
            namesake: if stays { self.address } else { 0 },
            ..Frame::kernel(self.name)
        }
    }
}
