//! The syntax tree.

use super::{TypeName, lexer::Number};
use crate::error::Span;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub span: Span,
    /// The operators on the longest way down to a leaf. It bounds every recursion over the tree.
    pub height: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Number(Number),
    Text(Vec<u8>),
    Name(String),
    /// With its `$`.
    Builtin(String),
    Unary(Unary, Box<Node>),
    Binary(Binary, Box<Node>, Box<Node>),
    Cast(TypeName, Box<Node>),
    Member {
        of: Box<Node>,
        arrow: bool,
        operator: Span,
        name: String,
        name_span: Span,
    },
    Index(Box<Node>, Box<Node>),
    Call {
        name: String,
        name_span: Span,
        arguments: Vec<Node>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unary {
    Not,
    Complement,
    Negate,
    Plus,
    Dereference,
    AddressOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Matches,
    NotMatches,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

pub(super) const UNARY: [(&str, Unary); 6] = [
    ("!", Unary::Not),
    ("~", Unary::Complement),
    ("-", Unary::Negate),
    ("+", Unary::Plus),
    ("*", Unary::Dereference),
    ("&", Unary::AddressOf),
];

/// Each operator with its precedence, the loosest first.
pub(super) const BINARY: [(&str, Binary, u8); 20] = [
    ("||", Binary::Or, 1),
    ("&&", Binary::And, 2),
    ("|", Binary::BitOr, 3),
    ("^", Binary::BitXor, 4),
    ("&", Binary::BitAnd, 5),
    ("==", Binary::Equal, 6),
    ("!=", Binary::NotEqual, 6),
    ("~", Binary::Matches, 6),
    ("!~", Binary::NotMatches, 6),
    ("<", Binary::Less, 7),
    ("<=", Binary::LessOrEqual, 7),
    (">", Binary::Greater, 7),
    (">=", Binary::GreaterOrEqual, 7),
    ("<<", Binary::ShiftLeft, 8),
    (">>", Binary::ShiftRight, 8),
    ("+", Binary::Add, 9),
    ("-", Binary::Subtract, 9),
    ("*", Binary::Multiply, 10),
    ("/", Binary::Divide, 10),
    ("%", Binary::Remainder, 10),
];

impl Kind {
    pub(super) fn height(&self) -> usize {
        match self {
            Self::Number(_) | Self::Text(_) | Self::Name(_) | Self::Builtin(_) => 0,
            Self::Unary(_, of) | Self::Cast(_, of) | Self::Member { of, .. } => of.height + 1,
            Self::Binary(_, left, right) | Self::Index(left, right) => {
                left.height.max(right.height) + 1
            }
            Self::Call { arguments, .. } => {
                arguments.iter().map(|it| it.height).max().unwrap_or(0) + 1
            }
        }
    }
}
