//! The running kernel's x86-64 instructions.

use std::cell::RefCell;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use kflame_kernel::{Function, Kernel, Symbol, Symbols};
use kflame_objects::Kcore;
use rustc_hash::FxHashMap;

const PAGE_BYTES: u64 = 4096;
const LONGEST_INSTRUCTION: u64 = 15;

/// Gives at most so many bytes from an address.
type Read = Box<dyn Fn(u64, u64) -> Vec<u8> + Send>;

/// What it has read once it keeps, so a kprobe that is set later does not show.
pub(crate) struct MachineCode {
    read: Read,
    pub symbols: Arc<Symbols>,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl MachineCode {
    pub fn new(read: Read, symbols: Arc<Symbols>) -> Self {
        Self {
            read,
            symbols,
            pages: RefCell::default(),
        }
    }

    /// The error says why there is none.
    pub fn of(kernel: &Kernel) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("only x86-64 code is followed".into());
        }
        let kcore = Kcore::open().map_err(|it| {
            format!(
                "/proc/kcore cannot be read: {}",
                kflame_profile::text::cause(&it)
            )
        })?;
        let read = move |address, bytes| kcore.read(address, bytes).unwrap_or_default();
        Ok(Self::new(
            Box::new(read),
            kernel.symbols_shared().map_err(|it| it.to_string())?,
        ))
    }

    pub fn at(&self, address: u64) -> Option<Instruction> {
        let (page, mut pages) = (address & !(PAGE_BYTES - 1), self.pages.borrow_mut());
        let bytes = pages
            .entry(page)
            .or_insert_with(|| (self.read)(page, PAGE_BYTES + LONGEST_INSTRUCTION));
        // Memory that is not mapped reads as zeros, which are an instruction too.
        let code = bytes
            .get((address - page) as usize..)
            .filter(|it| !it.starts_with(&[0, 0]))?;
        Some(Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode())
            .filter(|it| !it.is_invalid())
    }

    /// From a symbol to the next.
    pub fn instructions(&self, start: u64) -> impl Iterator<Item = Instruction> {
        let end = start + self.symbols.bytes_from(start).map_or(PAGE_BYTES, u64::from);
        std::iter::successors(self.at(start), |it| self.at(it.next_ip()))
            .take_while(move |it| it.ip() < end)
    }

    /// The symbol that holds an address, if that is the function at `start` or a cold part.
    pub fn part_of(&self, start: u64, address: u64) -> Option<Symbol<'_>> {
        self.symbols
            .containing(address)
            .filter(|it| it.address == start || it.name.contains(".cold"))
    }
}

/// The offset at which to hook an instruction inside a function: its own, or if it `may_move`, that
/// of a later one which runs just as often. The error is a cause and a next step.
pub fn probe_place(kernel: &Kernel, function: &Function, may_move: bool) -> Result<u32, String> {
    let wanted = function.address + u64::from(function.offset);
    if cfg!(target_arch = "aarch64") && !function.offset.is_multiple_of(4) {
        return Err("no instruction starts there\n  give a multiple of 4".into());
    }
    // Without the code, the kernel still refuses a place where no instruction starts.
    let Some(code) = MachineCode::of(kernel)
        .ok()
        .filter(|_| function.address != 0)
    else {
        return Ok(function.offset);
    };
    let offset = |address: u64| (address - function.address) as u32;
    let mut rest = code
        .instructions(function.address)
        .skip_while(|it| it.next_ip() <= wanted);
    let Some(first) = rest.next() else {
        return Ok(function.offset);
    };
    if first.ip() != wanted {
        let (before, after) = (offset(first.ip()), offset(first.next_ip()));
        return Err(format!(
            "no instruction starts there\n  the nearest instructions start at +{before:#x} and +{after:#x}"
        ));
    }
    // A kprobe reports the address after its int3, and so the unwinder takes the next instruction's rules.
    let moves_stack = |it: &Instruction| {
        it.len() == 1
            && matches!(
                it.mnemonic(),
                Mnemonic::Push | Mnemonic::Pop | Mnemonic::Leave
            )
    };
    let sound = [first].into_iter().chain(rest).find(|it| !moves_stack(it));
    match sound.filter(|it| it.mnemonic() != Mnemonic::Ret).map(|it| offset(it.ip())) {
        Some(sound) if may_move || sound == function.offset => Ok(sound),
        Some(sound) => Err(format!("the kernel cannot unwind from that instruction\n  +{sound:#x} runs just as often")),
        None => Err("the kernel cannot unwind from that instruction\n  hook the function itself, with `$retval`".into()),
    }
}
