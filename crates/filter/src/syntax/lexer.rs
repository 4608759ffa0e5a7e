//! Splits text into tokens.

use super::MAX_LENGTH;
use crate::{Error, error::Span};

/// Longer ones first. `!~` is two tokens, since it is also two prefix operators.
const PUNCTUATION: [&str; 27] = [
    "->", "||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "(", ")", "[", "]", ",", ".", "!", "~",
    "+", "-", "*", "/", "%", "&", "|", "^", "<", ">",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Number(Number),
    Text(Vec<u8>),
    Name(&'a str),
    Builtin(&'a str),
    Punctuation(&'static str),
    End,
}

/// An integer literal, with the type that C gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub value: u64,
    pub long: bool,
    pub signed: bool,
}

/// The last token is always `End`. `more` is punctuation that expressions themselves lack.
pub(super) fn tokens<'a>(
    text: &'a str,
    more: &[&'static str],
) -> Result<Vec<(Token<'a>, Span)>, Error> {
    if text.len() > MAX_LENGTH {
        let cause = format!(
            "the expression has {} bytes, and the limit is {MAX_LENGTH}",
            text.len()
        );
        return Err(Error::new(cause));
    }
    any_tokens(text, more)
}

/// As [`tokens`], of a text of any length.
pub(super) fn any_tokens<'a>(
    text: &'a str,
    more: &[&'static str],
) -> Result<Vec<(Token<'a>, Span)>, Error> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let word = || {
            let end = rest[1..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            &rest[..end.map_or(rest.len(), |end| end + 1)]
        };
        let (token, length) = match first {
            '0'..='9' => {
                let number = number(word())
                    .map_err(|cause| Error::at(&(start..start + word().len()), cause))?;
                (Token::Number(number), word().len())
            }
            'a'..='z' | 'A'..='Z' | '_' => (Token::Name(word()), word().len()),
            '$' => (Token::Builtin(word()), word().len()),
            '"' | '\'' => quoted(rest, start)?,
            _ => match PUNCTUATION
                .iter()
                .chain(more)
                .find(|&it| rest.starts_with(it))
            {
                Some(mark) => (Token::Punctuation(mark), mark.len()),
                None => return Err(stray(first, start)),
            },
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn stray(character: char, start: usize) -> Error {
    let span = start..start + character.len_utf8();
    let error = Error::at(&span, format!("unexpected `{character}`"));
    error.hints((character == '=').then(|| "compare with `==`, or match a glob with `~`".into()))
}

fn number(word: &str) -> Result<Number, String> {
    let lower = word.to_ascii_lowercase();
    let body = lower.trim_end_matches(['u', 'l']);
    let suffix = &lower[body.len()..];
    let (radix, digits) = match body.as_bytes() {
        [b'0', b'x', ..] => (16, &body[2..]),
        [b'0', b'b', ..] => (2, &body[2..]),
        [b'0', _, ..] => (8, &body[1..]),
        _ => (10, body),
    };
    let known_suffix = matches!(suffix, "" | "u" | "l" | "ll" | "ul" | "lu" | "ull" | "llu");
    if !known_suffix || digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        let kind = if radix == 8 {
            "an octal number, as its leading 0 says"
        } else {
            "a number"
        };
        return Err(format!("`{word}` is not {kind}"));
    }
    let value = u64::from_str_radix(digits, radix)
        .map_err(|_| format!("`{word}` does not fit in 64 bits"))?;
    let unsigned = suffix.contains('u');
    // A decimal literal grows before it turns unsigned; the others turn unsigned first.
    let most_short = if unsigned || radix != 10 {
        u32::MAX
    } else {
        i32::MAX as u32
    };
    let long = suffix.contains('l') || value > most_short.into();
    let most_signed = if long { i64::MAX } else { i32::MAX.into() };
    Ok(Number {
        value,
        long,
        signed: !unsigned && value <= most_signed as u64,
    })
}

/// A string or character literal at the start of `text`, and its length.
fn quoted(text: &str, start: usize) -> Result<(Token<'static>, usize), Error> {
    let source = text.as_bytes();
    let (quote, mut bytes, mut at) = (source[0], Vec::new(), 1);
    loop {
        let (byte, length) = match source.get(at) {
            None => return Err(Error::at(&(start..start + 1), "this quote is never closed")),
            Some(&byte) if byte == quote => break,
            Some(b'\\') => escape(&text[at + 1..]).ok_or_else(|| {
                Error::at(&(start + at..start + at + 1), "unknown escape")
                    .hint(r#"the escapes are \n \r \t \\ \" \' \xHH and \OOO"#)
            })?,
            Some(&byte) => (byte, 1),
        };
        bytes.push(byte);
        at += length;
    }
    let token = match (quote, bytes.as_slice()) {
        (b'"', _) => Token::Text(bytes),
        (_, &[byte]) => Token::Number(Number {
            value: byte.into(),
            long: false,
            signed: true,
        }),
        _ => {
            let error = Error::at(
                &(start..start + at + 1),
                "single quotes hold exactly one byte",
            );
            return Err(error.hint("a string goes in double quotes"));
        }
    };
    Ok((token, at + 1))
}

/// The byte that the text after a backslash stands for, and the length with the backslash.
fn escape(text: &str) -> Option<(u8, usize)> {
    let digits = |skip: usize, radix: u32| {
        let digits = text[skip..].chars().take(3 - skip);
        let end = skip + digits.take_while(|c| c.is_digit(radix)).count();
        Some((u8::from_str_radix(&text[skip..end], radix).ok()?, end + 1))
    };
    match text.bytes().next()? {
        b'n' => Some((b'\n', 2)),
        b'r' => Some((b'\r', 2)),
        b't' => Some((b'\t', 2)),
        byte @ (b'\\' | b'"' | b'\'') => Some((byte, 2)),
        b'x' => digits(1, 16),
        _ => digits(0, 8),
    }
}
