//! Expressions as they are written, before any name is looked up.

mod lexer;
mod parser;
#[cfg(test)]
mod tests;
mod tree;
mod type_name;

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

pub(crate) use tree::{Binary, Kind, Node, Unary};
pub(crate) use type_name::{Base, TypeName};

use self::lexer::Token;
use crate::Error;

/// The most bytes in an expression, or in a list of them.
pub(crate) const MAX_LENGTH: usize = 4096;
/// How deep brackets, casts and prefix operators may nest.
pub(crate) const MAX_NESTING: usize = 32;
/// The most operators that a value may pass through, as in `a + b + c + ...`.
pub const MAX_CHAIN: usize = 128;
/// On x86-64 and arm64, with any number of page table levels. Error pointers lie above them.
const KERNEL_ADDRESSES: Range<u64> = 0xff << 56..-4095_i64 as u64;

/// A well-formed expression, which is yet to meet a kernel's types.
#[derive(Clone, Debug)]
pub struct Expression {
    /// What the spans refer to: the whole list, if this came from one.
    pub(crate) source: Arc<str>,
    pub(crate) root: Arc<Node>,
}

impl Expression {
    /// Parses expressions with commas between them.
    pub fn list(text: &str) -> Result<Vec<Self>, Error> {
        let roots = parser::Parser::new(text).and_then(parser::Parser::list);
        let roots = roots.map_err(|error| error.within(text))?;
        let source = Arc::from(text);
        let expression = |root| Self {
            source: Arc::clone(&source),
            root: Arc::new(root),
        };
        Ok(roots.into_iter().map(expression).collect())
    }

    /// As it was written, without the space around it.
    pub fn text(&self) -> &str {
        &self.source[self.root.span.clone()]
    }

    /// The text for a file that may be shared: a number that could be a kernel address is `ADDRESS`.
    pub fn text_without_addresses(&self) -> String {
        let mut text = self.text().to_owned();
        let tokens = lexer::tokens(self.text()).unwrap_or_default();
        for (token, span) in tokens.into_iter().rev() {
            if matches!(token, Token::Number(it) if KERNEL_ADDRESSES.contains(&it.value)) {
                text.replace_range(span, "ADDRESS");
            }
        }
        text
    }
}

impl FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let root = parser::Parser::new(text).and_then(parser::Parser::single);
        let root = Arc::new(root.map_err(|error| error.within(text))?);
        Ok(Self {
            source: text.into(),
            root,
        })
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}
