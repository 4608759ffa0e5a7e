//! libipt's stack of return addresses.
//!
//! Every return takes an address off that stack, as in perf's decoder, but libipt takes one only
//! if the return is compressed. After a retpoline or a context switch it would send the next
//! compressed return to the wrong place. It has no function that mends this.

use std::ffi::c_void;

use libipt_sys as sys;

/// Where `struct pt_block_decoder` has its `retstack`, in this version, on 64-bit machines.
const VERSION: (u8, u8, u16) = (2, 1, 2);
const STACK_OFFSET: usize = 2056;
/// Where that has its `top`.
const TOP_OFFSET: usize = 520;

unsafe extern "C" {
    /// It leaves an empty stack alone.
    fn pt_retstack_pop(stack: *mut c_void, address: *mut u64) -> i32;
}

pub struct Returns(*mut c_void);

impl Returns {
    /// `None` with a libipt whose layout is not known; the tests of retpolines then fail.
    ///
    /// # Safety
    /// The decoder must outlive it.
    pub unsafe fn of(decoder: *mut sys::pt_block_decoder) -> Option<Self> {
        // SAFETY: it takes no arguments.
        let it = unsafe { sys::pt_library_version() };
        let is_known = (it.major, it.minor, it.patch) == VERSION && usize::BITS == 64;
        is_known.then(|| Self(decoder.cast::<c_void>().wrapping_byte_add(STACK_OFFSET)))
    }

    /// Changes with each push and pop.
    pub fn top(&self) -> u8 {
        // SAFETY: it lies within the decoder.
        unsafe { self.0.byte_add(TOP_OFFSET).cast::<u8>().read() }
    }

    pub fn pop(&mut self) {
        // SAFETY: the stack lies within the decoder, and the address is optional.
        unsafe { pt_retstack_pop(self.0, std::ptr::null_mut()) };
    }
}
