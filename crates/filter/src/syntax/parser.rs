//! Builds the tree, by precedence climbing.

use super::{
    Binary, Kind, MAX_CHAIN, MAX_NESTING, Node, TypeName,
    lexer::{self, Token},
    tree::{BINARY, UNARY},
};
use crate::{Error, error::Span};

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    position: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        Self::with_punctuation(text, &[])
    }

    /// Expressions with commas between them, each perhaps after `LABEL=`.
    pub fn labelled_list(text: &'a str) -> Result<Vec<(Option<&'a str>, Node)>, Error> {
        let (mut parser, mut list) = (Self::with_punctuation(text, &["="])?, Vec::new());
        while list.is_empty() || parser.eat(",") {
            let label = match (parser.peek(0), parser.peek(1)) {
                (&Token::Name(label), Token::Punctuation("=")) => Some(label),
                _ => None,
            };
            parser.position += label.map_or(0, |_| 2);
            list.push((label, parser.binary(0)?));
        }
        parser.end().and(Ok(list))
    }

    fn with_punctuation(text: &'a str, more: &[&'static str]) -> Result<Self, Error> {
        let tokens = lexer::tokens(text, more)?;
        Ok(Self {
            text,
            tokens,
            position: 0,
            nesting: 0,
        })
    }

    pub fn single(mut self) -> Result<Node, Error> {
        let node = self.binary(0)?;
        self.end().and(Ok(node))
    }

    pub fn list(mut self) -> Result<Vec<Node>, Error> {
        let nodes = self.with_commas()?;
        self.end().and(Ok(nodes))
    }

    fn with_commas(&mut self) -> Result<Vec<Node>, Error> {
        let mut nodes = vec![self.binary(0)?];
        while self.eat(",") {
            nodes.push(self.binary(0)?);
        }
        Ok(nodes)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Node, Error> {
        let mut left = self.prefixed()?;
        while let Some((operator, precedence)) = self.operator().filter(|it| it.1 > floor) {
            self.position += if operator == Binary::NotMatches { 2 } else { 1 };
            let (start, right) = (left.span.start, self.binary(precedence)?);
            left = self.node(start, Kind::Binary(operator, left.into(), right.into()))?;
        }
        Ok(left)
    }

    fn operator(&self) -> Option<(Binary, u8)> {
        let mark = match (self.peek(0), self.peek(1)) {
            (Token::Punctuation("!"), Token::Punctuation("~")) => "!~",
            (Token::Punctuation(mark), _) => mark,
            _ => return None,
        };
        let &(_, operator, precedence) = BINARY.iter().find(|it| it.0 == mark)?;
        Some((operator, precedence))
    }

    fn prefixed(&mut self) -> Result<Node, Error> {
        let start = self.span().start;
        if let Some((_, operator)) = UNARY.into_iter().find(|it| self.eat(it.0)) {
            let operand = self.nested(Self::prefixed)?;
            return self.node(start, Kind::Unary(operator, operand.into()));
        }
        if let Some(to) = self.cast() {
            let operand = self.nested(Self::prefixed)?;
            return self.node(start, Kind::Cast(to, operand.into()));
        }
        self.postfixed()
    }

    /// C tells `(a) - b` from a cast by looking `a` up. With no kernel at hand, this goes by the
    /// name, and by whether what follows could continue an expression.
    fn cast(&mut self) -> Option<TypeName> {
        if *self.peek(0) != Token::Punctuation("(") {
            return None;
        }
        let (name, used) = TypeName::take(&self.tokens[self.position + 1..])?;
        let operand_follows = match (self.peek(used + 2), self.peek(used + 3)) {
            (Token::Punctuation("~"), Token::Text(_))
            | (Token::Punctuation("!"), Token::Punctuation("~"))
            | (Token::End, _) => false,
            (Token::Punctuation("(" | "~" | "!"), _) => true,
            (Token::Punctuation("-" | "+" | "*" | "&"), _) => name.is_surely_a_type(),
            (Token::Punctuation(_), _) => false,
            _ => true,
        };
        let is_cast =
            *self.peek(used + 1) == Token::Punctuation(")") && (operand_follows || used > 1);
        is_cast.then(|| {
            self.position += used + 2;
            name
        })
    }

    fn postfixed(&mut self) -> Result<Node, Error> {
        let mut node = self.primary()?;
        loop {
            let (start, operator) = (node.span.start, self.span());
            let arrow = self.eat("->");
            let kind = if arrow || self.eat(".") {
                let (&Token::Name(name), name_span) = (self.peek(0), self.span()) else {
                    return Err(self.expected("the name of a field"));
                };
                self.position += 1;
                Kind::Member {
                    of: node.into(),
                    arrow,
                    operator,
                    name: name.into(),
                    name_span,
                }
            } else if self.eat("[") {
                let index = self.nested(|parser| parser.binary(0))?;
                self.close("]")?;
                Kind::Index(node.into(), index.into())
            } else {
                return Ok(node);
            };
            node = self.node(start, kind)?;
        }
    }

    fn primary(&mut self) -> Result<Node, Error> {
        let span = self.span();
        if self.eat("(") {
            let inner = self.nested(|parser| parser.binary(0))?;
            self.close(")")?;
            return self.node(span.start, inner.kind);
        }
        let kind = match self.peek(0) {
            Token::Number(number) => Kind::Number(*number),
            Token::Text(bytes) => Kind::Text(bytes.clone()),
            &Token::Builtin(name) => Kind::Builtin(name.into()),
            &Token::Name(name) => Kind::Name(name.into()),
            Token::Punctuation(_) | Token::End if self.position == 0 => {
                let hint =
                    "in double quotes the shell swallows `$pid` and its kin: use single quotes";
                return Err(self.expected("a value").hint(hint));
            }
            Token::Punctuation(_) | Token::End => return Err(self.expected("a value")),
        };
        self.position += 1;
        match kind {
            Kind::Name(name) if self.eat("(") => {
                let arguments = self.nested(Self::with_commas)?;
                self.close(")")?;
                self.node(
                    span.start,
                    Kind::Call {
                        name,
                        name_span: span,
                        arguments,
                    },
                )
            }
            kind => self.node(span.start, kind),
        }
    }

    fn nested<T>(&mut self, parse: fn(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.nesting == MAX_NESTING {
            let cause = format!("the expression nests more than {MAX_NESTING} deep");
            return Err(Error::at(&self.last_span(), cause));
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// A node that runs from `start` to the last token taken.
    fn node(&self, start: usize, kind: Kind) -> Result<Node, Error> {
        let height = kind.height();
        if height > MAX_CHAIN {
            let cause = format!("the expression chains more than {MAX_CHAIN} operators");
            return Err(Error::at(&self.last_span(), cause));
        }
        Ok(Node {
            kind,
            span: start..self.last_span().end,
            height,
        })
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens
            .get(self.position + ahead)
            .map_or(&Token::End, |it| &it.0)
    }

    fn span(&self) -> Span {
        self.tokens[self.position].1.clone()
    }

    fn last_span(&self) -> Span {
        self.tokens[self.position - 1].1.clone()
    }

    fn eat(&mut self, mark: &'static str) -> bool {
        let found = *self.peek(0) == Token::Punctuation(mark);
        self.position += usize::from(found);
        found
    }

    fn close(&mut self, mark: &'static str) -> Result<(), Error> {
        match self.eat(mark) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{mark}`"))),
        }
    }

    fn end(&self) -> Result<(), Error> {
        match self.peek(0) {
            Token::End => Ok(()),
            Token::Name("and" | "or") => {
                Err(self.expected("an operator").hint("write `&&` or `||`"))
            }
            _ => Err(self.expected("an operator")),
        }
    }

    fn expected(&self, what: &str) -> Error {
        let cause = match &self.text[self.span()] {
            "" => format!("expected {what}, but the expression ends"),
            found => format!("expected {what}, but found `{found}`"),
        };
        Error::at(&self.span(), cause)
    }
}
