//! The kernel's helper functions, by their numbers in `linux/bpf.h`.

use std::cell::RefCell;
use std::ops::Range;

use super::{CONTEXT, Machine, is_kernel};

/// Numbers for what is no helper in the kernel.
pub const BEGIN: u32 = 1000;
pub const CAST: u32 = 1001;
pub const LOAD: u32 = 1002;
pub const LOAD_CONTEXT: u32 = 1003;

const EFAULT: u64 = -14_i64 as u64;
const EINVAL: u64 = -22_i64 as u64;

#[derive(Default)]
pub struct State {
    pub machine: Machine,
    /// Addresses in this process that helpers may write to.
    pub writable: Vec<Range<u64>>,
    pub helper_reads: usize,
}

thread_local! {
    /// rbpf takes plain functions, with no state of their own.
    pub static STATE: RefCell<State> = RefCell::default();
}

pub const ALL: [(u32, rbpf::ebpf::Helper); 14] = [
    (8, |_, _, _, _, _| with(|machine| machine.cpu.into())),
    (14, |_, _, _, _, _| {
        with(|machine| pack((machine.pid, machine.tid)))
    }),
    (16, |to, size, _, _, _| comm(to, size)),
    (35, |_, _, _, _, _| with(|machine| machine.task)),
    (112, |to, size, from, _, _| read(to, size, from, false)),
    (113, |to, size, from, _, _| read(to, size, from, true)),
    (114, |to, size, from, _, _| {
        read_string(to, size, from, false)
    }),
    (115, |to, size, from, _, _| {
        read_string(to, size, from, true)
    }),
    (120, |_, _, to, size, _| namespace_ids(to, size)),
    (154, |variable, _, _, _, _| {
        Machine::per_cpu_address(variable as u32)
    }),
    (BEGIN, |stack_top, _, _, _, _| begin(stack_top)),
    (CAST, |address, _, _, _, _| address),
    (LOAD, |address, size, _, _, _| load(address, size)),
    (LOAD_CONTEXT, |address, size, _, _, _| {
        load_context(address, size)
    }),
];

fn with<T>(body: impl FnOnce(&Machine) -> T) -> T {
    STATE.with_borrow(|state| body(&state.machine))
}

fn pack((pid, tid): (u32, u32)) -> u64 {
    u64::from(pid) << 32 | u64::from(tid)
}

fn put(to: u64, bytes: &[u8]) {
    let fits = |range: &Range<u64>| range.start <= to && to + bytes.len() as u64 <= range.end;
    assert!(
        STATE.with_borrow(|state| state.writable.iter().any(fits)),
        "a helper writes out of bounds"
    );
    // SAFETY: the bytes lie in the interpreter's stack or the buffer, which outlive the run.
    unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), to as *mut u8, bytes.len()) };
}

fn fail(to: u64, size: u64, error: u64) -> u64 {
    put(to, &vec![0; size as usize]);
    error
}

fn begin(stack_top: u64) -> u64 {
    let stack = stack_top - kflame_filter::emit::STACK_BYTES as u64..stack_top;
    STATE.with_borrow_mut(|state| state.writable.push(stack.clone()));
    put(stack.start, &[0x5a; kflame_filter::emit::STACK_BYTES]);
    0
}

fn comm(to: u64, size: u64) -> u64 {
    assert_eq!(size, 16);
    put(to, &with(|machine| [&machine.comm[..], &[0]].concat()));
    0
}

fn namespace_ids(to: u64, size: u64) -> u64 {
    let Some(ids) = with(|machine| machine.namespace_ids) else {
        return fail(to, size, EINVAL);
    };
    put(to, &pack(ids).to_le_bytes());
    0
}

fn read(to: u64, size: u64, from: u64, kernel: bool) -> u64 {
    STATE.with_borrow_mut(|state| state.helper_reads += 1);
    match with(|machine| machine.bytes(from, size as usize)) {
        Some(bytes) if is_kernel(from) == kernel => put(to, &bytes),
        _ => return fail(to, size, EFAULT),
    }
    0
}

fn read_string(to: u64, size: u64, from: u64, kernel: bool) -> u64 {
    STATE.with_borrow_mut(|state| state.helper_reads += 1);
    match with(|machine| machine.string(from, size as usize)) {
        Some(mut bytes) if is_kernel(from) == kernel => {
            *bytes.last_mut().expect("the size is not 0") = 0;
            put(to, &bytes);
            bytes.len() as u64
        }
        _ => fail(to, size, EFAULT),
    }
}

/// A direct load gives 0 for a user's address, and when it faults.
fn load(address: u64, size: u64) -> u64 {
    assert!(
        is_kernel(address) || !with(|machine| machine.has_no_guard),
        "a load from a user's address is not guarded"
    );
    let value = with(|machine| machine.integer(address, size as usize));
    value.filter(|_| is_kernel(address)).unwrap_or(0)
}

fn load_context(address: u64, size: u64) -> u64 {
    let context = CONTEXT..CONTEXT + with(|machine| machine.context_bytes) as u64;
    assert!(
        context.contains(&address) && address + size <= context.end,
        "a load leaves the context"
    );
    assert!(
        address.is_multiple_of(size),
        "a load from the context is not aligned"
    );
    load(address, size)
}
