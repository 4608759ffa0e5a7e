//! Frames as tracers print them, made to equal kflame's own. Addresses and offsets are dropped.

use kflame_profile::demangle::{kernel_name, readable};
use kflame_profile::{Frame, FrameKind, NodeId, UNKNOWN, bpf_program_name};

use super::words::{decimal, hexadecimal};
use crate::ReadError;
use crate::limits::{self, Bounded};

/// How the outermost functions of kernel stacks start, on x86 and Arm.
const KERNEL_ENTRIES: &str = "entry_SYS entry_INT80 ret_from_fork ret_fast_syscall asm_exc_ \
    asm_sysvec_ asm_common_ el0 system_call secondary_startup common_startup __primary_switched \
    __secondary_switched page_fault";
const USER_ENTRIES: &str = "_start __libc_start main start_thread clone __clone runtime.";
/// perf brackets these as it does modules.
const USER_AREAS: &str = "vdso vdso32 vsyscall vectors sigpage uprobes";

/// `name+0x25 [module]` or `name+37 (/path/file)`, taken apart.
#[derive(Clone, Copy, Default)]
pub struct Printed<'a> {
    pub address: Option<u64>,
    /// Empty if the tracer knew none.
    pub name: &'a str,
    pub has_offset: bool,
    /// A path, or a name in brackets.
    pub object: Option<&'a str>,
}

impl<'a> Printed<'a> {
    pub fn parse(address: Option<u64>, text: &'a str) -> Self {
        let (symbol, object) = split_object(text.trim_ascii());
        let (name, has_offset) = without_offset(symbol);
        // A bare word of few digits may be a name, such as `add`.
        let digits = name.strip_prefix("0x");
        let digits = digits.or((name.len() >= 8 || name == "0").then_some(name));
        let raw = digits.and_then(hexadecimal);
        Self {
            address: address.or(raw),
            name: match raw.is_some() || name == UNKNOWN {
                true => "",
                false => name,
            },
            has_offset,
            object: object.filter(|&it| it != UNKNOWN && !is_address(it)),
        }
    }

    /// For text that may or may not start with an address.
    pub fn parse_line(text: &'a str) -> Self {
        let first = text.trim_ascii().split_once(' ');
        let first = first.filter(|(word, _)| word.len() >= 6 || word.starts_with(char::is_numeric));
        match first.and_then(|(word, rest)| Some((hexadecimal(word)?, rest))) {
            Some((address, rest)) => Self::parse(Some(address), rest),
            None => Self::parse(None, text),
        }
    }

    /// Whether it can be told from a sentence.
    pub fn is_symbol(&self) -> bool {
        self.has_offset || !self.name.contains(' ') || self.name.contains("::")
    }

    /// Its kind is [`FrameKind::Label`] if nothing in the text shows it; see [`settle`].
    pub fn frame(&self) -> Frame {
        let by_address = self.address.map(|it| match it >> 63 {
            1 => FrameKind::Kernel,
            _ => FrameKind::User,
        });
        let (kind, module) = match self.object.map(owner) {
            _ if bpf_program_name(self.name).is_some() => (FrameKind::Bpf, None),
            Some(owner) => owner,
            None => (by_address.unwrap_or(FrameKind::Label), None),
        };
        let name = match (self.name, kind) {
            ("", _) => UNKNOWN.into(),
            (name, FrameKind::User) if !name.ends_with("@plt") => readable(name),
            // As in a saved profile.
            (name, _) => kernel_name(name).into(),
        };
        Frame {
            module,
            kind,
            ..Frame::kernel(name)
        }
    }
}

/// As BCC prints one in the place of a module
fn is_address(object: &str) -> bool {
    let digits = object.trim_matches(['[', ']']).trim_start_matches("0x");
    digits.len() >= 8 && hexadecimal(digits).is_some()
}

fn split_object(text: &str) -> (&str, Option<&str>) {
    // A C++ name has parentheses of its own, and perf may print more fields after the file.
    let opens_object = |&(at, _): &(usize, &str)| {
        let (before, inside) = (&text[..at], &text[at + 1..]);
        let follows_offset = || {
            let symbol = before.trim_ascii_end();
            (symbol.trim_end_matches(|c: char| c.is_ascii_hexdigit())).ends_with("+0x")
        };
        (at == 0 || before.ends_with(' '))
            && (["/", "[", "inlined)", "bpf_"]
                .iter()
                .any(|it| inside.starts_with(it))
                || follows_offset())
    };
    if let Some((at, _)) = text.match_indices('(').find(opens_object) {
        let inside = &text[at + 1..];
        let end = inside.find(") ").or(inside.rfind(')'));
        let (object, _) = without_offset(&inside[..end.unwrap_or(inside.len())]);
        return (text[..at].trim_ascii_end(), Some(object));
    }
    match text.rfind(" [") {
        Some(at) if text.ends_with(']') => (&text[..at], Some(&text[at + 1..])),
        _ => (text, None),
    }
}

/// Takes off `+0x25`, `+37` or `+0x25/0x80`, and any `@file:line` after it.
fn without_offset(symbol: &str) -> (&str, bool) {
    let split = symbol.rsplit_once('+').filter(|(_, rest)| {
        let offset = rest.split(['/', '@']).next().unwrap_or_default();
        let number = offset.strip_prefix("0x").and_then(hexadecimal);
        number.or(decimal(offset)).is_some()
    });
    split.map_or((symbol, false), |(name, _)| (name, true))
}

/// The kind and the module that the reader of perf.data gives to an object's code.
fn owner(object: &str) -> (FrameKind, Option<String>) {
    let path = object.strip_suffix(" (deleted)").unwrap_or(object);
    let file = path.rsplit('/').next().unwrap_or_default();
    let bracketed = file.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let module_file = file.rsplit_once(".ko");
    let module_file = module_file.filter(|(_, end)| end.is_empty() || end.starts_with('.'));
    let is_anonymous = matches!(bracketed, Some("heap" | "stack"))
        || ["//anon", "[anon", "/tmp/perf-"]
            .iter()
            .any(|it| path.starts_with(it));
    let is_core = ["kernel.kallsyms", "kernel.vmlinux", "__builtin__"]
        .iter()
        .any(|it| file.contains(it))
        || ["vmlinux", "bpf_trampoline", "bpf_dispatcher"]
            .iter()
            .any(|it| file.starts_with(it))
        || matches!(file, "kcore" | "[kernel]" | "[bpf]");
    match (bracketed, module_file) {
        _ if is_core => (FrameKind::Kernel, None),
        _ if is_anonymous => (FrameKind::User, Some("anonymous".into())),
        (Some(area), _) if USER_AREAS.split(' ').any(|it| it == area) || area.contains('.') => {
            (FrameKind::User, Some(area.into()))
        }
        (Some(module), _) | (_, Some((module, _))) => {
            let module = Some(module.replace('-', "_"));
            (FrameKind::Kernel, module.filter(|it| !it.is_empty()))
        }
        _ => (FrameKind::User, (!file.is_empty()).then(|| file.into())),
    }
}

pub fn is_kernel_entry(frame: &Frame) -> bool {
    let mut entries = KERNEL_ENTRIES.split(' ');
    frame.kind != FrameKind::User && entries.any(|it| frame.name.starts_with(it))
}

/// Whether a stack is the kernel's or a program's, if any of its frames shows that.
pub fn side(stack: &[Frame]) -> Option<FrameKind> {
    let is_kernel = |it: &Frame| matches!(it.kind, FrameKind::Kernel | FrameKind::Bpf);
    let is_user = |frame: &Frame| {
        let mut entries = USER_ENTRIES.split(' ');
        frame.kind == FrameKind::User
            || frame.name.contains("::")
            || entries.any(|it| frame.name.starts_with(it))
    };
    if stack.iter().any(|it| is_kernel(it) || is_kernel_entry(it)) {
        Some(FrameKind::Kernel)
    } else {
        stack.iter().any(is_user).then_some(FrameKind::User)
    }
}

/// Gives `kind` to the frames that showed none.
pub fn settle(stack: &mut [Frame], kind: FrameKind) {
    for frame in stack.iter_mut().filter(|it| it.kind == FrameKind::Label) {
        frame.kind = kind;
    }
}

/// The size of a stack that is being read, which must stay within the limits.
#[derive(Default)]
pub struct Room {
    frames: usize,
    bytes: usize,
}

impl Room {
    pub fn take(&mut self, text: &str) -> Result<(), ReadError> {
        self.frames += 1;
        self.bytes += text.len();
        limits::DEPTH.check(self.frames)?;
        limits::NAMES.check(self.bytes)
    }
}

/// The node that `frames`, outermost first, lead to from `root`.
pub fn descend(
    tree: &mut Bounded,
    root: NodeId,
    frames: impl IntoIterator<Item = Frame>,
) -> Result<NodeId, ReadError> {
    frames.into_iter().try_fold(root, |caller, frame| {
        let frame = tree.intern_counting_text(frame)?;
        tree.child(caller, frame)
    })
}
