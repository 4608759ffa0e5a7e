//! What the text of a frame tells about it. The frame's label always comes out as that text.

use kflame_profile::{CUT_MARK, Frame, FrameKind, bpf_program_name};

use crate::names;

/// How the FlameGraph scripts mark a kernel frame.
pub const KERNEL_SUFFIX: &str = "_[k]";

/// `unmarked` is the kind of a frame that shows no sign of its own.
pub fn parse(text: &str, unmarked: FrameKind) -> Frame {
    let label = names::unescape(text);
    let (rest, module) = split_module(&label);
    let (name, offset, inlined) = names::split_place(rest);
    Frame {
        module: module.map(Into::into),
        offset,
        inlined,
        kind: kind(name, module).unwrap_or(unmarked),
        ..Frame::kernel(name)
    }
}

fn split_module(label: &str) -> (&str, Option<&str>) {
    match label.strip_suffix(']').and_then(|it| it.rsplit_once(" [")) {
        Some((rest, module)) if !rest.is_empty() && !module.is_empty() => (rest, Some(module)),
        _ => (label, None),
    }
}

fn kind(name: &str, module: Option<&str>) -> Option<FrameKind> {
    // The name of a kernel module has no dot.
    let is_user_file =
        |module: &str| module.contains('.') || ["vdso", "anonymous", "unmapped"].contains(&module);
    if name == CUT_MARK {
        Some(FrameKind::Label)
    } else if bpf_program_name(name).is_some() || module == Some("bpf") {
        Some(FrameKind::Bpf)
    } else if name.ends_with(KERNEL_SUFFIX) || name.ends_with("_[w]") {
        Some(FrameKind::Kernel)
    } else if name.ends_with("_[j]")
        || name.ends_with("_[i]")
        || name == "[user]"
        || module.is_some_and(is_user_file)
    {
        Some(FrameKind::User)
    } else {
        None
    }
}
