//! Expressions as they are written, before any name is looked up.

mod lexer;
mod parser;
pub(crate) mod print_format;
#[cfg(test)]
mod tests;
mod tree;
mod type_name;

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

pub(crate) use tree::{Binary, Kind, Node, Unary};
pub(crate) use type_name::{Base, TypeName};

use self::lexer::Token;
use crate::Error;

pub(crate) const QUEUER: &str = "$queuer";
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
    label: Option<String>,
}

impl Expression {
    /// Parses expressions with commas between them.
    pub fn list(text: &str) -> Result<Vec<Self>, Error> {
        let roots = parser::Parser::new(text).and_then(parser::Parser::list);
        let roots = roots.map_err(|error| error.within(text))?;
        Ok(roots
            .into_iter()
            .map(|it| Self::new(text, None, it))
            .collect())
    }

    /// The same, where each may follow a `LABEL=`.
    pub fn labelled_list(text: &str) -> Result<Vec<Self>, Error> {
        let roots = parser::Parser::labelled_list(text).map_err(|error| error.within(text))?;
        let expression = |(label, root)| Self::new(text, label, root);
        Ok(roots.into_iter().map(expression).collect())
    }

    fn new(source: &str, label: Option<&str>, root: Node) -> Self {
        Self {
            source: source.into(),
            root: Arc::new(root),
            label: label.map(Into::into),
        }
    }

    /// Its label, or else its text.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(self.text())
    }

    /// Whether it is `$queuer`, which is known only once a stack has been put together.
    pub fn is_queuer(&self) -> bool {
        matches!(&self.root.kind, Kind::Builtin(name) if name == QUEUER)
    }

    /// As it was written, without the space around it.
    pub fn text(&self) -> &str {
        &self.source[self.root.span.clone()]
    }

    /// The text for a file that may be shared: a number that could be a kernel address is `ADDRESS`.
    pub fn text_without_addresses(&self) -> String {
        let mut text = self.text().to_owned();
        let tokens = lexer::tokens(self.text(), &[]).unwrap_or_default();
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
        let root = root.map_err(|error| error.within(text))?;
        Ok(Self::new(text, None, root))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}
