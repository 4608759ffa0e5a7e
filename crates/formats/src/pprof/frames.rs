//! Frames as pprof's mappings, functions and lines, and back.

use kflame_profile::demangle::kernel_name;
use kflame_profile::{Frame, FrameKind, SourceLine, UNKNOWN};

use super::messages::{Line, Location, Mapping};
use super::sites;
use super::tables::{Tables, missing};
use crate::limits::Bounded;
use crate::{ReadError, names};

/// The mapping of the frame that stands for an empty stack, which other tools would not draw.
pub const NO_STACK_MAPPING: &str = "[none]";

const KINDS: [(FrameKind, &str); 4] = [
    (FrameKind::Kernel, "kernel"),
    (FrameKind::Bpf, "bpf"),
    (FrameKind::User, "user"),
    (FrameKind::Label, "label"),
];

/// `[kernel]` or `[kernel:tpm]`. pprof takes a name in brackets for no file.
pub fn mapping_name(frame: &Frame) -> String {
    let kind = KINDS.iter().find(|(kind, _)| *kind == frame.kind);
    let (_, kind) = kind.expect("every kind has a name");
    match &frame.module {
        Some(module) => format!("[{kind}:{module}]"),
        None => format!("[{kind}]"),
    }
}

/// What pprof shows. It adds up the call sites and the inlined copies of a function.
pub fn function_name(frame: &Frame) -> String {
    let name = kernel_name(&frame.name);
    match &frame.module {
        Some(module) => format!("{name} [{module}]"),
        None => name.into(),
    }
}

/// The whole label, where that says more than the name. pprof would shorten a name that is equal
/// to this, taking it for C++.
pub fn system_name(frame: &Frame) -> String {
    if let Some(site) = &frame.site {
        let mut label = frame.label();
        label.insert_str(kernel_name(&frame.name).len(), &sites::mark(site));
        return label;
    }
    match frame.offset.is_some() || frame.inlined {
        true => frame.label(),
        false => String::new(),
    }
}

/// The names that make up one frame.
#[derive(Default)]
struct Texts<'a> {
    mapping: &'a str,
    name: &'a str,
    system_name: &'a str,
    file: &'a str,
    build_id: &'a str,
}

/// The frame for one line of a location, or for a location without lines. `is_ours` says that
/// kflame wrote the file.
pub fn read(
    tables: &Tables,
    location: &Location,
    line_index: usize,
    is_ours: bool,
    tree: &mut Bounded,
) -> Result<Option<Frame>, ReadError> {
    let mut texts = Texts::default();
    // To Google's pprof, a mapping that is not listed is no mapping.
    let mapping = tables.mappings.get(&location.mapping_id);
    if let Some(mapping) = mapping {
        texts.mapping = tables.string(mapping.file)?;
    }
    let Line { function_id, line } = location.lines.get(line_index).copied().unwrap_or_default();
    if function_id != 0 {
        let function = tables.functions.get(&function_id);
        let function = function.ok_or_else(|| missing("function", function_id))?;
        texts.name = tables.string(function.name)?;
        texts.system_name = tables.string(function.system_name)?;
        texts.file = tables.string(function.file)?;
    }
    if is_ours && texts.mapping == NO_STACK_MAPPING {
        return Ok(None);
    }
    if let Some(mapping) = mapping.filter(|_| is_ours) {
        texts.build_id = tables.string(mapping.build_id)?;
        tree.reserve_text(texts.build_id.len())?;
    }
    let all = [texts.mapping, texts.name, texts.system_name, texts.file];
    tree.reserve_text(all.iter().map(|it| it.len()).sum())?;

    let frame = is_ours.then(|| ours(&texts, location.address)).flatten();
    let mut frame = frame.unwrap_or_else(|| foreign(&texts, mapping, location.address));
    frame.inlined |= line_index + 1 < location.lines.len();
    frame.site.take_if(|_| frame.inlined);
    let line = u32::try_from(line).unwrap_or(0);
    frame.source = (line != 0 || !texts.file.is_empty()).then(|| SourceLine {
        file: texts.file.into(),
        line,
    });
    Ok(Some(frame))
}

fn ours(texts: &Texts, address: u64) -> Option<Frame> {
    let inside = texts.mapping.strip_prefix('[')?.strip_suffix(']')?;
    let (kind, module) = match inside.split_once(':') {
        Some((kind, module)) => (kind, Some(module)),
        None => (inside, None),
    };
    let suffix = module.map(|it| format!(" [{it}]")).unwrap_or_default();
    let name = texts.name.strip_suffix(&suffix).unwrap_or(texts.name);
    let place = texts.system_name.strip_prefix(name);
    let place = place.and_then(|it| it.strip_suffix(&suffix));
    let (mark, offset, inlined) = names::split_place(place.unwrap_or_default());
    Some(Frame {
        module: module.map(Into::into),
        offset,
        inlined,
        site: sites::read(mark, address, texts.build_id),
        kind: KINDS.iter().find(|(_, name)| *name == kind)?.0,
        ..Frame::kernel(name)
    })
}

fn foreign(texts: &Texts, mapping: Option<&Mapping>, address: u64) -> Frame {
    let file = texts.mapping.rsplit('/').next().unwrap_or_default();
    let bare = file.trim_matches(['[', ']']);
    let module_file = file.rsplit_once(".ko");
    let module_file = module_file.filter(|(_, end)| end.is_empty() || end.starts_with('.'));
    let (kind, module) = match module_file {
        _ if file.contains("kernel.kallsyms") || file.starts_with("vmlinux") => {
            (FrameKind::Kernel, String::new())
        }
        Some((module, _)) => (FrameKind::Kernel, module.replace('-', "_")),
        None if is_kernel_address(address) && bare != "vsyscall" => {
            (FrameKind::Kernel, bare.into())
        }
        None => (FrameKind::User, bare.into()),
    };
    let name = [texts.name, texts.system_name]
        .into_iter()
        .find(|it| !it.is_empty());
    // A kernel mapping's file offset is an address, which must not reach a saved file.
    let offset = match (mapping, kind) {
        (None, _) => Some(address),
        (Some(mapping), FrameKind::Kernel) => address
            .checked_sub(mapping.start)
            .filter(|_| mapping.start != 0),
        (Some(mapping), _) => (address.checked_sub(mapping.start))
            .and_then(|offset| offset.checked_add(mapping.file_offset)),
    };
    Frame {
        module: (!module.is_empty()).then_some(module),
        offset: offset.filter(|&it| name.is_none() && address != 0 && !is_kernel_address(it)),
        kind,
        ..Frame::kernel(name.unwrap_or(UNKNOWN))
    }
}

fn is_kernel_address(address: u64) -> bool {
    address >> 63 == 1
}
