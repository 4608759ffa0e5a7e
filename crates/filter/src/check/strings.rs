//! String equality, prefixes and globs.

use super::{
    Checked, Checker,
    operand::{Home, Location, Object, Operand},
    operators::Side,
    ty::Ty,
};
use crate::{
    Error,
    ir::{COMM_BYTES, Cond, GlobPart, MAX_GLOB_PARTS, Pattern, Text, UNLIMITED, Width},
    syntax::Node,
};

impl Checker<'_> {
    pub(super) fn equal_text(&self, text: Side, literal: Side, negated: bool) -> Checked {
        let bytes = self.literal(&literal)?;
        self.matches(text, literal.0, Pattern::Equal(bytes), negated)
    }

    pub(super) fn starts_with(&self, text: Side, literal: Side) -> Checked {
        let bytes = self.literal(&literal)?;
        self.matches(text, literal.0, Pattern::Prefix(bytes), false)
    }

    pub(super) fn glob(&self, text: Side, literal: Side, negated: bool) -> Checked {
        let pattern =
            glob(&self.literal(&literal)?).map_err(|cause| Error::at(&literal.0.span, cause))?;
        self.matches(text, literal.0, pattern, negated)
    }

    /// C would compare their addresses, which nobody means.
    pub(super) fn refuse_two_strings(&self, left: &Side, right: &Side) -> Result<(), Error> {
        let is_text = |side: &Side| matches!(side.1.ty.element(), Some(Ty::Char(_)));
        let is_array = |side: &Side| matches!(side.1.ty, Ty::Array(..));
        if is_text(left) && is_text(right) && (is_array(left) || is_array(right)) {
            let cause = "a string can only be compared with a literal, by `==`, `!=`, `~` or `!~`";
            return Err(Error::at(&(left.0.span.start..right.0.span.end), cause));
        }
        Ok(())
    }

    fn literal(&self, (node, operand): &Side) -> Result<Vec<u8>, Error> {
        match &operand.at {
            Location::Literal(bytes) if bytes.contains(&0) => {
                Err(Error::at(&node.span, "no string holds a NUL"))
            }
            Location::Literal(bytes) => Ok(bytes.clone()),
            _ => Err(Error::at(&node.span, "expected a string in double quotes")),
        }
    }

    fn matches(
        &self,
        (node, operand): Side,
        literal: &Node,
        pattern: Pattern,
        negated: bool,
    ) -> Checked {
        let ty = operand.ty.clone();
        if matches!(operand.at, Location::Literal(_)) {
            return Err(Error::at(&node.span, "both sides are literals"));
        }
        let text = text_of(operand).ok_or_else(|| {
            let cast = || format!("a cast reads it as one: `(char *){}`", self.text(node));
            self.misfit(node, &ty, "is not a string")
                .hints(ty.element().map(|_| cast()))
        })?;
        let most = if text == Text::Comm {
            COMM_BYTES - 1
        } else {
            text.limit()
        };
        if matches!(&pattern, Pattern::Equal(bytes) | Pattern::Prefix(bytes) if bytes.len() > most)
        {
            let cause = format!(
                "`{}` holds at most {most} bytes, and this is longer",
                self.text(node)
            );
            return Err(Error::at(&literal.span, cause));
        }
        Ok(Operand::truth(Cond::Match {
            text,
            pattern,
            negated,
        }))
    }
}

/// An array of bytes of any kind, or a pointer to them, as a string.
pub(super) fn text_of(operand: Operand) -> Option<Text> {
    if operand.ty.element()?.integer()?.width != Width::U8 {
        return None;
    }
    let limit = match operand.ty {
        Ty::Array(_, length @ 1..) => length,
        _ => UNLIMITED,
    };
    Some(match operand.at {
        Location::Comm => Text::Comm,
        Location::Object(Object {
            home: Home::Record,
            offset,
            ..
        }) if limit != UNLIMITED => Text::Context {
            offset: offset.try_into().ok()?,
            limit: limit.try_into().ok()?,
        },
        _ => Text::Memory {
            address: operand.scalar()?.0,
            limit,
        },
    })
}

/// The cheapest pattern that matches as this glob does.
fn glob(mut source: &[u8]) -> Result<Pattern, String> {
    let mut parts = Vec::new();
    while let [first, rest @ ..] = source {
        let part;
        (part, source) = match first {
            b'*' => (GlobPart::Star, rest),
            b'?' => (GlobPart::Any, rest),
            b'[' => {
                class(rest).ok_or("this glob has a `[` with no `]`; `[[]` matches a bracket")?
            }
            _ => (GlobPart::Byte(*first), rest),
        };
        if part != GlobPart::Star || parts.last() != Some(&part) {
            parts.push(part);
        }
    }
    let byte = |part: &GlobPart| match part {
        GlobPart::Byte(byte) => Some(*byte),
        _ => None,
    };
    let start: Vec<u8> = parts.iter().map_while(byte).collect();
    match parts[start.len()..] {
        [] => Ok(Pattern::Equal(start)),
        [GlobPart::Star] => Ok(Pattern::Prefix(start)),
        _ if parts.len() > MAX_GLOB_PARTS => Err(format!(
            "a glob may have at most {MAX_GLOB_PARTS} characters and wildcards"
        )),
        _ => Ok(Pattern::Glob(parts)),
    }
}

/// The class after a `[`, and what follows it. As in the shell, a `]` that comes first is a member.
fn class(source: &[u8]) -> Option<(GlobPart, &[u8])> {
    let negated = matches!(source, [b'!' | b'^', ..]);
    let (mut rest, mut ranges) = (&source[usize::from(negated)..], Vec::new());
    loop {
        let range;
        (range, rest) = match rest {
            [b']', after @ ..] if !ranges.is_empty() => {
                return Some((GlobPart::Class { ranges, negated }, after));
            }
            [low, b'-', high, after @ ..] if *high != b']' => ((*low, *high), after),
            [only, after @ ..] => ((*only, *only), after),
            [] => return None,
        };
        ranges.push(range);
    }
}
