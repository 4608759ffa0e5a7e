//! Instructions with labels. Every jump goes forward.

use crate::insn::{self, Insn, Operand, Reg, Test};
use crate::ir::EmitError;

/// A jump spans at most 32,767 instructions, and the kernel expands some of them as it loads.
const MAX_INSTRUCTIONS: usize = 28_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

#[derive(Clone, Copy)]
enum Item {
    Plain(Insn),
    Jump(Label),
    Branch(Test, Reg, Operand, Label),
}

#[derive(Clone, Copy, Default)]
struct Target {
    position: usize,
    is_used: bool,
}

/// Leaves out code that nothing leads to, since the verifier refuses it.
#[derive(Default)]
pub struct Assembler {
    items: Vec<Item>,
    targets: Vec<Target>,
    is_unreachable: bool,
    /// Items before this one must stay as they are: a label counts on their number.
    settled: usize,
}

impl Assembler {
    pub fn label(&mut self) -> Label {
        self.targets.push(Target::default());
        Label(self.targets.len() - 1)
    }

    pub fn push(&mut self, insn: Insn) {
        self.add(Item::Plain(insn));
    }

    pub fn extend(&mut self, insns: impl IntoIterator<Item = Insn>) {
        insns.into_iter().for_each(|insn| self.push(insn));
    }

    pub fn constant(&mut self, dst: Reg, value: u64) {
        if let Ok(immediate) = i32::try_from(value as i64) {
            self.push(insn::mov(dst, immediate));
        } else {
            self.extend(insn::mov_wide(dst, value));
        }
    }

    pub fn jump(&mut self, to: Label) {
        self.add(Item::Jump(to));
        self.is_unreachable = true;
    }

    pub fn branch(&mut self, test: Test, left: Reg, right: impl Into<Operand>, to: Label) {
        self.add(Item::Branch(test, left, right.into(), to));
    }

    pub fn bind(&mut self, label: Label) {
        if !self.targets[label.0].is_used {
            return;
        }
        match self.items[self.settled..] {
            [.., Item::Jump(to)] if to == label => drop(self.items.pop()),
            [.., Item::Branch(test, left, right, to), Item::Jump(other)] if to == label => {
                self.items.truncate(self.items.len() - 2);
                self.items
                    .push(Item::Branch(opposite(test), left, right, other));
            }
            _ => {}
        }
        self.settled = self.items.len();
        self.targets[label.0].position = self.settled;
        self.is_unreachable = false;
    }

    pub fn check_length(&self) -> Result<(), EmitError> {
        if self.items.len() > MAX_INSTRUCTIONS {
            return Err(EmitError::TooLong);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Insn>, EmitError> {
        self.check_length()?;
        let encode = |(index, item): (usize, &Item)| {
            let distance = |to: Label| (self.targets[to.0].position - index - 1) as i16;
            match *item {
                Item::Plain(insn) => insn,
                Item::Jump(to) => insn::jump(distance(to)),
                Item::Branch(test, left, right, to) => {
                    insn::jump_if(test, left, right, distance(to))
                }
            }
        };
        Ok(self.items.iter().enumerate().map(encode).collect())
    }

    fn add(&mut self, item: Item) {
        if self.is_unreachable {
            return;
        }
        if let Item::Jump(to) | Item::Branch(.., to) = item {
            self.targets[to.0].is_used = true;
        }
        self.items.push(item);
    }
}

fn opposite(test: Test) -> Test {
    match test {
        Test::Eq => Test::Ne,
        Test::Ne => Test::Eq,
        Test::Gt => Test::Le,
        Test::Ge => Test::Lt,
        Test::Lt => Test::Ge,
        Test::Le => Test::Gt,
        Test::SignedGt => Test::SignedLe,
        Test::SignedGe => Test::SignedLt,
        Test::SignedLt => Test::SignedGe,
        Test::SignedLe => Test::SignedGt,
    }
}
