//! A relocated program that is loaded once for each hook, behind instructions made for that hook.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use kflame_filter::insn::{self, Insn, R0, R1};
use libbpf_rs::libbpf_sys::{self as sys, bpf_func_info};
use libbpf_rs::{AsRawLibbpf, OpenProgramMut};

use super::specialise::{Program, Settings, specialise};
use super::types::{context, placeholder};
use super::{owned_fd, until_nul};

const CALL: u8 = (sys::BPF_JMP | sys::BPF_CALL) as u8;
/// In the source register, marks a call to a function of the same program.
const PSEUDO_CALL: insn::Reg = R1;
const LOAD_64_BITS: u8 = (sys::BPF_LD | sys::BPF_IMM | sys::BPF_DW) as u8;
/// In the source register, these say what the 64 bits are to be.
const MAP: u8 = sys::BPF_PSEUDO_MAP_FD as u8;
const MAP_VALUE: u8 = sys::BPF_PSEUDO_MAP_VALUE as u8;
/// The verifier gives up at any signal, even SIGSTOP or a suspend, and libbpf tries only five times.
const LOAD_ATTEMPTS: i32 = 10_000;
const LOG_BYTES: usize = 1 << 24;
const LOG_LINES_SHOWN: usize = 6;

pub(crate) struct Template {
    name: &'static str,
    instructions: Vec<Insn>,
    functions: Vec<bpf_func_info>,
    btf: RawFd,
    /// The BTF type that generated functions borrow.
    generated_type: u32,
    pub(super) settings: Arc<[Settings]>,
    /// The code for [`Placeholder::Context`], unless a hook has its own.
    pub(super) context: Option<Arc<[Insn]>>,
}

/// A call in a template that generated code answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Placeholder {
    Filter,
    Values,
    Operands,
    Context,
    Part,
    IsInside,
}

/// Each with its number, and its answer if it has no code.
const PLACEHOLDERS: [(Placeholder, placeholder, u32); 6] = [
    (Placeholder::Filter, placeholder::PLACEHOLDER_FILTER, 1),
    (Placeholder::Values, placeholder::PLACEHOLDER_VALUES, 0),
    (Placeholder::Operands, placeholder::PLACEHOLDER_OPERANDS, 0),
    (
        Placeholder::Context,
        placeholder::PLACEHOLDER_CONTEXT,
        context::CONTEXT_UNKNOWN.0,
    ),
    (Placeholder::Part, placeholder::PLACEHOLDER_PART, 0),
    (Placeholder::IsInside, placeholder::PLACEHOLDER_IS_INSIDE, 0),
];

/// The generated code of one program. Each run of instructions falls off its end.
#[derive(Clone, Copy, Default)]
pub(crate) struct Parts<'a> {
    /// Runs first, and leaves the template's arguments in place.
    pub prologue: &'a [Insn],
    pub functions: &'a [(Placeholder, &'a [Insn])],
}

/// What the kernel must know of a program's hook when it is loaded.
#[derive(Clone, Copy)]
pub(crate) struct LoadTarget<'a> {
    pub program_type: u32,
    pub attach_type: u32,
    pub btf_id: u32,
    pub module_btf: Option<BorrowedFd<'a>>,
}

impl LoadTarget<'_> {
    pub const fn of_type(program_type: u32) -> Self {
        Self {
            program_type,
            attach_type: 0,
            btf_id: 0,
            module_btf: None,
        }
    }

    /// By the BTF id of the function `bpf_iter_NAME`.
    pub const fn iterator(btf_id: u32) -> Self {
        Self {
            attach_type: sys::BPF_TRACE_ITER,
            btf_id,
            ..Self::of_type(sys::BPF_PROG_TYPE_TRACING)
        }
    }
}

pub(crate) struct LoadError {
    pub cause: io::Error,
    /// The verifier's last words.
    pub log: Vec<String>,
}

impl Template {
    pub(super) fn copy(
        name: &'static str,
        program: &OpenProgramMut<'_>,
        btf: RawFd,
        generated_type: u32,
    ) -> Self {
        let raw = program.as_libbpf_object().as_ptr();
        // SAFETY: libbpf keeps this many records there until the program is loaded.
        let functions = unsafe {
            match sys::bpf_program__func_info_cnt(raw) as usize {
                0 => Vec::new(),
                count => {
                    std::slice::from_raw_parts(sys::bpf_program__func_info(raw), count).to_vec()
                }
            }
        };
        Self {
            name,
            instructions: program.insns().iter().map(from_libbpf).collect(),
            generated_type,
            functions,
            btf,
            settings: Arc::default(),
            context: None,
        }
    }

    /// Makes each mention of a one-entry array stand for its value, as a global variable's does.
    pub(super) fn address_value_of(&mut self, map: RawFd) {
        let address_of = |it: &&mut Insn| {
            it.code == LOAD_64_BITS && it.registers >> 4 == MAP && it.immediate == map
        };
        for load in self.instructions.iter_mut().filter(address_of) {
            load.registers = load.registers & 0xf | MAP_VALUE << 4;
        }
    }

    pub fn name(&self) -> &str {
        self.name
    }

    pub fn load(&self, parts: &Parts<'_>, target: LoadTarget<'_>) -> Result<OwnedFd, LoadError> {
        self.load_logged(parts, target, &mut []).map_err(|cause| {
            let mut log = vec![0; LOG_BYTES];
            let again = self.load_logged(parts, target, &mut log);
            // An older kernel keeps the start of a log that does not fit, which says nothing.
            let overflowed = again.is_err_and(|it| it.raw_os_error() == Some(libc::ENOSPC));
            let log = match overflowed && cause.raw_os_error() == Some(libc::E2BIG) {
                true => vec!["the program is too complex".to_owned()],
                false => last_words(&log),
            };
            LoadError { cause, log }
        })
    }

    fn link(&self, parts: &Parts<'_>) -> Program {
        let mut code = [parts.prologue, &self.instructions].concat();
        let mut functions = self.functions.clone();
        for function in functions.iter_mut().skip(1) {
            function.insn_off += parts.prologue.len() as u32;
        }
        let template = parts.prologue.len()..code.len();
        let shared = self.context.as_deref().map(|it| (Placeholder::Context, it));
        for (kind, number, default) in PLACEHOLDERS {
            let default = [insn::mov(R0, default as i32)];
            let given = parts
                .functions
                .iter()
                .chain(&shared)
                .find(|it| it.0 == kind);
            let body = given.map_or(&default[..], |it| it.1);
            let (start, mut called) = (code.len(), false);
            for at in template.clone() {
                if code[at] == Insn::new(CALL, R0, R0, 0, number.0 as i32) {
                    called = body.len() > 1;
                    code[at] = match body {
                        &[constant] => constant,
                        _ => Insn::new(CALL, R0, PSEUDO_CALL, 0, (start - at - 1) as i32),
                    };
                }
            }
            if called {
                code.extend(body.iter().copied().chain([insn::exit()]));
                functions.push(bpf_func_info {
                    insn_off: start as u32,
                    type_id: self.generated_type,
                });
            }
        }
        specialise(Program { code, functions }, &self.settings)
    }

    fn load_logged(
        &self,
        parts: &Parts<'_>,
        target: LoadTarget<'_>,
        log: &mut [u8],
    ) -> io::Result<OwnedFd> {
        let Program {
            code: instructions,
            functions,
        } = self.link(parts);
        let mut options = sys::bpf_prog_load_opts {
            sz: size_of::<sys::bpf_prog_load_opts>() as _,
            attempts: LOAD_ATTEMPTS,
            prog_flags: match target.program_type {
                sys::BPF_PROG_TYPE_SYSCALL => sys::BPF_F_SLEEPABLE,
                _ => 0,
            },
            expected_attach_type: target.attach_type,
            attach_btf_id: target.btf_id,
            attach_btf_obj_fd: target.module_btf.map_or(0, |fd| fd.as_raw_fd() as u32),
            prog_btf_fd: self.btf as u32,
            func_info: functions.as_ptr().cast(),
            func_info_cnt: functions.len() as u32,
            func_info_rec_size: size_of::<bpf_func_info>() as u32,
            ..Default::default()
        };
        if !log.is_empty() {
            options.log_level = 1;
            options.log_size = log.len() as u32;
            options.log_buf = log.as_mut_ptr().cast();
        }
        let name = CString::new(self.name)?;
        // SAFETY: every pointer is to a live buffer of the length given beside it.
        owned_fd(unsafe {
            sys::bpf_prog_load(
                target.program_type,
                name.as_ptr(),
                c"Dual MIT/GPL".as_ptr(),
                instructions.as_ptr().cast(),
                instructions.len() as _,
                &mut options,
            )
        })
    }
}

fn from_libbpf(raw: &sys::bpf_insn) -> Insn {
    Insn {
        code: raw.code,
        registers: raw.dst_reg() | raw.src_reg() << 4,
        offset: raw.off,
        immediate: raw.imm,
    }
}

fn last_words(log: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(until_nul(log));
    let lines = text.lines().filter(|line| !line.starts_with("processed "));
    let mut last: Vec<String> = lines.rev().take(LOG_LINES_SHOWN).map(Into::into).collect();
    last.reverse();
    last
}
