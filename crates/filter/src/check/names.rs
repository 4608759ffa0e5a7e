//! Bare names: arguments, record fields and constants.

use kflame_kernel::{Field, Lookup, Shape, Storage, Type, closest, errno};

use super::{
    Checked, Checker, SUGGESTIONS,
    builtins::{BUILTINS, CONTEXTS},
    operand::{Home, Operand},
    ty::{Integer, Ty},
};
use crate::{
    Error,
    bound::RESULT_WORD,
    ir::{BinaryOp, Cond, Int, Width},
    scope::{Argument, Declared, Vocabulary},
    syntax::{Kind, Node},
};

impl Checker<'_> {
    /// Checks one side of an operator whose other side has this type.
    pub(super) fn beside(&mut self, node: &Node, other: &Ty) -> Checked {
        let word = match (&node.kind, other) {
            (Kind::Name(name), Ty::Context) => name.as_bytes(),
            (Kind::Text(text), Ty::Context) => text,
            (Kind::Name(name), Ty::Enum(_, ty)) => {
                return self.name(node, name, self.defined(ty).ok());
            }
            (Kind::Name(name), Ty::Pointer(to) | Ty::Array(to, _))
                if matches!(**to, Ty::Char(_)) =>
            {
                let quotes = || format!("a string goes in double quotes: `\"{name}\"`");
                return self
                    .check(node)
                    .map_err(|error| error.hints((!self.is_declared(name)).then(quotes)));
            }
            (Kind::Name(_), _) if other.scalar() == Some(Integer::unsigned(Width::U64)) => {
                let checked = self.check(node);
                let function = |error| self.function_address(node).unwrap_or(Err(error));
                return checked.or_else(function);
            }
            _ => return self.check(node),
        };
        let number = CONTEXTS.iter().position(|it| it.as_bytes() == word);
        let number = number
            .ok_or_else(|| Error::at(&node.span, "`$context` is `task`, `softirq` or `irq`"))?;
        Ok(Operand::value(Ty::Context, Int::Const(number as u64)))
    }

    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.scope.argument(name).is_some() || self.scope.field(name).is_some()
    }

    /// The constants of the `expected` enum outrank any others of the same name.
    pub(super) fn name(&mut self, node: &Node, name: &str, expected: Option<Type>) -> Checked {
        let scope = self.scope;
        let mixed = |this: &str, others: &str| {
            let cause = format!("`{name}` is {this}, and cannot be used together with {others}");
            let hint = "keep to one kind, in the filter and the values alike";
            Err(Error::at(&node.span, cause)
                .hint(hint)
                .hints(scope.see_list())
                .mixed())
        };
        match (self.vocabulary, scope.argument(name), scope.field(name)) {
            (Vocabulary::Arguments, Some(argument), _) => {
                let unplaced =
                    |why| Error::at(&node.span, format!("`{name}` cannot be read: {why}"));
                return self.argument(argument).map_err(unplaced);
            }
            (Vocabulary::Record, _, Some(field)) => return Ok(self.field(field)),
            (_, Some(_), _) => return mixed("an argument of the tracepoint", "its record fields"),
            (_, _, Some(_)) => return mixed("a field of the tracepoint's record", "its arguments"),
            (_, None, None) => {}
        }
        match name {
            "NULL" => return Ok(Operand::value(Ty::Void.pointer(), Int::Const(0))),
            "true" | "false" => return Ok(Operand::truth(Cond::Const(name == "true"))),
            _ => {}
        }
        if let Some(number) = name.starts_with('E').then(|| errno::number(name)).flatten() {
            return Ok(Operand::integer(Integer::INT, Int::Const(number as u64)));
        }
        // Without a prototype, a name in lower case may as well be a parameter.
        if let Some(why) = scope
            .uncertain
            .filter(|_| !name.starts_with(char::is_uppercase))
        {
            let error = Error::at(&node.span, format!("its arguments cannot be read: {why}"));
            return Err(
                error.hint("`$pid`, `$tid`, `$comm`, `$cpu`, `$task` and `$context` work anywhere")
            );
        }
        let own = expected
            .as_ref()
            .and_then(|ty| Some((ty.clone(), ty.constants().find(|it| it.0 == name)?.1)));
        // Under a glob it is rather a parameter that this target lacks.
        if own.is_none() && scope.one_of_many && name.starts_with(char::is_lowercase) {
            return Err(self.unknown(node, name, expected));
        }
        match own.map_or_else(|| self.types.constant(name), Lookup::Found) {
            Lookup::Found((ty, value)) => {
                let integer = match Ty::of(&ty).integer() {
                    Some(declared)
                        if i32::try_from(value).is_err() || (value < 0 && !declared.signed) =>
                    {
                        declared
                    }
                    _ => Integer::INT,
                };
                Ok(Operand::value(
                    Ty::Enum(integer, ty),
                    Int::Const(value as u64),
                ))
            }
            Lookup::Ambiguous => {
                let cause = format!("several enums have a `{name}`, with different values");
                Err(Error::at(&node.span, cause).hint("write the number"))
            }
            Lookup::Missing => Err(self.unknown(node, name, expected)),
        }
    }

    fn unknown(&self, node: &Node, name: &str, expected: Option<Type>) -> Error {
        let scope = self.scope;
        if name.starts_with(char::is_uppercase)
            && !scope.names().any(|it| it.eq_ignore_ascii_case(name))
        {
            let mut near = closest(
                name,
                expected.iter().flat_map(Type::constants).map(|it| it.0),
                SUGGESTIONS,
            );
            if near.is_empty() && !scope.one_of_many {
                near = self.types.closest_constants(name, SUGGESTIONS);
            }
            let error = Error::at(&node.span, format!("no enum has a constant `{name}`"));
            return error
                .closest(&near)
                .hint("BTF holds no macros: for any but an errno, write its number");
        }
        let error = Error::at(&node.span, format!("there is no {} `{name}`", scope.noun()));
        let names: Vec<&str> = scope.names().collect();
        let bare = name.strip_prefix("common_").unwrap_or(name);
        let mut near = closest(name, names.iter().copied(), SUGGESTIONS);
        near.extend(match name {
            "common_pid" => vec!["$tid"],
            _ => closest(&format!("${bare}"), BUILTINS, 1),
        });
        let all = (!names.is_empty()).then(|| format!("it has: {}", names.join(", ")));
        error.closest(&near).hints(all).hints(scope.see_list())
    }

    pub(super) fn argument(&mut self, argument: &Argument) -> Result<Operand, &'static str> {
        let word = u16::try_from(argument.slot?)
            .ok()
            .filter(|&word| word < RESULT_WORD - 1);
        let word = word.ok_or("too many arguments come before it")?;
        self.uses.arguments = true;
        Ok(match &argument.declared {
            Declared::Btf(ty) => self.in_words(Some(ty), word),
            Declared::Long => self.in_words(None, word),
            Declared::Field(field) => passed(self.field_type(field), word, 1),
        })
    }

    /// An argument or result of this type, or else a `long`.
    pub(super) fn in_words(&mut self, ty: Option<&Type>, word: u16) -> Operand {
        let Some(ty) = ty else {
            return passed(Ty::Integer(Integer::LONG), word, 1);
        };
        let verified = ty.is_plain_struct_pointer();
        if let Shape::Pointer(target) = ty.shape()
            && !verified
            && target.id() != 0
            && !matches!(target.shape(), Shape::Integer { .. })
        {
            self.uses.withheld.push(word);
        }
        let words = ty.size().unwrap_or(8).div_ceil(8).clamp(1, 2) as u16;
        Operand {
            verified,
            ..passed(Ty::of(ty), word, words)
        }
    }

    pub(super) fn field(&mut self, field: &Field) -> Operand {
        self.uses.record = true;
        let ty = self.field_type(field);
        let Storage::Dynamic { relative } = field.storage else {
            return Operand::object(ty, Home::Record, field.offset.into());
        };
        let half = |at: u32| Int::Context {
            offset: (field.offset + at) as u16,
            width: Width::U16,
        };
        let origin = if relative {
            field.offset + field.size
        } else {
            0
        };
        let address = Int::binary(
            BinaryOp::Add,
            Int::ContextAddress.plus(origin.into()),
            half(0),
        );
        Operand::object(
            ty,
            Home::Dynamic {
                address,
                length: half(2),
            },
            0,
        )
    }
}

/// A value in registers, where anything may lie above its own bits.
fn passed(ty: Ty, first: u16, words: u16) -> Operand {
    let word = |word: u16| Int::Context {
        offset: 8 * word,
        width: Width::U64,
    };
    match ty.scalar() {
        Some(stored) => Operand::value(ty, stored.wrap(word(first))),
        None => Operand::object(
            ty,
            Home::Words((first..first + words).map(word).collect()),
            0,
        ),
    }
}
