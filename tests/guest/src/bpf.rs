//! BPF programs that are not kflame's, and the maps of a child process.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io, thread};

use crate::kernel::{TRACEFS, read};
use crate::process::Process;

const MAP_CREATE: libc::c_long = 0;
const MAP_LOOKUP_ELEM: libc::c_long = 1;
const PROG_LOAD: libc::c_long = 5;
const OBJ_GET: libc::c_long = 7;
const PROG_TEST_RUN: libc::c_long = 10;
const PROG_GET_NEXT_ID: libc::c_long = 11;
const MAP_GET_NEXT_ID: libc::c_long = 12;
const MAP_GET_FD_BY_ID: libc::c_long = 14;
const OBJ_GET_INFO_BY_FD: libc::c_long = 15;
const RAW_TRACEPOINT_OPEN: libc::c_long = 17;

/// The kernel function that [`run_once`]'s program calls.
pub const HELPER: &str = "bpf_get_numa_node_id";

/// # Safety
/// `attr` must be the start of `union bpf_attr` for `command`, and its pointers must be valid.
unsafe fn bpf<T>(command: libc::c_long, attr: &mut T) -> io::Result<i32> {
    // SAFETY: the caller vouches for attr.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attr, size_of::<T>()) };
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result as i32)
    }
}

/// Runs `work` beside tasks that are mostly where the kernel skips the kprobes of their CPU.
pub fn while_maps_are_read<T>(work: impl FnOnce() -> T) -> T {
    const ARRAY: u32 = 2;
    const BYTES: usize = 1 << 20;
    // SAFETY: attr is {type, key size, value size, entries}, and the result is a new descriptor.
    let map =
        unsafe { OwnedFd::from_raw_fd(bpf(MAP_CREATE, &mut [ARRAY, 4, BYTES as u32, 1]).unwrap()) };
    let is_over = AtomicBool::new(false);
    let read = || {
        let (key, mut value) = (0_u32, vec![0_u8; BYTES]);
        let mut attr = [
            map.as_raw_fd() as u64,
            &raw const key as u64,
            value.as_mut_ptr() as u64,
        ];
        while !is_over.load(Relaxed) {
            // SAFETY: attr is {map, key, value}, and both outlive the call.
            unsafe { bpf(MAP_LOOKUP_ELEM, &mut attr) }.unwrap();
        }
    };
    thread::scope(|scope| {
        (0..2).for_each(|_| _ = scope.spawn(read));
        let result = work();
        is_over.store(true, Relaxed);
        result
    })
}

/// The ids of the loaded programs.
pub fn program_ids() -> BTreeSet<u32> {
    ids(PROG_GET_NEXT_ID)
}

pub fn map_ids() -> BTreeSet<u32> {
    ids(MAP_GET_NEXT_ID)
}

fn ids(get_next: libc::c_long) -> BTreeSet<u32> {
    let next = |after: &u32| {
        let mut attr = [*after, 0, 0];
        // SAFETY: attr is {start_id, next_id, open_flags}.
        unsafe { bpf(get_next, &mut attr) }.ok().map(|_| attr[1])
    };
    std::iter::successors(next(&0), next).collect()
}

#[repr(C)]
#[derive(Default)]
struct Load {
    program_type: u32,
    instruction_count: u32,
    instructions: u64,
    licence: u64,
    log_and_flags: [u32; 6],
    name: [u8; 16],
}

#[repr(C)]
#[derive(Default)]
struct TestRun {
    program: u32,
    result: u32,
    size_in: u32,
    size_out: u32,
    data_in: u64,
    data_out: u64,
    repeat: u32,
    duration: u32,
}

/// Loads a program called `name`, has it call [`HELPER`] `calls` times, and unloads it.
pub fn run_once(name: &str, calls: u32) -> io::Result<()> {
    const SOCKET_FILTER: u32 = 1;
    // call bpf_get_numa_node_id; exit
    let instructions: [u64; 2] = [0x85 | 42 << 32, 0x95];
    let mut load = Load {
        program_type: SOCKET_FILTER,
        instruction_count: instructions.len() as u32,
        instructions: instructions.as_ptr() as u64,
        licence: c"Dual MIT/GPL".as_ptr() as u64,
        ..Load::default()
    };
    load.name[..name.len()].copy_from_slice(name.as_bytes());
    // SAFETY: the instructions and the licence outlive the call, which returns a new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &mut load)?) };

    let packet = [0u8; 64];
    let mut run = TestRun {
        program: program.as_raw_fd() as u32,
        size_in: packet.len() as u32,
        data_in: packet.as_ptr() as u64,
        repeat: calls,
        ..TestRun::default()
    };
    // SAFETY: the packet outlives the call, and no output is asked for.
    unsafe { bpf(PROG_TEST_RUN, &mut run) }.map(drop)
}

#[repr(C)]
#[derive(Default)]
struct MapInfo {
    type_to_flags: [u32; 6],
    name: [u8; 16],
}

#[repr(C)]
struct InfoRequest {
    object: u32,
    info_bytes: u32,
    info: u64,
}

/// Opens the map called `name` among those that `owner` holds.
pub fn map_of(owner: &Process, name: &str) -> OwnedFd {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", owner.id())).expect("list fdinfo");
    let map_id = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).ok()?;
        let id = text.lines().find_map(|line| line.strip_prefix("map_id:"))?;
        id.trim().parse().ok()
    };
    descriptors
        .flatten()
        .filter_map(map_id)
        .map(|id| open_map(id).expect("open a map by its id"))
        .find(|map| map_name(map).expect("read a map's name") == name)
        .unwrap_or_else(|| panic!("no map `{name}` in {owner}"))
}

fn open_map(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: attr is {map_id, next_id, open_flags}, and the call returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(bpf(MAP_GET_FD_BY_ID, &mut [id, 0, 0])?) })
}

fn map_name(map: &OwnedFd) -> io::Result<String> {
    let mut info = MapInfo::default();
    let mut request = InfoRequest {
        object: map.as_raw_fd() as u32,
        info_bytes: size_of::<MapInfo>() as u32,
        info: &raw mut info as u64,
    };
    // SAFETY: info outlives the call, and is as large as the request says.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }?;
    Ok(String::from_utf8_lossy(&info.name)
        .trim_end_matches('\0')
        .to_owned())
}

#[repr(C)]
struct TextAndNumber(u64, u32, u32);

/// Opens the program that is pinned at a path.
pub fn pinned(path: &str) -> OwnedFd {
    let path = CString::new(path).expect("a path without NUL");
    let mut attr = TextAndNumber(path.as_ptr() as u64, 0, 0);
    // SAFETY: attr is {pathname, bpf_fd, file_flags}, and the call returns a new descriptor.
    unsafe { OwnedFd::from_raw_fd(bpf(OBJ_GET, &mut attr).expect("open a pinned program")) }
}

/// Links a program to a raw tracepoint, or with no name to the function that it was loaded for.
pub fn link(program: &OwnedFd, tracepoint: Option<&CStr>) -> OwnedFd {
    let name = tracepoint.map_or(0, |it| it.as_ptr() as u64);
    let mut attr = TextAndNumber(name, program.as_raw_fd() as u32, 0);
    // SAFETY: attr is {name, prog_fd}, and the call returns a new descriptor.
    unsafe { OwnedFd::from_raw_fd(bpf(RAW_TRACEPOINT_OPEN, &mut attr).expect("link a program")) }
}

/// Attaches a program to a trace event such as `syscalls/sys_enter_read`, the old way.
pub fn attach_to_event(program: &OwnedFd, event: &str) -> OwnedFd {
    const TRACEPOINT_OF_64_BYTES: u64 = 2 | 64 << 32;
    const IOC_SET_BPF: libc::c_ulong = 0x4004_2408;
    let id = read(&format!("{TRACEFS}/events/{event}/id"));
    let attr = [
        TRACEPOINT_OF_64_BYTES,
        id.trim().parse().expect("an id"),
        0,
        0,
        0,
        0,
        0,
        0,
    ];
    // SAFETY: attr is the first version of perf_event_attr, and the call returns a new descriptor.
    unsafe {
        let event = libc::syscall(libc::SYS_perf_event_open, &attr, -1, 0, -1, 8) as i32;
        let attached = libc::ioctl(event, IOC_SET_BPF as _, program.as_raw_fd());
        assert_eq!(attached, 0, "{}", io::Error::last_os_error());
        OwnedFd::from_raw_fd(event)
    }
}
