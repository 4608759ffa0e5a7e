//! Gives each name and operator its C meaning, and lowers the result to [`crate::ir`].

mod access;
mod builtins;
mod names;
mod operand;
mod operators;
mod show;
mod strings;
mod symbols;
mod ty;
mod type_names;

use kflame_kernel::{Kernel, Types};
use operand::{Location, Operand};
use ty::{Integer, Ty};

use crate::{
    Error, Expression,
    bound::Uses,
    ir::{Cond, Int, Test, Width},
    layout::Shown,
    scope::{Scope, Vocabulary},
    syntax::{Kind, Node},
};

/// How many near names an error offers.
const SUGGESTIONS: usize = 5;

type Checked = Result<Operand, Error>;

pub(crate) struct Checker<'a> {
    kernel: &'a Kernel,
    types: &'a Types<'a>,
    scope: &'a Scope,
    vocabulary: Vocabulary,
    /// The text of the expression in hand.
    source: &'a str,
    pub uses: Uses,
}

impl<'a> Checker<'a> {
    pub fn new(
        kernel: &'a Kernel,
        types: &'a Types<'a>,
        scope: &'a Scope,
        vocabulary: Vocabulary,
    ) -> Self {
        Self {
            kernel,
            types,
            scope,
            vocabulary,
            source: "",
            uses: Uses::default(),
        }
    }

    pub fn filter(&mut self, expression: &'a Expression) -> Result<Cond, Error> {
        self.source = &expression.source;
        let filter = self.condition(&expression.root, true);
        filter.map_err(|error| error.within(self.source))
    }

    pub fn value(&mut self, expression: &'a Expression) -> Result<Shown, Error> {
        self.source = &expression.source;
        let node = &expression.root;
        let shown = self.check(node).and_then(|operand| {
            let error = self.misfit(node, &operand.ty, "cannot be shown");
            self.show(operand).ok_or(error)
        });
        let shown = shown.map_err(|error| error.within(self.source))?;
        Ok(self.as_printed(expression.text(), shown))
    }

    /// An integer or a pointer, as its 64 bits.
    pub fn word(&mut self, expression: &'a Expression) -> Result<Int, Error> {
        self.source = &expression.source;
        let node = &expression.root;
        let word = self.check(node).and_then(|operand| match operand.ty {
            Ty::Array(..) => Err(self.misfit(node, &operand.ty, "is not a number or a pointer")),
            _ => Ok(self.scalar(node, operand)?.0),
        });
        word.map_err(|error| error.within(self.source))
    }

    fn check(&mut self, node: &Node) -> Checked {
        match &node.kind {
            Kind::Number(number) => {
                let width = if number.long { Width::U64 } else { Width::U32 };
                let integer = Integer {
                    width,
                    signed: number.signed,
                };
                Ok(Operand::integer(integer, Int::Const(number.value)))
            }
            Kind::Text(bytes) => {
                let ty = Ty::Array(self.char().into(), bytes.len() as u32 + 1);
                Ok(Operand::new(ty, Location::Literal(bytes.clone())))
            }
            Kind::Name(name) => self.name(node, name, None),
            Kind::Builtin(name) => self.builtin(node, name),
            Kind::Unary(operator, of) => self.unary(*operator, of),
            Kind::Binary(operator, left, right) => self.binary(*operator, left, right),
            Kind::Cast(to, of) => self.cast(to, of),
            Kind::Member {
                of,
                arrow,
                operator,
                name,
                name_span,
            } => {
                let structure = self.structure(of, *arrow, operator, name)?;
                self.member(structure, name, name_span)
            }
            Kind::Index(of, index) => self.index(of, index),
            Kind::Call {
                name,
                name_span,
                arguments,
            } => self.call(name, name_span, arguments),
        }
    }

    /// Whether the node's truth is as `wanted`. A bare value is compared with 0, so that both `x`
    /// and `!x` are false when `x` cannot be read.
    fn condition(&mut self, node: &Node, wanted: bool) -> Result<Cond, Error> {
        let operand = self.check(node)?;
        match operand.at {
            Location::Truth(condition) if wanted => Ok(condition),
            Location::Truth(condition) => Ok(Cond::Not(Box::new(condition))),
            _ if matches!(operand.ty, Ty::Array(..)) => {
                let error = self.misfit(node, &operand.ty, "is neither true nor false");
                Err(error.hint("compare it with a string, or index it"))
            }
            _ => {
                let operator = if wanted { Test::Ne } else { Test::Eq };
                Ok(Cond::Compare(
                    operator,
                    self.scalar(node, operand)?.0,
                    Int::Const(0),
                ))
            }
        }
    }

    fn scalar(&self, node: &Node, operand: Operand) -> Result<(Int, Integer), Error> {
        let ty = operand.ty.clone();
        operand.scalar().ok_or_else(|| {
            let error = self.misfit(node, &ty, "is not a number or a pointer");
            error.hints(matches!(ty, Ty::Composite(_)).then(|| "name one of its fields".into()))
        })
    }

    fn integer(&self, node: &Node, operand: Operand) -> Result<(Int, Integer), Error> {
        if operand.ty.integer().is_none() {
            let cast = || {
                format!(
                    "a cast gives its address: `(unsigned long){}`",
                    self.text(node)
                )
            };
            let error = self.misfit(node, &operand.ty, "is not an integer");
            return Err(error.hints(matches!(operand.ty, Ty::Pointer(_)).then(cast)));
        }
        self.scalar(node, operand)
    }

    fn misfit(&self, node: &Node, ty: &Ty, complaint: &str) -> Error {
        let cause = format!("`{}` {complaint}: its type is `{ty}`", self.text(node));
        Error::at(&node.span, cause)
    }

    fn text(&self, node: &Node) -> &'a str {
        &self.source[node.span.clone()]
    }
}
