use crate::CodeSite;

/// The name that stands for the outer frames of a cut stack.
pub const CUT_MARK: &str = "[stack cut]";

/// The name that stands for a stack without a single frame.
pub const NO_STACK: &str = "[no stack]";

/// The name of code that has no symbol.
pub const UNKNOWN: &str = "[unknown]";

/// For the symbol of a BPF program, `bpf_prog_TAG` or `bpf_prog_TAG_NAME`, the name in its source.
/// The kernel's own `bpf_prog_load` and its kin have no tag.
pub fn bpf_program_name(symbol: &str) -> Option<&str> {
    let (tag, rest) = symbol.strip_prefix("bpf_prog_")?.split_at_checked(16)?;
    let name = rest.strip_prefix('_').unwrap_or(rest);
    tag.bytes().all(|it| it.is_ascii_hexdigit()).then_some(name)
}

/// Where a frame's code lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FrameKind {
    /// The core kernel or a module.
    Kernel,
    Bpf,
    User,
    /// Not code: a value that splits the profile, such as a task's name.
    Label,
}

/// One function, or with an offset one call site in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    pub module: Option<String>,
    pub offset: Option<u64>,
    /// Orders functions that share a name and a module. It may be a kernel address, so it is never
    /// written anywhere.
    pub namesake: u64,
    pub kind: FrameKind,
    /// The compiler copied this function into the frame before it.
    pub inlined: bool,
    /// The line that runs, or that makes the call. It is no part of the label.
    pub source: Option<SourceLine>,
    /// For saving. The frames that are shown have none: see [`Profile::by_site`](crate::Profile::by_site).
    pub site: Option<CodeSite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

impl Frame {
    /// A function of the core kernel.
    pub fn kernel(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            module: None,
            offset: None,
            namesake: 0,
            kind: FrameKind::Kernel,
            inlined: false,
            source: None,
            site: None,
        }
    }

    /// Not code: a value that splits the profile, or a mark between the parts of a stack.
    pub fn marker(name: impl Into<String>) -> Self {
        Self {
            kind: FrameKind::Label,
            ..Self::kernel(name)
        }
    }
}

/// A frame of the profile that interned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub(crate) u32);

impl FrameId {
    /// The frame's place in [`Profile::frames`](crate::Profile::frames).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
