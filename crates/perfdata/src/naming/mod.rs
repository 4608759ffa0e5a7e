//! Turns addresses into frames, with symbols that are known to be of the recorded code.

mod cut;
mod entries;
mod given;
mod host;
mod identity;
mod kernel;
mod mapped;
mod missing;
mod table;
mod user;

use kflame_objects::{KernelSymbol, STUB_SUFFIX};
use kflame_profile::{Frame, FrameKind, UNKNOWN};

pub use self::entries::resumes_at_start;
use self::kernel::KernelFiles;
pub use self::mapped::{MappedFile, mapped_file};
use self::missing::Missing;
use self::user::UserFiles;
use crate::records::{Features, Link, Mode};
use crate::sideband::{ImageKind, Machine, Mapping};
use crate::{Error, Options};

/// In brackets after user addresses that lie in no mapping, so that they differ from the kernel's
/// unknown ones in pictures and tables too.
const UNMAPPED: &str = "unmapped";

pub struct Namer {
    kernel: KernelFiles,
    user: UserFiles,
    missing: Missing,
    keeps_offsets: bool,
}

impl Namer {
    pub fn new(options: &Options) -> Result<Self, Error> {
        options
            .symfs
            .as_deref()
            .map(given::check_symfs)
            .transpose()?;
        Ok(Self {
            kernel: KernelFiles::new(options)?,
            user: UserFiles::new(options.symfs.clone()),
            missing: Missing::default(),
            keeps_offsets: options.offsets,
        })
    }

    /// Whether naming a kernel frame now would wait for symbols, which are then being read.
    pub(crate) fn is_busy(&mut self, machine: &Machine) -> bool {
        self.kernel.is_busy(machine)
    }

    /// `mapping` is what [`Machine::mapping_at`] gave for the address.
    pub fn frame(
        &mut self,
        machine: &Machine,
        features: &Features,
        mode: Mode,
        mapping: Option<&Mapping>,
        address: u64,
    ) -> Result<Frame, Error> {
        self.link_frame(machine, features, mapping, Link::at(mode, address))
    }

    /// A return address is named by the call before it, but keeps its own offset.
    pub(crate) fn link_frame(
        &mut self,
        machine: &Machine,
        features: &Features,
        mapping: Option<&Mapping>,
        link: Link,
    ) -> Result<Frame, Error> {
        let Link {
            mode,
            address,
            callee,
        } = link;
        let is_past_start = address > mapping.map_or(0, |it| it.start);
        let mut frame = match callee.filter(|_| is_past_start) {
            None => self.frame_at(machine, features, mode, mapping, address)?,
            Some(callee) => {
                let mut call = self.frame_at(machine, features, mode, mapping, address - 1)?;
                call.offset = call.offset.and_then(|it| it.checked_add(1));
                // Looking must not count as having named something.
                let missing = std::mem::take(&mut self.missing);
                let next = self.frame_at(machine, features, mode, mapping, address);
                self.missing = missing;
                let next = next?;
                let is_mapped = mapping.is_none_or(|it| address - it.start < it.bytes);
                let resumes = is_mapped && next.offset == Some(0) && {
                    let core = self.kernel.core().filter(|_| mode == Mode::Kernel);
                    let callee = core.and_then(|it| it.symbol_at(callee));
                    resumes_at_start(&next.name, callee.map_or("", |it| it.0.name))
                };
                if resumes { next } else { call }
            }
        };
        frame.offset = frame.offset.filter(|_| self.keeps_offsets);
        Ok(frame)
    }

    fn frame_at(
        &mut self,
        machine: &Machine,
        features: &Features,
        mode: Mode,
        mapping: Option<&Mapping>,
        address: u64,
    ) -> Result<Frame, Error> {
        Ok(match (mode, mapping) {
            (Mode::Kernel, _) => {
                self.kernel.look(machine, features, Some(address))?;
                self.kernel_frame(machine, mapping, address)
            }
            (Mode::User, Some(mapping)) => self.user_frame(machine, features, mapping, address),
            (Mode::User, None) => unknown_user_frame(UNMAPPED.into()),
            (Mode::Other, _) => Frame::kernel(UNKNOWN),
        })
    }

    /// Where a symbol of the kernel itself lay in the recorded boot.
    pub fn kernel_address(
        &mut self,
        machine: &Machine,
        features: &Features,
        name: &str,
    ) -> Result<Option<u64>, Error> {
        self.kernel.look(machine, features, None)?;
        let core = self.kernel.core();
        Ok(core.and_then(|it| Some(it.symbols.address_of(name)?.wrapping_sub(it.shift))))
    }

    /// How many of the objects that were met gave no name at all.
    pub fn objects_without_symbols(&self) -> u64 {
        self.missing.objects()
    }

    /// The warnings about all that was named.
    pub fn finish(mut self, machine: &Machine) -> Result<Vec<String>, Error> {
        self.kernel.check_vmlinux(machine)?;
        self.kernel.warnings.extend(self.missing.warnings(machine));
        Ok(self.kernel.warnings)
    }

    fn kernel_frame(
        &mut self,
        machine: &Machine,
        mapping: Option<&Mapping>,
        address: u64,
    ) -> Frame {
        match mapping.map(|it| (it, machine.image(it.image))) {
            Some((mapping, image)) if image.kind == ImageKind::Generated => {
                KernelSymbol::generated(&image.name(), mapping.start).frame(address)
            }
            Some((mapping, image)) if image.kind == ImageKind::Module => {
                let module = image.name();
                let table = self.kernel.module(machine, mapping);
                let found = table.and_then(|table| {
                    // A module's own file does not name the module.
                    let listed_as = table.is_unmoved().then_some(module.as_str());
                    table
                        .symbol_at(address)
                        .filter(|(it, _)| it.module == listed_as)
                });
                self.missing.count(mapping.image, found.is_some());
                let within = address - mapping.start;
                let mut frame = found.map_or_else(|| Frame::kernel(UNKNOWN), function_frame);
                frame.namesake = frame.offset.map_or(0, |it| within.wrapping_sub(it));
                frame.offset = frame.offset.or(Some(within));
                frame.module = Some(module);
                frame
            }
            _ => self.core_frame(address),
        }
    }

    fn core_frame(&mut self, address: u64) -> Frame {
        self.missing.kernel |= self.kernel.core().is_none();
        let core = self.kernel.core().and_then(|it| it.symbol_at(address));
        // perf does not hear of a module that is loaded while it records. The addresses of BPF
        // programs are reused too soon for any kallsyms to be believed.
        let late_module = || {
            let table = self.kernel.given_listing().filter(|it| it.is_unmoved())?;
            // Past a module's last symbol may lie one that is not listed.
            let is_sure = |it: &KernelSymbol| !it.is_generated() && table.symbols.is_bounded(it);
            (table.symbol_at(address)).filter(|(it, _)| is_sure(it))
        };
        let found = core
            .filter(|(it, _)| it.module.is_none())
            .or_else(late_module);
        found.map_or_else(|| Frame::kernel(UNKNOWN), function_frame)
    }

    /// Where no function is known, the offset is that into the file.
    fn user_frame(
        &mut self,
        machine: &Machine,
        features: &Features,
        mapping: &Mapping,
        address: u64,
    ) -> Frame {
        let image = machine.image(mapping.image);
        let mut frame = unknown_user_frame(image.name());
        if image.kind == ImageKind::Anonymous {
            return frame;
        }
        let symbol = self.user.symbol_at(machine, features, mapping, address);
        // Even a stripped file names its stubs.
        if !(symbol.as_ref()).is_some_and(|it| it.name.ends_with(STUB_SUFFIX)) {
            self.missing.count(mapping.image, symbol.is_some());
        }
        if let Some(symbol) = symbol {
            frame.name = symbol.name;
            frame.namesake = symbol.start;
            frame.offset = Some(symbol.offset);
        } else if image.kind == ImageKind::File {
            frame.offset = mapping.offset.checked_add(address - mapping.start);
        }
        frame
    }
}

fn unknown_user_frame(module: String) -> Frame {
    Frame {
        module: Some(module),
        kind: FrameKind::User,
        ..Frame::kernel(UNKNOWN)
    }
}

fn function_frame((symbol, offset): (KernelSymbol, u64)) -> Frame {
    symbol.frame(symbol.address + offset)
}
