//! Gives each function of a recording a number, and tells the stack machine what it is.

use std::hash::BuildHasher;

use kflame_objects::{LandingPads, STUB_SUFFIX, open_regular};
use kflame_perfdata::Error;
use kflame_perfdata::naming::resumes_at_start;
use kflame_perfdata::records::Mode;
use kflame_profile::{Frame, UNKNOWN};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::flow::{Kind, Space};
use crate::machine::{FunctionId, Place, Role, Symbols};
use crate::recording::{CodeFile, Names, Recording, mode_of};

const RECENT_SLOTS: usize = 1 << 12;
const MOST_REMEMBERED: usize = 1 << 19;

pub struct Functions<'a> {
    pub recording: &'a Recording,
    names: Names,
    frames: Vec<Frame>,
    numbers: FxHashMap<Frame, FunctionId>,
    /// Each slot has the last address with its hash.
    recent: Vec<Option<(Space, u64, Place)>>,
    /// With the offset that [`Self::locate`] gives.
    located: FxHashMap<(Space, u64), (Place, Option<u64>)>,
    direct: FxHashMap<(Space, u64), bool>,
    landing_pads: FxHashMap<&'a CodeFile, Option<LandingPads>>,
    error: Option<Error>,
}

impl<'a> Functions<'a> {
    pub fn new(recording: &'a Recording, names: Names) -> Self {
        Self {
            recording,
            names,
            frames: Vec::new(),
            numbers: FxHashMap::default(),
            recent: vec![None; RECENT_SLOTS],
            located: FxHashMap::default(),
            direct: FxHashMap::default(),
            landing_pads: FxHashMap::default(),
            error: None,
        }
    }

    /// It has no offset.
    pub fn frame(&self, function: FunctionId) -> &Frame {
        &self.frames[function.0 as usize]
    }

    /// The offset is into the function or, if that has no name, into its file.
    pub fn locate(&mut self, space: Space, address: u64) -> (FunctionId, Option<u64>) {
        let (place, offset) = self.located(space, address);
        (place.function, offset)
    }

    /// The functions of a stack that an unwinder gave, innermost first. A return address is in
    /// the function of the call before it.
    pub fn locate_stack(&mut self, space: Space, stack: &[u64]) -> Vec<FunctionId> {
        let mut functions: Vec<FunctionId> = Vec::new();
        for &address in stack {
            let (mut function, offset) = self.locate(space, address);
            if let Some(&callee) = functions.last() {
                let [name, callee] = [function, callee].map(|it| &self.frame(it).name);
                if offset != Some(0) || !resumes_at_start(name, callee) {
                    function = self.locate(space, address.saturating_sub(1)).0;
                }
            }
            functions.push(function);
        }
        functions
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The warnings about all that was named.
    pub fn finish(self) -> Result<Vec<String>, Error> {
        self.error.map_or_else(|| self.names.finish(), Err)
    }

    fn located(&mut self, space: Space, address: u64) -> (Place, Option<u64>) {
        if let Some(&known) = self.located.get(&(space, address)) {
            return known;
        }
        let named = self.names.frame(self.recording, space, address);
        let mut frame = named.unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            Frame::kernel(UNKNOWN)
        });
        let offset = frame.offset.take();
        let role = match role_of(&frame.name) {
            Role::Unnamed if self.is_stub(space, address) => Role::Thunk,
            _ if frame.name.ends_with(STUB_SUFFIX) => Role::Thunk,
            role => role,
        };
        let is_entry = offset == Some(0) && frame.name != UNKNOWN;
        let function = *self.numbers.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            FunctionId(self.frames.len() as u32 - 1)
        });
        let place = Place {
            function,
            is_entry,
            is_kernel: mode_of(address) == Mode::Kernel,
            role,
        };
        if self.located.len() == MOST_REMEMBERED {
            self.located.clear();
        }
        self.located.insert((space, address), (place, offset));
        (place, offset)
    }

    /// A PLT stub that has no name is still an indirect jump, after at most a landing mark.
    fn is_stub(&self, space: Space, address: u64) -> bool {
        const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
        let is_marked = self.recording.read_code(space, address, &mut [0; 4]) == ENDBR64;
        let jump = address.wrapping_add(4 * u64::from(is_marked));
        let jump = self.recording.instruction(space, jump);
        jump.is_some_and(|it| it.branch == Some(Kind::Jump) && it.target.is_none())
    }
}

impl Symbols for Functions<'_> {
    fn place(&mut self, space: Space, address: u64) -> Place {
        let slot = FxBuildHasher.hash_one(address) as usize % RECENT_SLOTS;
        match self.recent[slot] {
            Some((its_space, at, place)) if at == address && its_space == space => place,
            _ => {
                let place = self.located(space, address).0;
                self.recent[slot] = Some((space, address, place));
                place
            }
        }
    }

    fn landing_pad(&mut self, space: Space, address: u64) -> Option<u64> {
        let source = self.recording.source(space, address);
        let source = source.filter(|_| mode_of(address) == Mode::User)?;
        let read = || LandingPads::read(&open_regular(&source.file.path, |_| true).ok()?);
        let pads = self.landing_pads.entry(source.file).or_insert_with(read);
        let offset = source.offset + (address - source.addresses.start);
        Some(address.wrapping_add(pads.as_ref()?.distance_from(offset)?))
    }

    fn is_direct(&mut self, space: Space, address: u64) -> bool {
        if self.direct.len() == MOST_REMEMBERED {
            self.direct.clear();
        }
        let branch = || self.recording.instruction(space, address);
        *(self.direct.entry((space, address)))
            .or_insert_with(|| branch().is_some_and(|it| it.target.is_some()))
    }
}

pub fn role_of(name: &str) -> Role {
    const THUNKS: [&str; 3] = [
        "__x86_indirect_",
        "__llvm_retpoline_",
        "__llvm_slsblr_thunk_",
    ];
    match name.trim_start_matches('_') {
        UNKNOWN => Role::Unnamed,
        "setjmp" | "sigsetjmp" | "getcontext" => Role::SavesContext,
        "srso_safe_ret" | "srso_alias_safe_ret" | "x86_return_skl" => Role::ReturnThunk,
        bare if bare.ends_with("_return_thunk") && !bare.starts_with("set_") => Role::ReturnThunk,
        _ if THUNKS.iter().any(|it| name.starts_with(it)) => Role::Thunk,
        _ if name.contains(".cold") => Role::ColdPart,
        _ => Role::Plain,
    }
}
