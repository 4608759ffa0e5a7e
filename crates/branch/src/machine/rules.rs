//! What each kind of branch does to one thread's stack.

use super::Observer;
use super::call::{Call, Detour, How, Place, Role};
use crate::flow::{Event, Exit, Gap, Kind, Space};

/// Calls that never return would otherwise take memory without end.
const DEEPEST: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Thread {
    pub stack: Vec<Call>,
    space: Space,
    /// Its user frames are of a program that it has since replaced.
    has_executed: bool,
    detour: Option<Detour>,
    /// How it went into code that is not traced, where it still is.
    left: Option<Exit>,
}

impl Thread {
    pub fn pop_to(&mut self, depth: usize, observer: &mut impl Observer) {
        while self.stack.len() > depth {
            observer.popping(&self.stack);
            self.stack.pop();
        }
    }

    /// The frame that the innermost shares its return address with.
    fn chain_start(&self) -> Option<usize> {
        self.stack.iter().rposition(|it| it.how != How::TailCalled)
    }

    /// The first of the frames that have the innermost one's privilege.
    fn domain_start(&self, is_kernel: bool) -> usize {
        let other = self.stack.iter().rposition(|it| it.is_kernel != is_kernel);
        other.map_or(0, |it| it + 1)
    }

    fn is_in_kernel(&self) -> bool {
        self.stack.last().is_some_and(|it| it.is_kernel)
    }
}

pub(super) struct Step<'a, O> {
    pub thread: &'a mut Thread,
    pub observer: &'a mut O,
    pub folds_thunks: bool,
}

impl<O: Observer> Step<'_, O> {
    #[inline]
    pub fn take(&mut self, event: Event) {
        match event {
            Event::Task(_) => {}
            Event::Space(space) => self.change_space(space),
            Event::Time(time) => self.observer.time(time),
            Event::Run {
                start,
                end,
                instructions,
            } => {
                self.start_at(start);
                (self.observer).run(&self.thread.stack, start, end, instructions);
            }
            Event::Branch { exit, to } => {
                self.start_at(exit.from);
                self.branch(exit, to);
            }
            Event::Leave(exit) => self.leave(exit),
            Event::Enter { to } => {
                let left = self.thread.left.take();
                self.come_back(left, to);
            }
            Event::Gap(gap) => self.gap(gap),
        }
    }

    fn change_space(&mut self, space: Space) {
        self.thread.has_executed |= space.program != self.thread.space.program;
        self.thread.space = space;
        self.observer.space(space);
        let outermost = self.thread.stack.first();
        if outermost.is_none_or(|it| it.is_kernel) {
            self.thread.has_executed = false;
        } else if self.thread.has_executed && !self.thread.is_in_kernel() {
            self.forget();
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.observer.gap(gap);
        self.forget();
    }

    fn forget(&mut self) {
        self.pop_to(0);
        (self.thread.detour, self.thread.left) = (None, None);
        self.thread.has_executed = false;
    }

    #[inline]
    fn start_at(&mut self, address: u64) {
        if self.thread.stack.is_empty() && self.thread.detour.is_none() {
            let place = self.place(address);
            if !self.begins_detour(None, place) {
                self.push(place, How::Found { is_caller: false }, None);
            }
        }
    }

    fn branch(&mut self, mut exit: Exit, to: u64) {
        match exit.kind {
            Kind::SystemCall | Kind::Interrupt => return self.break_in(How::Trapped, exit, to),
            Kind::Resume => return self.resume(to),
            // By far the most common return, which needs no symbols.
            Kind::Return if self.thread.detour.is_none() && self.returns_to_caller(to) => return,
            _ => {}
        }
        let place = self.place(to);
        if let Some(detour) = &mut self.thread.detour {
            if matches!(place.role, Role::Thunk | Role::ReturnThunk) {
                return;
            }
            let Detour {
                exit: began,
                returns,
            } = *detour;
            self.thread.detour = None;
            let Some(began) = began else {
                return self.start_at(to);
            };
            let kind = if returns { Kind::Return } else { began.kind };
            exit = Exit { kind, ..began };
        } else if self.begins_detour(Some(exit), place) {
            return;
        }
        match exit.kind {
            Kind::Call => self.call(exit, to, place),
            Kind::Return => self.return_to(to, place),
            _ => self.jump(exit, to, place),
        }
    }

    fn begins_detour(&mut self, exit: Option<Exit>, place: Place) -> bool {
        let begins = self.folds_thunks && matches!(place.role, Role::Thunk | Role::ReturnThunk);
        let is_jump = exit.is_some_and(|it| it.kind == Kind::Jump);
        self.thread.detour = begins.then_some(Detour {
            exit,
            returns: is_jump && place.role == Role::ReturnThunk,
        });
        begins
    }

    fn call(&mut self, exit: Exit, to: u64, place: Place) {
        if let Some(top) = self.thread.stack.last_mut() {
            let is_inner = place.function == top.function && place.role != Role::Unnamed;
            if to == exit.next || (is_inner && !place.is_entry) {
                top.has_inner_call = true;
                return;
            }
            if place.role == Role::SavesContext {
                top.landing = Some(exit.next);
            }
        }
        self.push(place, How::Called, Some(exit));
    }

    fn jump(&mut self, Exit { from, next, .. }: Exit, to: u64, place: Place) {
        if (self.thread.stack.last()).is_some_and(|it| it.function == place.function) {
            return;
        }
        let is_tail_call = place.is_entry
            || from == next
            || matches!(place.role, Role::Unnamed | Role::ColdPart)
            || self.observer.symbols().is_direct(self.thread.space, from);
        match is_tail_call {
            true => self.tail_call(place),
            false => self.unwind(to, place),
        }
    }

    /// Functions that jump to each other in a loop take no more frames than there are of them.
    fn tail_call(&mut self, place: Place) {
        let Some(start) = self.thread.chain_start() else {
            return self.push(place, How::Found { is_caller: false }, None);
        };
        let is_same = |it: &Call| {
            let was_entered = matches!(it.how, How::Called | How::TailCalled);
            it.function == place.function && (was_entered || !place.is_entry)
        };
        match self.thread.stack[start..].iter().position(is_same) {
            Some(index) if place.is_entry => {
                let Call { how, exit, .. } = self.thread.stack[start + index];
                self.pop_to(start + index);
                self.push(place, how, exit);
            }
            Some(index) => self.pop_to(start + index + 1),
            None => self.push(place, How::TailCalled, None),
        }
    }

    /// Control lands in the middle of another function, as after `longjmp` or a `throw`.
    fn unwind(&mut self, to: u64, place: Place) {
        let start = self.thread.domain_start(place.is_kernel);
        let frames = &self.thread.stack[start..];
        let is_known = |it: &Call| it.function == place.function && place.role != Role::Unnamed;
        let saved = frames.iter().rposition(|it| it.landing == Some(to));
        let innermost = frames.iter().rposition(is_known);
        let is_recursive = frames.iter().position(is_known) != innermost;
        let (symbols, space) = (self.observer.symbols(), self.thread.space);
        let mut catches = |pair: &[Call]| {
            let last_byte = |it: Exit| it.next.wrapping_sub(u64::from(it.kind == Kind::Call));
            let call = pair[1].exit.filter(|_| is_known(&pair[0])).map(last_byte);
            call.and_then(|it| symbols.landing_pad(space, it)) == Some(to)
        };
        let caught = || is_recursive.then(|| frames.windows(2).rposition(&mut catches))?;
        match saved.or_else(caught).or(innermost) {
            Some(index) => self.pop_to(start + index + 1),
            // It is on another stack, or further out than all that is known.
            None => {
                self.pop_to(start);
                self.push(place, How::Found { is_caller: false }, None);
            }
        }
    }

    #[inline]
    fn returns_to_caller(&mut self, to: u64) -> bool {
        let is_match = self.thread.stack.last().is_some_and(|it| awaits(it, to));
        if is_match {
            self.pop_to(self.thread.stack.len() - 1);
        }
        is_match
    }

    fn return_to(&mut self, to: u64, place: Place) {
        let stack = &self.thread.stack;
        // No return crosses into the code that an interrupt broke into.
        let mut own = (stack.iter().rev()).take_while(|it| it.how != How::Trapped);
        if let Some(above) = own.position(|it| awaits(it, to)) {
            return self.pop_to(stack.len() - above - 1);
        }
        let (Some(start), Some(&top)) = (self.thread.chain_start(), stack.last()) else {
            return self.start_at(to);
        };
        let base = stack[start];
        if top.has_inner_call && top.function == place.function && !place.is_entry {
            return;
        }
        match base.how {
            _ if top.has_inner_call && place.is_entry => self.tail_call(place),
            How::Signalled => {
                self.pop_to(start);
                self.push_call(Call {
                    function: place.function,
                    ends_signal: true,
                    ..base
                });
            }
            How::Found { .. } => {
                self.pop_to(start);
                let is_caller = !place.is_entry;
                self.push(place, How::Found { is_caller }, None);
            }
            // A tracer has put its trampoline in place of the return address.
            _ if place.is_entry => self.tail_call(place),
            _ => self.unwind(to, place),
        }
    }

    fn break_in(&mut self, how: How, exit: Exit, to: u64) {
        let call = Call {
            broke_into: self.thread.detour.take(),
            ..Call::new(self.place(to), how, Some(exit))
        };
        self.push_call(call);
    }

    /// Ends the frame at this depth, which broke into the one before it.
    fn break_out(&mut self, depth: usize) -> Option<Exit> {
        let call = self.thread.stack[depth];
        self.pop_to(depth);
        self.thread.detour = call.broke_into;
        call.exit
    }

    fn resume(&mut self, to: u64) {
        let place = self.place(to);
        let (stack, kernel) = (&self.thread.stack, self.thread.domain_start(true));
        let trap = match place.is_kernel {
            true => (stack.iter().rposition(|it| it.how == How::Trapped)).filter(|&it| it > kernel),
            false => Some(kernel).filter(|&it| it > 0 && it < stack.len()),
        };
        let exit = trap.and_then(|it| stack[it].exit);
        let stays = stack.last().is_some_and(|it| it.function == place.function);
        match trap {
            // The kernel returns to the next instruction to flush the pipeline.
            _ if stays && !exit.is_some_and(|it| goes_on(it, to)) => {}
            Some(depth) => {
                let exit = self.break_out(depth);
                match exit {
                    _ if !place.is_kernel => self.come_back(exit, to),
                    Some(exit) if goes_on(exit, to) => {}
                    // The handler has skipped, patched up or emulated an instruction.
                    _ => self.tail_call(place),
                }
            }
            None => {
                let is_caller = (stack.get(kernel)).is_some_and(|it| it.exit.is_none());
                self.pop_to(kernel);
                self.thread.detour = None;
                if !self.begins_detour(None, place) {
                    self.push(place, How::Found { is_caller }, None);
                }
            }
        }
    }

    fn leave(&mut self, exit: Exit) {
        self.observer.left(&self.thread.stack, exit);
        self.thread.left = Some(exit);
        match (exit.kind, self.thread.chain_start()) {
            (Kind::Resume, _) => self.pop_to(self.thread.domain_start(true)),
            (Kind::Return, Some(start)) if self.thread.stack[start].how == How::Signalled => {
                self.thread.left = self.break_out(start);
            }
            (Kind::Return, Some(start)) if self.thread.detour.is_none() => self.pop_to(start),
            _ => {}
        }
    }

    /// Control is back from the kernel, or from other code that is not traced.
    fn come_back(&mut self, left: Option<Exit>, to: u64) {
        if self.thread.has_executed && !self.thread.is_in_kernel() {
            self.forget();
        }
        let place = self.place(to);
        let Some(&top) = self.thread.stack.last() else {
            return match left {
                Some(exit) if exit.kind == Kind::Resume => self.push(place, How::Trapped, None),
                Some(exit) if goes_on(exit, to) && self.thread.detour.is_some() => {}
                _ => {
                    self.thread.detour = None;
                    self.start_at(to);
                }
            };
        };
        match left {
            Some(exit) if goes_on(exit, to) => {}
            Some(exit) if exit.kind == Kind::SystemCall && top.ends_signal => {
                let interrupted = self.break_out(self.thread.stack.len() - 1);
                self.come_back(interrupted, to);
            }
            Some(exit) if place.is_kernel && !top.is_kernel => {
                self.break_in(How::Trapped, exit, to)
            }
            Some(exit) if place.is_entry || (place.role == Role::Unnamed && !place.is_kernel) => {
                self.break_in(How::Signalled, exit, to);
            }
            _ => {
                self.thread.detour = None;
                if !place.is_kernel {
                    self.pop_to(self.thread.domain_start(true));
                }
                if (self.thread.stack.last()).is_none_or(|it| it.function != place.function) {
                    self.unwind(to, place);
                }
            }
        }
    }

    fn place(&mut self, address: u64) -> Place {
        self.observer.symbols().place(self.thread.space, address)
    }

    fn push(&mut self, place: Place, how: How, exit: Option<Exit>) {
        self.push_call(Call::new(place, how, exit));
    }

    fn push_call(&mut self, mut call: Call) {
        if self.thread.stack.len() == DEEPEST {
            self.gap(Gap::Undecodable);
            call.how = How::Found { is_caller: false };
        }
        self.thread.stack.push(call);
        self.observer.pushed(&self.thread.stack);
    }

    fn pop_to(&mut self, depth: usize) {
        self.thread.pop_to(depth, self.observer);
    }
}

fn awaits(call: &Call, address: u64) -> bool {
    call.how == How::Called && call.exit.is_some_and(|it| it.next == address)
}

/// A system call that was interrupted starts again from its own instruction.
fn goes_on(exit: Exit, address: u64) -> bool {
    address == exit.next || address == exit.from
}
