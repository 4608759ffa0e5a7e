//! Chooses, by type, what is fetched to show a value.

use std::sync::Arc;

use super::{
    Checker,
    access::part,
    builtins::CONTEXTS,
    operand::{Home, Location, Object, Operand},
    strings::text_of,
    ty::Ty,
};
use crate::{
    ir::{BinaryOp, Cond, Int, Test, Text, Width},
    layout::{Shown, Style},
    scope::Vocabulary,
    syntax::print_format::FieldFormat,
};

const SMALLEST_STACK_BYTES: u64 = 16 << 10;

impl Checker<'_> {
    /// Every argument or record field that can be shown, with its name.
    pub fn everything(&mut self) -> Vec<(String, Shown)> {
        let scope = self.scope;
        let operands: Vec<(&String, Operand)> = match self.vocabulary {
            Vocabulary::Record => scope
                .fields
                .iter()
                .map(|it| (&it.name, self.field(it)))
                .collect(),
            Vocabulary::Arguments => {
                let arguments = scope.shown_arguments().iter();
                arguments
                    .filter_map(|it| Some((&it.name, self.argument(it).ok()?)))
                    .collect()
            }
        };
        let named = |(name, operand): (&String, _)| {
            Some((
                name.clone(),
                self.as_printed(name, self.show_unasked(operand)?),
            ))
        };
        operands.into_iter().filter_map(named).collect()
    }

    /// Shows a record's field by its tracepoint's print format.
    pub(super) fn as_printed(&self, field: &str, shown: Shown) -> Shown {
        let Shown::Number(number, style) = shown else {
            return shown;
        };
        let constant = |name: &str| Some(self.types.constant(name).found()?.1);
        let format = self.scope.print_format.as_deref();
        let format = format.filter(|_| self.vocabulary == Vocabulary::Record);
        let style = match (
            format.and_then(|it| FieldFormat::of(it, field, &constant)),
            style,
        ) {
            (Some(format), Style::Pointer) if format.is_code() => Style::Code,
            (None, style) | (_, style @ Style::Pointer) => style,
            (Some(format), style) => Style::Printed(format.into(), style.into()),
        };
        Shown::Number(number, style)
    }

    /// BTF does not say which pointers are `__iomem`, and reading a device's register has effects.
    fn show_unasked(&self, operand: Operand) -> Option<Shown> {
        let is_pointer = matches!(operand.ty, Ty::Pointer(_));
        Some(match self.show(operand)? {
            Shown::Text(Text::Memory { address, .. }) if is_pointer => Shown::TextOrPointer {
                is_memory: self.is_plain_memory(&address),
                address,
            },
            other => other,
        })
    }

    /// Devices are mapped in the vmalloc area, of which only the task's own stack is known.
    fn is_plain_memory(&self, address: &Int) -> Cond {
        let within = |start: Int, bytes: Int| {
            let offset = Int::binary(BinaryOp::Sub, address.clone(), start);
            Cond::Compare(Test::Lt, offset, bytes)
        };
        let memory = self.kernel.plain_memory();
        let fixed = memory.fixed.iter();
        let mut tests: Vec<_> = fixed
            .map(|it| within(Int::Const(it.start), Int::Const(it.end - it.start)))
            .collect();
        if let Some(variable) = memory.high_memory {
            tests.push(within(
                Int::Const(0),
                Int::load(Int::Const(variable), Width::U64),
            ));
        }
        if let Some(stack) = self.task().and_then(|task| task.member("stack")) {
            let start = Int::load(Int::Task.plus((stack.bit_offset / 8).into()), Width::U64);
            tests.push(within(start, Int::Const(SMALLEST_STACK_BYTES)));
        }
        let either = |a: Cond, b: Cond| Cond::Or(a.into(), b.into());
        tests
            .into_iter()
            .reduce(either)
            .unwrap_or(Cond::Const(false))
    }

    pub(super) fn show(&self, operand: Operand) -> Option<Shown> {
        let style = match &operand.ty {
            Ty::Pointer(to) | Ty::Array(to, _) if matches!(**to, Ty::Char(_)) => {
                return text_of(operand).map(Shown::Text);
            }
            Ty::Composite(ty) => {
                // A wrapper such as `atomic_t` or `kuid_t` shows as what it wraps.
                return match &self.defined(ty).ok()?.members()[..] {
                    [only] => self.show(part(operand, only)?),
                    _ => self.show_bytes(operand),
                };
            }
            Ty::Array(..) | Ty::Opaque(_) => return self.show_bytes(operand),
            Ty::Void => return None,
            Ty::Bool => Style::Bool,
            Ty::Pointer(to) if to.is_function() => Style::Code,
            Ty::Pointer(_) => Style::Pointer,
            Ty::Integer(integer) | Ty::Char(integer) => Style::Integer {
                signed: integer.signed,
            },
            Ty::Context => names(true, CONTEXTS.into_iter().zip(0..).collect()),
            Ty::Enum(integer, ty) => names(
                integer.signed,
                self.defined(ty)
                    .as_ref()
                    .unwrap_or(ty)
                    .constants()
                    .collect(),
            ),
        };
        Some(Shown::Number(operand.scalar()?.0, style))
    }

    fn show_bytes(&self, operand: Operand) -> Option<Shown> {
        let Location::Object(object) = operand.at else {
            return None;
        };
        match (object, self.size(&operand.ty)? as usize) {
            (
                Object {
                    home: Home::Dynamic { address, length },
                    ..
                },
                0,
            ) => Some(Shown::Dynamic { address, length }),
            (_, 0) => None,
            (
                Object {
                    home: Home::Words(words),
                    offset: 0,
                    ..
                },
                length,
            ) => Some(Shown::Words { words, length }),
            (object, length) => Some(Shown::Bytes {
                address: object.address()?,
                length,
            }),
        }
    }
}

/// Of several names for one number, the first is shown.
fn names(signed: bool, constants: Vec<(&str, i64)>) -> Style {
    let names = constants
        .into_iter()
        .rev()
        .map(|(name, number)| (number, name.to_owned()));
    Style::Enum {
        signed,
        names: Arc::new(names.collect()),
    }
}
