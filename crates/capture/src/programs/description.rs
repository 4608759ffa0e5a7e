//! All that the kernel says of a program, in the form that perf saves, so one parser reads both.

use std::io;
use std::os::fd::OwnedFd;

use libbpf_rs::libbpf_sys::{self as sys, bpf_prog_info};

use super::HeldProgram;
use crate::bpf::{fill_info, info_of, owned_fd};
use crate::error::{During, Error};

pub struct Description {
    /// A `struct bpf_prog_info`, with offsets into `data` in place of pointers.
    pub info: Vec<u8>,
    /// perf's bit for each array that the kernel filled.
    pub arrays: u64,
    pub data: Vec<u8>,
    /// Empty if it has none.
    pub btf: Vec<u8>,
}

/// perf's bit for each array, its pointer and its size.
fn arrays(it: &mut bpf_prog_info) -> [(u32, &mut u64, usize); 7] {
    let bytes = |count: u32, each: u32| count as usize * each as usize;
    let functions = bytes(it.nr_func_info, it.func_info_rec_size);
    let lines = bytes(it.nr_line_info, it.line_info_rec_size);
    let line_addresses = bytes(it.nr_jited_line_info, it.jited_line_info_rec_size);
    [
        (0, &mut it.jited_prog_insns, bytes(it.jited_prog_len, 1)),
        (3, &mut it.jited_ksyms, bytes(it.nr_jited_ksyms, 8)),
        (4, &mut it.jited_func_lens, bytes(it.nr_jited_func_lens, 4)),
        (5, &mut it.func_info, functions),
        (6, &mut it.line_info, lines),
        (7, &mut it.jited_line_info, line_addresses),
        (8, &mut it.prog_tags, bytes(it.nr_prog_tags, 8)),
    ]
}

impl HeldProgram {
    /// The kernel copies the code from where it runs, with every patch that it has made since.
    pub fn describe(&self) -> Result<Description, Error> {
        self.read_description().during("read a BPF program")
    }

    fn read_description(&self) -> io::Result<Description> {
        let mut info: bpf_prog_info = info_of(&self.descriptor)?;
        (info.xlated_prog_len, info.nr_map_ids) = (0, 0);
        if info.ifindex != 0 {
            // Its code is a network card's.
            (info.jited_prog_len, info.nr_jited_func_lens) = (0, 0);
        }
        let mut data = vec![0u8; arrays(&mut info).iter().map(|it| it.2).sum()];
        let start = data.as_mut_ptr() as u64;
        let mut next = start;
        for (_, pointer, bytes) in arrays(&mut info) {
            *pointer = if bytes == 0 { 0 } else { next };
            next += bytes as u64;
        }
        // SAFETY: each array that is asked for has its own part of `data`.
        unsafe { fill_info(&self.descriptor, &mut info) }?;
        let mut filled = 0;
        // The kernel clears the pointer to what it hides.
        for (bit, pointer, _) in arrays(&mut info).into_iter().filter(|it| *it.1 != 0) {
            *pointer -= start;
            filled |= 1 << bit;
        }
        // SAFETY: the structure holds only integers, and its padding is spelt out as fields.
        let bytes: [u8; size_of::<bpf_prog_info>()] = unsafe { std::mem::transmute(info) };
        Ok(Description {
            info: bytes.into(),
            arrays: filled,
            data,
            btf: match info.btf_id {
                0 => Vec::new(),
                id => read_btf(id)?,
            },
        })
    }
}

pub(super) fn open_btf(id: u32) -> io::Result<(OwnedFd, sys::bpf_btf_info)> {
    // SAFETY: it takes a plain number.
    let object = owned_fd(unsafe { sys::bpf_btf_get_fd_by_id(id) })?;
    info_of(&object).map(|info| (object, info))
}

fn read_btf(id: u32) -> io::Result<Vec<u8>> {
    let (object, sizes) = open_btf(id)?;
    let mut bytes = vec![0u8; sizes.btf_size as usize];
    let mut info = sys::bpf_btf_info {
        btf: bytes.as_mut_ptr() as u64,
        btf_size: sizes.btf_size,
        ..Default::default()
    };
    // SAFETY: the buffer is as long as it says.
    unsafe { fill_info(&object, &mut info) }?;
    Ok(bytes)
}
