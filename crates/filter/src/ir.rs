//! Expressions on 64-bit integers and byte strings, with no C types left in them.
//!
//! [`crate::emit`] turns them into BPF instructions:
//!
//! ```text
//! emit::filter(&Cond, &Options) -> Result<Vec<Insn>, EmitError>
//! emit::values(&[Output], bytes: usize, &Options) -> Result<Vec<Insn>, EmitError>
//! ```
//!
//! Operands are evaluated from left to right. The first read that fails is counted, and ends the
//! innermost comparison around it, which is then false, or else the [`Output`], which is marked.
//! An address in the lower half of the address space is user memory, any other is kernel memory.
//! Nothing can be read in the first 4,096 bytes.

pub use crate::insn::Test;

/// Strings are compared in chunks of this many bytes. A chunk that is not needed is not read.
pub const CHUNK_BYTES: usize = 64;
/// A glob sees this many bytes. A string that does not end within them counts as a failed read.
pub const MAX_GLOB_TEXT: usize = 256;
/// The most parts that a glob may have.
pub const MAX_GLOB_PARTS: usize = 64;
/// The size of a task's name.
pub(crate) const COMM_BYTES: usize = 16;
/// The limit of a string that only its NUL ends.
pub const UNLIMITED: u32 = u32::MAX;

/// The size of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    U8 = 1,
    U16 = 2,
    U32 = 4,
    U64 = 8,
}

impl Width {
    pub const ALL: [Width; 4] = [Width::U8, Width::U16, Width::U32, Width::U64];

    pub fn from_bytes(bytes: usize) -> Option<Width> {
        Width::ALL.into_iter().find(|width| width.bytes() == bytes)
    }

    pub fn bytes(self) -> usize {
        self as usize
    }

    pub fn bits(self) -> u8 {
        self as u8 * 8
    }
}

/// A 64-bit integer. Loads are little-endian and extend with zeros.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Int {
    Const(u64),
    /// A load from the context, aligned or not. It cannot fail.
    Context {
        offset: u16,
        width: Width,
    },
    /// Where the context is. A `__data_loc` string lies at this plus the field's low 16 bits.
    ///
    /// Use a [`Int::Load`] from here for the fentry arguments that the verifier will not hand
    /// out: pointers to anything but a struct, a union, an integer or void, such as `char **`.
    ContextAddress,
    Load {
        address: Box<Int>,
        width: Width,
    },
    /// A load from `base + offset` that the verifier is sure to accept as a typed access.
    ///
    /// `base` is an 8-byte `Context` or `Member` that BTF declares as a plain pointer to a struct
    /// (no `__user` or `__percpu` tag). `offset` and `width` are those of a named integer or
    /// pointer member, no bitfield, reached through no cast or index, and through unions only by
    /// their first members. It means the same as `Load`, and becomes one unless [`Options::typed_context`] is set.
    Member {
        base: Box<Int>,
        offset: u32,
        width: Width,
    },
    /// `bits` bits (1 to 64) from bit `shift` up, extended. `shift + bits` is at most 64.
    Extract {
        value: Box<Int>,
        shift: u8,
        bits: u8,
        signed: bool,
    },
    /// The low `width` bytes in reverse order, extended with zeros.
    Swap {
        value: Box<Int>,
        width: Width,
    },
    Negate(Box<Int>),
    Complement(Box<Int>),
    Binary(BinaryOp, Box<Int>, Box<Int>),
    /// 1 or 0.
    Bool(Box<Cond>),
    /// `condition ? then : otherwise`
    Select {
        condition: Box<Cond>,
        then: Box<Int>,
        otherwise: Box<Int>,
    },
    /// The process id. With [`Options::pid_namespace`], it is 0 for a task in another namespace.
    Pid,
    /// The thread id, likewise.
    Tid,
    Cpu,
    /// The address of the current `task_struct`.
    Task,
    /// An integer in this CPU's copy of a variable, given by the id of its `VAR` in vmlinux's BTF.
    PerCpu {
        variable: u32,
        offset: u16,
        width: Width,
    },
}

/// Arithmetic wraps. As in BPF, `x / 0` is 0, `x % 0` is `x`, and shift counts are modulo 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    /// Rounds toward zero, as in C.
    SignedDiv,
    /// Has the sign of the dividend, as in C.
    SignedRem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    SignedShr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Const(bool),
    Compare(Test, Int, Int),
    /// With `negated`, this is `!=`: unlike a `Not` around it, that is false if the read fails.
    Match {
        text: Text,
        pattern: Pattern,
        negated: bool,
    },
    Not(Box<Cond>),
    And(Box<Cond>, Box<Cond>),
    Or(Box<Cond>, Box<Cond>),
}

/// The bytes before the first NUL, or all `limit` bytes if there is none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Text {
    /// `limit` is the length of a char array, or [`UNLIMITED`] for a pointer.
    Memory { address: Int, limit: u32 },
    /// A char array in a trace record.
    Context { offset: u16, limit: u16 },
    /// The current task's name.
    Comm,
}

/// No string holds a NUL, so a pattern that asks for one matches nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Equal(Vec<u8>),
    Prefix(Vec<u8>),
    /// Matches the whole string. Use `Equal` and `Prefix` where they serve: they cost far less.
    Glob(Vec<GlobPart>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GlobPart {
    Byte(u8),
    /// `?`
    Any,
    /// `*`
    Star,
    /// `[a-z_]` or `[!a-z_]`. The ranges include both ends.
    Class {
        ranges: Vec<(u8, u8)>,
        negated: bool,
    },
}

/// A value, and its place in the buffer. The caller lays the buffer out.
///
/// The buffer's size is a multiple of 8, and at most 32,760. Every byte that no output fills is
/// zero, and so are the bytes of an unreadable value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    pub source: Source,
    pub offset: usize,
    /// Where the byte goes that holds 0, [`MARK_UNREADABLE`] or [`MARK_CUT`].
    pub mark: usize,
}

pub const MARK_UNREADABLE: u8 = 1;
/// The string goes on past its capacity.
pub const MARK_CUT: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// 8 bytes, little-endian, at an offset that is a multiple of 8.
    Int(Int),
    /// `capacity` bytes, padded with zeros. A string that fills them has no NUL.
    Text { text: Text, capacity: usize },
    /// `length` bytes of memory. For an array in a trace record, add to [`Int::ContextAddress`].
    Bytes { address: Int, length: usize },
}

/// What the kernel and the kind of program allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The context is that of an fentry or fexit program: 8-byte slots that the verifier types.
    pub typed_context: bool,
    /// Lets every load be a direct one. Linux has the function from 6.2 on.
    pub rdonly_cast: Option<RdonlyCast>,
    /// The namespace in which `Pid` and `Tid` are numbered, if not the initial one.
    pub pid_namespace: Option<PidNamespace>,
}

/// Ids in vmlinux's BTF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RdonlyCast {
    /// The `FUNC` named `bpf_rdonly_cast`.
    pub function: u32,
    /// A struct that starts with a 64-bit integer: `__kernel_timespec`.
    pub structure: u32,
    /// The kernel would really load from a user's address, so the code must keep those away.
    pub needs_guard: bool,
}

/// The identity of `/proc/self/ns/pid`, as `bpf_get_ns_current_pid_tgid` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PidNamespace {
    pub device: u64,
    pub inode: u64,
}

/// Why there is no code for an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EmitError {
    #[error("the expression is nested too deeply for a BPF program's stack")]
    TooDeep,
    #[error("the expression needs too many BPF instructions")]
    TooLong,
    #[error("a glob may have at most {MAX_GLOB_PARTS} characters and wildcards")]
    GlobTooLong,
    #[error("a value lies outside its buffer, its context or its 64 bits")]
    OutOfRange,
}

impl Int {
    pub fn load(address: Int, width: Width) -> Int {
        Int::Load {
            address: Box::new(address),
            width,
        }
    }

    pub fn binary(op: BinaryOp, left: Int, right: Int) -> Int {
        Int::Binary(op, Box::new(left), Box::new(right))
    }

    pub fn plus(self, offset: u64) -> Int {
        match offset {
            0 => self,
            _ => Int::binary(BinaryOp::Add, self, Int::Const(offset)),
        }
    }

    pub fn extract(self, shift: u8, bits: u8, signed: bool) -> Int {
        Int::Extract {
            value: Box::new(self),
            shift,
            bits,
            signed,
        }
    }
}

impl Text {
    /// The most bytes that the string can have.
    pub fn limit(&self) -> usize {
        match self {
            Text::Memory { limit, .. } => *limit as usize,
            Text::Context { limit, .. } => usize::from(*limit),
            Text::Comm => COMM_BYTES,
        }
    }
}
