//! Where the architecture keeps arguments, results and the preemption count.

use libbpf_rs::libbpf_sys as sys;

use super::{MAX_DEPTH, Member, Prototype, Shape, Tag, Type, Types, lookup::at};

/// Byte offsets in `struct pt_regs`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers {
    /// The registers that carry a function's first arguments.
    pub arguments: Vec<u32>,
    pub result: u32,
    pub stack_pointer: u32,
    /// How far above the stack pointer the next argument lies, at a function's entry.
    pub stack_arguments: u32,
}

/// The first of the 8-byte words that carry an argument: the registers in order, then the stack.
/// The error says why that is not known.
pub type Slot = Result<u32, &'static str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptCount {
    /// At a byte offset in the per-CPU variable that has this id in the kernel's BTF.
    PerCpu { variable: u32, offset: u32 },
    /// At a byte offset in the current `task_struct`.
    InTask { offset: u32 },
}

impl Types<'_> {
    /// `None` on architectures other than x86-64 and arm64.
    pub fn registers(&self) -> Option<Registers> {
        let id = self
            .vmlinux
            .named("pt_regs", &[sys::BTF_KIND_STRUCT])
            .next()?;
        let saved = at(&self.vmlinux, id);
        let offset = |name| Some(saved.member(name)?.bit_offset / 8);
        let stack_pointer = offset("sp")?;
        if offset("pstate").is_some() {
            let first = offset("regs")?;
            return Some(Registers {
                arguments: (0..8).map(|number| first + 8 * number).collect(),
                result: first,
                stack_pointer,
                stack_arguments: 0,
            });
        }
        let arguments = ["di", "si", "dx", "cx", "r8", "r9"].map(offset);
        Some(Registers {
            arguments: arguments.into_iter().collect::<Option<_>>()?,
            result: offset("ax")?,
            stack_pointer,
            // The return address comes first.
            stack_arguments: 8,
        })
    }

    /// Whether the kernel was built with plain `char` signed, as x86 was before 6.2.
    pub fn char_is_signed(&self) -> bool {
        let id = self.vmlinux.named("char", &[sys::BTF_KIND_INT]).next();
        id.is_some_and(|id| {
            matches!(
                at(&self.vmlinux, id).shape(),
                Shape::Integer { signed: true, .. }
            )
        })
    }

    /// The bits of the preemption count that are set in a hard interrupt or an NMI. They are
    /// macros, which BTF lacks, and moved up a byte when `local_interrupt_disable` took theirs.
    pub fn interrupt_bits(&self) -> u32 {
        let has = |name| {
            self.vmlinux
                .named(name, &[sys::BTF_KIND_VAR, sys::BTF_KIND_FUNC])
                .next()
                .is_some()
        };
        match has("local_interrupt_disable_state") || has("_local_interrupt_enable") {
            true => 0x7f00_0000,
            false => 0x00ff_0000,
        }
    }

    /// `None` if BTF does not say, as when it was built without per-CPU variables.
    pub fn preempt_count(&self) -> Option<PreemptCount> {
        let variable = |name| self.vmlinux.named(name, &[sys::BTF_KIND_VAR]).next();
        let offset_in = |ty: &Type| Some(ty.member("preempt_count")?.bit_offset / 8);
        if let Some(variable) = variable("__preempt_count") {
            return Some(PreemptCount::PerCpu {
                variable,
                offset: 0,
            });
        }
        if let Some(variable) = variable("pcpu_hot") {
            let ty = at(&self.vmlinux, self.vmlinux.entry(variable)?.size_or_type);
            let offset = offset_in(&ty)?;
            return Some(PreemptCount::PerCpu { variable, offset });
        }
        let task = self.find(Tag::Struct, "task_struct").found()?;
        let thread = task.member("thread_info")?;
        let offset = thread.bit_offset / 8 + offset_in(&thread.ty)?;
        Some(PreemptCount::InTask { offset })
    }
}

impl Type {
    pub fn fits_one_register(&self) -> bool {
        words(self) == Some(1)
    }
}

impl Prototype {
    /// Where each parameter arrives. After one whose place is in doubt, so are all the rest.
    pub fn slots(&self, registers: &Registers) -> Vec<Slot> {
        let registers = registers.arguments.len() as u32;
        let mut next = match self.returns.shape() {
            Shape::Composite if words(&self.returns).is_none() => {
                Err("the function returns a structure in memory, which may move its arguments")
            }
            _ => Ok(0),
        };
        let place = |ty: &Type| {
            let slot = next?;
            next =
                Err("an earlier argument is passed in a way that leaves this one's place in doubt");
            let words = words(ty).ok_or("its type is not passed in ordinary registers")?;
            if slot < registers && slot + words > registers {
                return Err("it does not fit the last argument register");
            }
            next = Ok(slot + words);
            Ok(slot)
        };
        self.parameters.iter().map(|it| &it.ty).map(place).collect()
    }
}

/// How many general registers a value takes, where x86-64 and arm64 agree that it takes any.
fn words(ty: &Type) -> Option<u32> {
    if matches!(ty.shape(), Shape::Forward(Tag::Enum)) {
        return Some(1);
    }
    let size = ty.size().filter(|size| (1..=16).contains(size))?;
    is_plain(ty, 0, MAX_DEPTH).then_some(size.div_ceil(8) as u32)
}

/// Whether it holds only aligned integers and pointers, and shows no sign of being aligned to 16
/// bytes, which on arm64 would move it to an even register. BTF does not record alignment.
fn is_plain(ty: &Type, bit_offset: u32, depth: usize) -> bool {
    match ty.shape() {
        _ if depth == 0 => false,
        Shape::Float => false,
        Shape::Array { element, .. } => is_plain(&element, bit_offset, depth - 1),
        Shape::Composite => {
            let members = ty.members();
            let is_padded = ty.size() > Some(8) && members.iter().all(is_in_first_word);
            !is_padded
                && members.iter().all(|member| match member.bits {
                    Some(_) => member.ty.size() <= Some(8),
                    None => is_plain(&member.ty, bit_offset + member.bit_offset, depth - 1),
                })
        }
        _ => ty
            .size()
            .is_some_and(|size| size <= 8 && u64::from(bit_offset).is_multiple_of(size * 8)),
    }
}

fn is_in_first_word(member: &Member) -> bool {
    let whole = || member.ty.size().unwrap_or(0).saturating_mul(8);
    let bits = member.bits.map_or_else(whole, u64::from);
    bits.saturating_add(member.bit_offset.into()) <= 64
}
