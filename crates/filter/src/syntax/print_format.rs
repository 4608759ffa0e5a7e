//! How ftrace prints one field of a record, from the `print fmt` of its trace event.
//!
//! That is a C format string with its arguments, after the preprocessor. Only what works on a single
//! number is understood: flags, enums, device numbers and hexadecimal.

use super::lexer::{Token, any_tokens};
use super::tree::{BINARY, Binary, UNARY, Unary};

const MAX_NESTING: usize = 200;

#[derive(Clone, Debug)]
enum Term {
    Number(i64),
    Text(String),
    Field,
    Unary(Unary, Box<Term>),
    Binary(Binary, Box<[Term; 2]>),
    Choice(Box<[Term; 3]>),
    /// `__print_flags` with its delimiter, or `__print_symbolic` with none.
    Names(Box<Term>, Option<String>, Vec<(i64, String)>),
}

/// Each piece is the text before a conversion, that conversion, and its argument.
#[derive(Debug)]
pub(crate) struct FieldFormat(Vec<(String, String, Term)>);

impl FieldFormat {
    /// `None` if ftrace prints it as a plain number, or in a way that is not understood.
    /// `constant` gives the value of an enum constant.
    pub fn of(format: &str, field: &str, constant: &dyn Fn(&str) -> Option<i64>) -> Option<Self> {
        let tokens = any_tokens(format, &["?", ":", "{", "}"]).ok()?;
        let tokens: Vec<_> = tokens.into_iter().map(|it| it.0).collect();
        let mut depth = 0;
        let mut arguments = tokens[..tokens.len() - 1].split(|token| {
            depth += i32::from(matches!(token, Token::Punctuation("(" | "{")));
            depth -= i32::from(matches!(token, Token::Punctuation(")" | "}")));
            depth == 0 && *token == Token::Punctuation(",")
        });
        let [Token::Text(text)] = arguments.next()? else {
            return None;
        };
        let mut pieces = Vec::new();
        for (before, conversion) in conversions(str::from_utf8(text).ok()?) {
            let tokens = arguments.nth(conversion.matches('*').count())?;
            let is_joined = pieces.is_empty() || !before.contains([' ', '=']);
            let mentions = |pair: &[Token]| pair == [Token::Punctuation("->"), Token::Name(field)];
            if is_joined && tokens.windows(2).any(mentions) {
                let mut parser = Parser {
                    tokens,
                    field,
                    constant,
                    nesting: 0,
                };
                let term = parser.choice().filter(|_| parser.tokens.is_empty())?;
                let before = if pieces.is_empty() { "" } else { before };
                pieces.push((before.into(), conversion.into(), term));
            } else if !pieces.is_empty() {
                break;
            }
        }
        let format = Self(pieces);
        let is_special = match &format.0[..] {
            [] => false,
            [(_, conversion, Term::Field)] => conversion.ends_with('x') || format.is_code(),
            [(_, conversion, _)] => conversion.ends_with('s'),
            _ => true,
        };
        is_special.then_some(format)
    }

    /// Whether it is printed as a symbol.
    pub fn is_code(&self) -> bool {
        matches!(&self.0[..], [(_, conversion, _)] if ["ps", "pS"].contains(&&**conversion))
    }

    pub fn text(&self, field: i64) -> Option<String> {
        let piece = |(before, conversion, term): &(String, String, Term)| {
            let unsigned = |it: i64| match conversion.contains(['l', 'L', 'z']) {
                true => it as u64,
                false => u64::from(it as u32),
            };
            Some(match (conversion.chars().last()?, term.value(field)?) {
                ('s', Term::Text(text)) => format!("{before}{text}"),
                ('d' | 'i', Term::Number(it)) => format!("{before}{it}"),
                ('u', Term::Number(it)) => format!("{before}{}", unsigned(it)),
                ('x', Term::Number(it)) if self.0.len() == 1 => format!("{:#x}", unsigned(it)),
                ('x', Term::Number(it)) => format!("{before}{:x}", unsigned(it)),
                _ => return None,
            })
        };
        self.0.iter().map(piece).collect()
    }
}

/// Each conversion without its `%`, after the text that precedes it.
fn conversions(mut format: &str) -> impl Iterator<Item = (&str, &str)> {
    let all = std::iter::from_fn(move || {
        let (before, rest) = format.split_once('%')?;
        let mut length = rest.find(|c| "%diouxXcsp".contains(c))? + 1;
        if rest[..length].ends_with('p') {
            length += rest[length..]
                .bytes()
                .take_while(u8::is_ascii_alphanumeric)
                .count();
        }
        format = &rest[length..];
        Some((before, &rest[..length]))
    });
    all.filter(|it| it.1 != "%")
}

impl Term {
    fn number(&self, field: i64) -> Option<i64> {
        match self.value(field)? {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    /// A number or a text.
    fn value(&self, field: i64) -> Option<Self> {
        Some(Self::Number(match self {
            Self::Number(_) | Self::Text(_) => return Some(self.clone()),
            Self::Field => field,
            Self::Unary(operator, of) => match (operator, of.number(field)?) {
                (Unary::Not, it) => (it == 0).into(),
                (Unary::Complement, it) => !it,
                (Unary::Negate, it) => it.wrapping_neg(),
                (Unary::Plus, it) => it,
                _ => return None,
            },
            Self::Binary(operator, sides) => {
                calculate(*operator, sides[0].number(field)?, sides[1].number(field)?)?
            }
            Self::Choice(terms) => {
                return terms[1 + usize::from(terms[0].number(field)? == 0)].value(field);
            }
            Self::Names(of, delimiter, names) => {
                let number = of.number(field)?;
                return Some(Self::Text(match delimiter {
                    Some(delimiter) => flags(number, names).join(delimiter),
                    None => (names.iter().find(|it| it.0 == number))
                        .map_or_else(|| format!("{number:#x}"), |it| it.1.clone()),
                }));
            }
        }))
    }
}

/// As trace_print_flags_seq: each name takes its bits, and what is left is a number.
fn flags(mut bits: i64, names: &[(i64, String)]) -> Vec<String> {
    let mut found = Vec::new();
    for (mask, name) in names {
        if bits != 0 && bits & mask == *mask {
            bits &= !mask;
            found.push(name.clone());
        }
    }
    found.extend((bits != 0).then(|| format!("{bits:#x}")));
    found
}

fn calculate(operator: Binary, a: i64, b: i64) -> Option<i64> {
    Some(match operator {
        Binary::Or => (a != 0 || b != 0).into(),
        Binary::And => (a != 0 && b != 0).into(),
        Binary::BitOr => a | b,
        Binary::BitXor => a ^ b,
        Binary::BitAnd => a & b,
        Binary::Equal => (a == b).into(),
        Binary::NotEqual => (a != b).into(),
        Binary::Less => (a < b).into(),
        Binary::LessOrEqual => (a <= b).into(),
        Binary::Greater => (a > b).into(),
        Binary::GreaterOrEqual => (a >= b).into(),
        Binary::ShiftLeft => a.checked_shl(b.try_into().ok()?)?,
        Binary::ShiftRight => (a as u64).checked_shr(b.try_into().ok()?)? as i64,
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => a.checked_div(b)?,
        Binary::Remainder => a.checked_rem(b)?,
        Binary::Matches | Binary::NotMatches => return None,
    })
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    field: &'a str,
    constant: &'a dyn Fn(&str) -> Option<i64>,
    nesting: usize,
}

impl Parser<'_> {
    fn eat(&mut self, mark: &'static str) -> Option<()> {
        self.tokens = self.tokens.strip_prefix(&[Token::Punctuation(mark)])?;
        Some(())
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Term>) -> Option<Term> {
        self.nesting = Some(self.nesting + 1).filter(|&it| it < MAX_NESTING)?;
        let term = parse(self);
        self.nesting -= 1;
        term
    }

    fn choice(&mut self) -> Option<Term> {
        let condition = self.binary(0)?;
        if self.eat("?").is_none() {
            return Some(condition);
        }
        let then = self.nested(Self::choice)?;
        self.eat(":")?;
        Some(Term::Choice(
            [condition, then, self.nested(Self::choice)?].into(),
        ))
    }

    fn binary(&mut self, floor: u8) -> Option<Term> {
        let mut left = self.nested(Self::operand)?;
        while let Some((_, operator, precedence)) =
            (BINARY.into_iter()).find(|it| it.2 > floor && self.eat(it.0).is_some())
        {
            left = Term::Binary(operator, [left, self.binary(precedence)?].into());
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Term> {
        if let Some((_, operator)) = UNARY.into_iter().find(|it| self.eat(it.0).is_some()) {
            return Some(Term::Unary(operator, self.nested(Self::operand)?.into()));
        }
        let (first, rest) = self.tokens.split_first()?;
        self.tokens = rest;
        match first {
            Token::Number(number) => Some(Term::Number(number.value as i64)),
            Token::Text(text) => Some(Term::Text(String::from_utf8_lossy(text).into())),
            Token::Name("REC") => {
                self.tokens =
                    rest.strip_prefix(&[Token::Punctuation("->"), Token::Name(self.field)])?;
                Some(Term::Field)
            }
            Token::Name(name) if name.starts_with("__print_flags") => self.names(true),
            Token::Name(name) if name.starts_with("__print_symbolic") => self.names(false),
            Token::Name(name) => (self.constant)(name).map(Term::Number),
            Token::Punctuation("(") if self.skip_cast().is_some() => self.nested(Self::operand),
            Token::Punctuation("(") => self.choice().filter(|_| self.eat(")").is_some()),
            _ => None,
        }
    }

    /// Casts are passed over: all arithmetic has 64 bits, and the masks keep it in range.
    fn skip_cast(&mut self) -> Option<()> {
        let is_word = |it: &&Token| matches!(it, Token::Name(_) | Token::Punctuation("*"));
        let (words, rest) = self
            .tokens
            .split_at(self.tokens.iter().take_while(is_word).count());
        let is_type = matches!(words, [Token::Name(it), ..] if !it.contains(char::is_uppercase));
        self.tokens = rest
            .strip_prefix(&[Token::Punctuation(")")])
            .filter(|_| is_type)?;
        Some(())
    }

    fn names(&mut self, has_delimiter: bool) -> Option<Term> {
        self.eat("(")?;
        let value = self.choice()?;
        let mut delimiter = None;
        if has_delimiter && let Term::Text(text) = self.eat(",").and_then(|()| self.choice())? {
            delimiter = Some(text);
        }
        let mut names = Vec::new();
        while self.eat(",").and_then(|()| self.eat("{")).is_some() {
            let number = self.choice()?.number(0)?;
            // A list may end in a null pointer.
            if let Term::Text(name) = self.eat(",").and_then(|()| self.choice())? {
                names.push((number, name));
            }
            self.eat("}")?;
        }
        self.eat(")")?;
        Some(Term::Names(value.into(), delimiter, names))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FORMAT: &str = r#""%d,%d %-*s 100%% state=%s%s mode=%s gfp=%s at=%pS raw=0x%lx n=%d err=%x", ((unsigned int) ((REC->dev) >> 20)), ((unsigned int) ((REC->dev) & ((1U << 20) - 1))), 4, __get_str(name), (REC->state & 3) ? __print_flags(REC->state & 3, "|", { 1, "S" }, { 2, "D" }) : "R", REC->state & 4 ? "+" : "", __print_symbolic(REC->mode, { 0, "ABS" }, { MODE_REL, "REL" }, { -1, ((void *)0) }), __print_flags(REC->gfp, "|", {( unsigned long)((( gfp_t)(1UL << 1)) | 4), "BOTH"}, {2, "ONE"}), (void *)REC->at, REC->raw, REC->n, REC->err"#;

    fn format(field: &str) -> Option<FieldFormat> {
        FieldFormat::of(FORMAT, field, &|name| (name == "MODE_REL").then_some(1))
    }

    #[test]
    fn fields_read_as_ftrace_prints_them() {
        for (field, value, text) in [
            ("dev", 259 << 20 | 3, "259,3"),
            ("state", 0, "R"),
            ("state", 7, "S|D+"),
            ("mode", 1, "REL"),
            ("mode", 9, "0x9"),
            ("gfp", 6, "BOTH"),
            ("gfp", 0x12, "ONE|0x10"),
            ("raw", 255, "0xff"),
            ("raw", -22, "0xffffffffffffffea"),
            ("err", -22, "0xffffffea"),
        ] {
            assert_eq!(format(field).unwrap().text(value).unwrap(), text);
        }
        assert!(format("at").unwrap().is_code());
        assert!(format("n").is_none() && format("name").is_none());
    }

    proptest! {
        #[test]
        fn no_damage_makes_it_panic(start in 0..FORMAT.len(), length in 0..9_usize, put in "[(){},?:%\"<-]{0,3}", value: i64) {
            let text = [&FORMAT[..start], &put, &FORMAT[FORMAT.len().min(start + length)..]].concat();
            for field in ["dev", "state", "mode", "gfp"] {
                let is_printed = FieldFormat::of(&text, field, &|_| Some(1)).is_some_and(|it| it.text(value).is_some());
                prop_assert!(!is_printed || text.contains(field));
            }
        }
    }
}
