//! From a frame to its place in a build, and from that to its lines.

use kflame_profile::{CodeSite, Frame, FrameKind, Place, UNKNOWN};

use super::debug_files::{DebugFiles, Position};
use super::line_table::Level;

/// Wherever a kernel is loaded, its functions keep their places within a page.
pub(super) const PAGE_MASK: u64 = 0xfff;

/// How the kernel's entry points for interrupts and exceptions begin, on x86-64 and arm64.
const ENTRY_POINTS: [&str; 7] = [
    "asm_sysvec_",
    "asm_exc_",
    "asm_common_interrupt",
    "asm_spurious_interrupt",
    "asm_fred_entrypoint_",
    "el1h_64_",
    "el1t_64_",
];

impl Position {
    /// Where the frame before this one stands.
    pub fn beneath(callee: &Frame) -> Self {
        match ENTRY_POINTS.iter().any(|it| callee.name.starts_with(it)) {
            true => Self::Interrupted,
            false => Self::Calling,
        }
    }
}

impl DebugFiles {
    /// `None` for what is no kernel code, or of a build that is not known.
    pub(super) fn site_of(&mut self, frame: &Frame, position: Position) -> Option<CodeSite> {
        if frame.kind != FrameKind::Kernel || frame.name.starts_with('[') {
            return None;
        }
        let place = match (&frame.site, frame.offset, position) {
            (Some(hooked), ..) => hooked.place,
            (_, None, _) => Place::Entry,
            (_, Some(it), Position::Interrupted) => Place::Instruction(it.try_into().ok()?),
            (_, Some(it), Position::Calling) => Place::Return(it.try_into().ok()?),
        };
        let mut site = CodeSite {
            build_id: self.build_id(&frame.module)?,
            ..CodeSite::at(place)
        };
        if frame.namesake > PAGE_MASK {
            let all = self.origin.namesakes(frame);
            let index = all.iter().position(|&it| it == frame.namesake);
            site.rank = index.map(|it| (it as u32 + 1, all.len() as u32));
            // A module's sections are loaded anywhere in a page.
            site.in_page = (frame.module.is_none()).then_some((frame.namesake & PAGE_MASK) as u16);
        }
        Some(site)
    }

    /// The frame with the line of its site, and then the functions inlined there.
    pub(super) fn expand(&mut self, mut frame: Frame) -> Vec<Frame> {
        let levels = frame.site.as_ref().map(|site| self.levels(&frame, site));
        let mut levels = levels.unwrap_or_default().into_iter();
        frame.source = levels.next().and_then(|it| it.source);
        let module = frame.module.clone();
        let inlined = levels.map(|Level { name, source }| Frame {
            module: module.clone(),
            inlined: true,
            source,
            ..Frame::kernel(name.unwrap_or_else(|| UNKNOWN.into()))
        });
        std::iter::once(frame).chain(inlined).collect()
    }
}
