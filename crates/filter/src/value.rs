//! The values that expressions have, and how they print.

use std::fmt::{self, Write};

use kflame_kernel::errno;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Unsigned(u64),
    Signed(i64),
    Bool(bool),
    Pointer(u64),
    /// A number that its enum has a name for.
    Enum {
        name: String,
        number: i64,
    },
    /// With `cut`, the string goes on.
    Text {
        bytes: Vec<u8>,
        cut: bool,
    },
    /// An array or structure, as it lies in memory.
    Bytes(Vec<u8>),
    /// The start of an array or structure that is too long to show.
    CutBytes(Vec<u8>),
    /// A tracepoint's field, with the text that its print format makes of it.
    Printed {
        text: String,
        plain: Box<Value>,
    },
    Unreadable,
}

/// An `unsigned long` between these is nearly always an address, which is unreadable in decimal.
const KERNEL_START: u64 = 0xff00_0000_0000_0000;
const KERNEL_END: u64 = 0xffff_ffff_ff00_0000;

impl Value {
    /// The bits of a pointer or of an unsigned number.
    pub fn word(&self) -> Option<u64> {
        match self {
            Self::Unsigned(word) | Self::Pointer(word) => Some(*word),
            Self::Printed { plain, .. } => plain.word(),
            _ => None,
        }
    }

    /// As it displays, but with no quotes around a string, and no pointer's address.
    pub fn label(&self) -> String {
        match self {
            Self::Pointer(1..KERNEL_END) => "[unknown]".into(),
            Self::Text { bytes, cut } => escaped(bytes, false) + ellipsis(*cut),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(address @ KERNEL_START..KERNEL_END) => write!(f, "{address:#x}"),
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Signed(number) => write!(f, "{number}"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Pointer(0) => f.write_str("NULL"),
            Self::Pointer(address) => match errno::name_of_result(*address as i64) {
                Some(error) => f.write_str(&error),
                None => write!(f, "{address:#x}"),
            },
            Self::Enum { name, .. } | Self::Printed { text: name, .. } => {
                f.write_str(&escaped(name.as_bytes(), false))
            }
            Self::Text { bytes, cut } => {
                write!(f, "\"{}\"{}", escaped(bytes, true), ellipsis(*cut))
            }
            Self::Bytes(bytes) | Self::CutBytes(bytes) => {
                let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                let cut = matches!(self, Self::CutBytes(_));
                write!(f, "[{}]{}", pairs.join(" "), ellipsis(cut))
            }
            Self::Unreadable => f.write_str("<unreadable>"),
        }
    }
}

fn ellipsis(cut: bool) -> &'static str {
    if cut { "..." } else { "" }
}

/// The bytes as a string literal has them, so that they cannot drive a terminal.
pub(crate) fn escaped(bytes: &[u8], in_quotes: bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    let hex = |text: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(text, "\\x{byte:02x}");
        }
    };
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match c {
                '"' if in_quotes => text.push_str("\\\""),
                '\\' | '\n' | '\r' | '\t' => text.extend(c.escape_default()),
                _ if c.is_control() || reorders => {
                    hex(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes())
                }
                _ => text.push(c),
            }
        }
        hex(&mut text, chunk.invalid());
    }
    text
}
