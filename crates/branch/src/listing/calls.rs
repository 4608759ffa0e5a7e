//! A line for each call, indented by its depth.

use std::fmt;

use crate::flow::{Exit, Gap, Kind};
use crate::follow::{Follower, Now};
use crate::machine::{Call, How};
use kflame_profile::text::printable;

use super::page::{Page, json};

/// Deeper lines give their depth as a number.
const MOST_INDENTS: usize = 60;

pub struct Calls<'a> {
    page: &'a mut Page,
    /// For each function, its label or its JSON fields.
    names: Vec<Option<String>>,
    /// For each thread, how many of its open frames need no line any more.
    listed: Vec<usize>,
}

struct Indent(usize);

impl fmt::Display for Indent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:1$}", "", 2 * self.0.min(MOST_INDENTS))?;
        match self.0 > MOST_INDENTS {
            true => write!(f, "<{}> ", self.0),
            false => Ok(()),
        }
    }
}

/// The word for JSON, and the mark for text.
fn how(call: &Call) -> (&'static str, &'static str) {
    match (call.how, call.exit.map(|it| it.kind)) {
        (How::Called, _) => ("call", ""),
        (How::TailCalled, _) => ("tail_call", "  (tail call)"),
        (How::Trapped, Some(Kind::SystemCall)) => ("system_call", "  (system call)"),
        (How::Trapped, Some(_)) => ("interrupt", "  (interrupt)"),
        (How::Trapped, None) => ("kernel_entry", "  (kernel entry)"),
        (How::Signalled, _) => ("signal", "  (signal)"),
        (How::Found { is_caller: true }, _) => ("caller", "  (caller of the above)"),
        (How::Found { is_caller: false }, _) => ("found", "  (call not seen)"),
    }
}

impl<'a> Calls<'a> {
    pub fn new(page: &'a mut Page) -> Self {
        Self {
            page,
            names: Vec::new(),
            listed: Vec::new(),
        }
    }

    /// A selection can begin in the middle of a stack, whose frames then lead up to its first line.
    fn catch_up(&mut self, now: &Now, stack: &[Call], top: usize) {
        let listed = std::mem::replace(now.own(&mut self.listed), stack.len());
        for (depth, call) in stack.iter().enumerate().skip(listed.max(top)) {
            let (indent, label) = (
                Indent(depth - top),
                now.functions.frame(call.function).label(),
            );
            let label = printable(&label);
            (self.page).remark(now, format_args!("{indent}{label}  (called earlier)"));
        }
    }
}

impl Follower for Calls<'_> {
    fn pushed(&mut self, now: &mut Now, stack: &[Call]) {
        self.page.selector.pushed(now, stack);
        let (Some(top), [outer @ .., call]) = (self.page.selector.top(now), stack) else {
            return;
        };
        self.catch_up(now, outer, top);
        *now.own(&mut self.listed) = stack.len();

        let (number, frame) = (call.function.0 as usize, now.functions.frame(call.function));
        self.names.resize(self.names.len().max(number + 1), None);
        let name = self.names[number].get_or_insert_with(|| match self.page.is_json {
            true => {
                let (function, object) = (json(&*frame.name), json(frame.module.as_deref()));
                format!(r#""function":{function},"object":{object}"#)
            }
            false => printable(&frame.label()).into(),
        });
        let (depth, (word, mark)) = (outer.len(), how(call));
        match self.page.is_json {
            true => (self.page).entry(
                now,
                format_args!(r#""depth":{depth},{name},"how":"{word}""#),
            ),
            false => (self.page).entry(now, format_args!("{}{name}{mark}", Indent(depth - top))),
        }
    }

    fn popping(&mut self, now: &mut Now, stack: &[Call]) {
        self.page.selector.popping(now, stack);
        let listed = now.own(&mut self.listed);
        *listed = (stack.len() - 1).min(*listed);
    }

    fn left(&mut self, now: &mut Now, stack: &[Call], exit: Exit) {
        let what = match exit.kind {
            Kind::SystemCall => "system call",
            Kind::Interrupt => "interrupt",
            Kind::Call | Kind::Jump => "code",
            Kind::Return | Kind::Resume => return,
        };
        if let Some(top) = self.page.selector.top(now) {
            self.catch_up(now, stack, top);
            let indent = Indent(stack.len() - top);
            (self.page).remark(now, format_args!("{indent}[{what}, not traced]"));
        }
    }

    fn gap(&mut self, now: &mut Now, gap: Gap) {
        self.page.gap(now, gap);
    }

    fn is_done(&self) -> bool {
        self.page.is_done()
    }
}
