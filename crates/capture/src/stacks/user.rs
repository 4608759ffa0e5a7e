//! Names the frames of user stacks, which arrive as files and offsets into them.

use kflame_profile::{Frame, FrameKind, UNKNOWN};
use rustc_hash::FxHashMap;

use super::names::slot;
use super::{MappedFiles, Names};
use crate::bpf::Plain;
use crate::bpf::types::{object_record, user_limit, user_object, user_stack_header};

const OBJECT_SHIFT: u32 = user_limit::OBJECT_SHIFT.0;

pub(super) struct UserStack {
    origin: u32,
    /// Frame numbers, innermost first.
    pub frames: Vec<u32>,
    pub cut: bool,
}

pub(super) struct UserStacks {
    pub files: MappedFiles,
    /// Frame numbers, by the programs' frame and whether it is a return address.
    frames: FxHashMap<(u64, bool), u32>,
    /// By the `slot` of their origins.
    stacks: FxHashMap<u32, UserStack>,
}

impl UserStacks {
    pub fn new(files: MappedFiles) -> Self {
        Self {
            files,
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    pub fn get(&self, origin: u32) -> Option<&UserStack> {
        let stack = self.stacks.get(&slot(origin));
        stack.filter(|it| it.origin == origin)
    }

    pub fn read_object(&mut self, bytes: &[u8]) {
        if let Some((record, _)) = object_record::split_from(bytes) {
            self.files.add(&record);
        }
    }

    pub fn read_stack(&mut self, bytes: &[u8], names: &mut Names) {
        let Some((header, body)) = user_stack_header::split_from(bytes) else {
            return;
        };
        let number = |(index, &place): (usize, &[u8; 8])| {
            let (place, returns) = (u64::from_ne_bytes(place), index > 0 || header.exact == 0);
            *self.frames.entry((place, returns)).or_insert_with(|| {
                let mut frame = frame_at(&mut self.files, place);
                let offset = frame.offset.filter(|_| names.keeps_offsets());
                frame.offset = offset.map(|it| it + u64::from(returns));
                names.number(frame)
            })
        };
        let stack = UserStack {
            origin: header.origin,
            frames: body.as_chunks().0.iter().enumerate().map(number).collect(),
            cut: header.cut != 0,
        };
        self.stacks.insert(slot(header.origin), stack);
    }
}

/// Where no function is known, the offset is that into the file.
fn frame_at(files: &mut MappedFiles, place: u64) -> Frame {
    let (object, offset) = ((place >> OBJECT_SHIFT) as u32, place % (1 << OBJECT_SHIFT));
    let mut frame = Frame {
        kind: FrameKind::User,
        ..Frame::kernel(UNKNOWN)
    };
    let Some((file, symbol)) = files.look_up(object, offset) else {
        frame.module = match user_object(object) {
            user_object::OBJECT_ANONYMOUS => Some("anonymous".into()),
            user_object::OBJECT_VDSO => Some("vdso".into()),
            _ => None,
        };
        return frame;
    };
    frame.module = Some(file);
    frame.offset = Some(offset);
    if let Some(symbol) = symbol {
        frame.name = symbol.name;
        frame.namesake = symbol.start;
        frame.offset = Some(symbol.offset);
    }
    frame
}
