//! The names of types, in casts and in trace event formats.

use kflame_kernel::Tag;

use super::lexer::{self, Token};
use crate::error::Span;

const QUALIFIERS: [&str; 5] = ["const", "volatile", "__user", "__rcu", "__iomem"];
const INTEGER_WORDS: [&str; 6] = ["signed", "unsigned", "char", "short", "int", "long"];

#[derive(Clone, Debug)]
pub(crate) struct TypeName {
    pub base: Base,
    pub pointers: usize,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Void,
    Bool,
    /// Plain `char`, whose sign is the kernel's choice.
    Char,
    Integer {
        bytes: u8,
        signed: bool,
    },
    Named(Tag, String),
}

impl TypeName {
    pub fn parse(text: &str) -> Option<Self> {
        let tokens = lexer::tokens(text, &[]).ok()?;
        let (name, used) = Self::take(&tokens)?;
        (tokens[used].0 == Token::End).then_some(name)
    }

    /// The type name that the tokens start with, and how many of them it takes.
    pub(super) fn take(tokens: &[(Token, Span)]) -> Option<(Self, usize)> {
        let (mut words, mut pointers, mut used) = (Vec::new(), 0, 0);
        for (token, _) in tokens {
            match token {
                Token::Name(word) if QUALIFIERS.contains(word) => {}
                Token::Name(word) if pointers == 0 => words.push(*word),
                Token::Punctuation("*") if pointers < super::MAX_NESTING => pointers += 1,
                _ => break,
            }
            used += 1;
        }
        let named = |tag, name: &str| Base::Named(tag, name.to_owned());
        let base = match words[..] {
            [] => return None,
            ["void"] => Base::Void,
            ["bool" | "_Bool"] => Base::Bool,
            ["char"] => Base::Char,
            ["struct", name] => named(Tag::Struct, name),
            ["union", name] => named(Tag::Union, name),
            ["enum", name] => named(Tag::Enum, name),
            _ if words.iter().all(|word| INTEGER_WORDS.contains(word)) => integer(&words)?,
            [name] => sized(name).unwrap_or_else(|| named(Tag::Typedef, name)),
            _ => return None,
        };
        let span = tokens[0].1.start..tokens[used - 1].1.end;
        Some((
            Self {
                base,
                pointers,
                span,
            },
            used,
        ))
    }

    /// Whether this could not be a value's name, by C's rules or the kernel's habits.
    pub(super) fn is_surely_a_type(&self) -> bool {
        match &self.base {
            Base::Named(Tag::Typedef, name) => self.pointers > 0 || name.ends_with("_t"),
            _ => true,
        }
    }
}

fn integer(words: &[&str]) -> Option<Base> {
    let is_size = |word: &&str| matches!(*word, "char" | "short" | "long");
    let sizes: Vec<&str> = words.iter().copied().filter(is_size).collect();
    let bytes = match sizes[..] {
        ["char"] => 1,
        ["short"] => 2,
        [] => 4,
        ["long"] | ["long", "long"] => 8,
        _ => return None,
    };
    Some(Base::Integer {
        bytes,
        signed: !words.contains(&"unsigned"),
    })
}

/// `u8`, `__be16`, `int32_t` and their kin, which a kernel's BTF has only if it uses them.
fn sized(name: &str) -> Option<Base> {
    let name = name.strip_prefix("__").unwrap_or(name);
    let (sign, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let (signed, bits) = match sign {
        "u" | "be" | "le" => (false, bits),
        "s" => (true, bits),
        "uint" | "int" => (sign == "int", bits.strip_suffix("_t")?),
        _ => return None,
    };
    let bytes = 1 << ["8", "16", "32", "64"].iter().position(|it| *it == bits)?;
    Some(Base::Integer { bytes, signed })
}
