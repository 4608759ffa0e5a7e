//! A frame, and what the machine needs to know of the code.

use crate::flow::{Exit, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub function: FunctionId,
    pub is_entry: bool,
    pub is_kernel: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// All of an object's code that has no symbol is one function, whose bounds are not known.
    Unnamed,
    /// The rare paths of a function, which the compiler moved away from it.
    ColdPart,
    /// Passes on a call or a jump, as a retpoline or a PLT stub does.
    Thunk,
    /// Is jumped to in place of returning.
    ReturnThunk,
    /// Can return again later, as `setjmp` does.
    SavesContext,
}

pub trait Symbols {
    fn place(&mut self, space: Space, address: u64) -> Place;

    /// Whether the branch at this address holds its own target.
    fn is_direct(&mut self, space: Space, address: u64) -> bool;

    /// Where an exception lands that comes out of the instruction with a byte at this address.
    fn landing_pad(&mut self, space: Space, address: u64) -> Option<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Called,
    /// The frame before it jumped here, and ends when this one does.
    TailCalled,
    /// The kernel was entered by a system call, an interrupt or an exception.
    Trapped,
    /// A signal's handler, or any other call from code that is not traced.
    Signalled,
    /// It was already running: its call, and the frames that belong before it, were not seen.
    Found {
        /// Control returned to it, so it is the caller of the found frame that was just popped.
        is_caller: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub function: FunctionId,
    pub how: How,
    pub is_kernel: bool,
    /// How the frame before it was left, where that was seen. A tail call has none.
    pub exit: Option<Exit>,
    /// The thunk that it broke into.
    pub(super) broke_into: Option<Detour>,
    /// Where its last `setjmp` returned.
    pub(super) landing: Option<u64>,
    /// It has called into its own body, so a return need not end it.
    pub(super) has_inner_call: bool,
    /// A signal's handler has returned to it, and its system call ends the signal.
    pub(super) ends_signal: bool,
}

/// A branch that has gone into a thunk and not yet come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Detour {
    /// `None` if the trace starts inside.
    pub exit: Option<Exit>,
    pub returns: bool,
}

impl Call {
    pub(super) fn new(place: Place, how: How, exit: Option<Exit>) -> Self {
        Self {
            function: place.function,
            how,
            is_kernel: place.is_kernel,
            exit,
            broke_into: None,
            landing: None,
            has_inner_call: false,
            ends_signal: false,
        }
    }
}
