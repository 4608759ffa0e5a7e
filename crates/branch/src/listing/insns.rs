//! A line for each instruction.

use std::collections::HashMap;

use crate::disassembly::MOST_BYTES;
use crate::flow::{Gap, Space};
use crate::follow::{Follower, Now, Run};
use crate::functions::role_of;
use crate::machine::{Call, Role};
use kflame_profile::Frame;
use kflame_profile::text::printable;

use super::page::{Page, json};

const MOST_REMEMBERED: usize = 1 << 17;

struct Line {
    body: String,
    /// 0 if the code cannot be read.
    length: u8,
    is_thunk: bool,
}

pub struct Instructions<'a> {
    page: &'a mut Page,
    folds_thunks: bool,
    /// How many that were selected lay in thunks.
    pub folded: u64,
    lines: HashMap<(Space, u64), Line>,
}

impl<'a> Instructions<'a> {
    pub fn new(page: &'a mut Page, folds_thunks: bool) -> Self {
        Self {
            page,
            folds_thunks,
            folded: 0,
            lines: HashMap::new(),
        }
    }
}

fn frame_at(now: &mut Now, address: u64) -> Frame {
    let (function, offset) = now.functions.locate(now.space, address);
    Frame {
        offset,
        ..now.functions.frame(function).clone()
    }
}

fn describe(now: &mut Now, address: u64, is_json: bool) -> Line {
    let (recording, mut bytes) = (now.functions.recording, [0; MOST_BYTES]);
    let code = recording.read_code(now.space, address, &mut bytes);
    let decoded = recording.isa.decode(code, address);
    let mut text = (recording.isa.text(code, address)).unwrap_or_else(|| "(bad)".into());
    if let Some(target) = decoded.and_then(|it| it.target) {
        let Frame { name, offset, .. } = frame_at(now, target);
        text += &match offset {
            _ if role_of(&name) == Role::Unnamed => String::new(),
            None | Some(0) => format!(" <{name}>"),
            Some(offset) => format!(" <{name}+{offset:#x}>"),
        };
    }
    let frame = frame_at(now, address);
    let body = match is_json {
        true => format!(
            r#""ip":"{address:#x}","symbol":{},"offset":{},"object":{},"text":{}"#,
            json(&*frame.name),
            json(frame.offset),
            json(frame.module.as_deref()),
            json(text)
        ),
        false => printable(&format!("{address:>16x}  {:<44} {text}", frame.label())).into(),
    };
    Line {
        body,
        length: decoded.map_or(0, |it| it.length),
        is_thunk: matches!(role_of(&frame.name), Role::Thunk | Role::ReturnThunk),
    }
}

impl Follower for Instructions<'_> {
    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        self.page.selector.pushed(now, stack);
    }

    fn popping(&mut self, now: &mut Now, stack: &[Call]) {
        self.page.selector.popping(now, stack);
    }

    fn run(&mut self, now: &mut Now, _: &[Call], run: Run) {
        if self.page.selector.top(now).is_none() || self.page.is_closed() {
            return;
        }
        if self.lines.len() >= MOST_REMEMBERED {
            self.lines.clear();
        }
        let mut address = run.start;
        for _ in 0..run.instructions {
            let line = (self.lines.entry((now.space, address)))
                .or_insert_with(|| describe(now, address, self.page.is_json));
            match line.is_thunk && self.folds_thunks {
                true => self.folded += 1,
                false => self.page.entry(now, &line.body),
            }
            if line.length == 0 {
                return self.page.gap(now, Gap::Undecodable);
            }
            address = address.wrapping_add(line.length.into());
        }
    }

    fn gap(&mut self, now: &mut Now, gap: Gap) {
        self.page.gap(now, gap);
    }

    fn is_done(&self) -> bool {
        self.page.is_done()
    }
}
