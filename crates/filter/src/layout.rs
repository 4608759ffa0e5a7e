//! Where each value lies in the buffer that the emitted code fills, and how to read it back.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Error, Value,
    ir::{Cond, Int, MARK_CUT, MARK_UNREADABLE, Output, Source, Text, UNLIMITED},
    syntax::print_format::FieldFormat,
};

/// The most bytes shown of one string, array or structure.
const MAX_VALUE_BYTES: usize = 256;

/// What to fetch for one value.
pub(crate) enum Shown {
    Number(Int, Style),
    Text(Text),
    /// A `char *`, which is followed only if the condition holds.
    TextOrPointer {
        address: Int,
        is_memory: Cond,
    },
    Bytes {
        address: Int,
        length: usize,
    },
    /// An array whose length is known only at the hit.
    Dynamic {
        address: Int,
        length: Int,
    },
    /// A structure in registers.
    Words {
        words: Vec<Int>,
        length: usize,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Style {
    Integer {
        signed: bool,
    },
    Bool,
    Pointer,
    /// A pointer to code, which has a name.
    Code,
    /// A record's field, which is otherwise as the second part says.
    Printed(Arc<FieldFormat>, Box<Style>),
    Enum {
        signed: bool,
        names: Arc<HashMap<i64, String>>,
    },
}

/// The names and places of a query's values.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    bytes: usize,
    names: Vec<String>,
    cells: Vec<Cell>,
}

#[derive(Clone, Debug)]
struct Cell {
    offset: usize,
    size: usize,
    mark: usize,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Number(Style),
    Text,
    /// Text, unless there is a pointer at this offset.
    TextOrPointer {
        pointer_at: usize,
    },
    Bytes {
        length: usize,
    },
    /// The length is a number at this offset.
    Dynamic {
        length_at: usize,
    },
}

impl Shown {
    /// The 8-byte numbers that it takes, and the bytes that it would like besides.
    fn needs(&self) -> (usize, Option<usize>) {
        match self {
            Self::Number(..) => (1, None),
            Self::Text(text) => (0, Some(text.limit().min(MAX_VALUE_BYTES))),
            Self::Bytes { length, .. } => (0, Some(MAX_VALUE_BYTES.min(*length))),
            Self::Dynamic { .. } | Self::TextOrPointer { .. } => (1, Some(MAX_VALUE_BYTES)),
            Self::Words { words, .. } => (words.len(), None),
        }
    }
}

impl Layout {
    /// Numbers come first, then strings and arrays, then a mark for each output.
    pub(crate) fn plan(
        values: Vec<(String, Shown)>,
        most: usize,
    ) -> Result<(Self, Vec<Output>), Error> {
        let numbers: usize = values.iter().map(|it| it.1.needs().0).sum();
        let wishes: Vec<usize> = values.iter().filter_map(|it| it.1.needs().1).collect();
        let (fixed, most) = (9 * numbers + wishes.len(), most / 8 * 8);
        let fits = |cap: &usize| fixed + wishes.iter().map(|it| it.min(cap)).sum::<usize>() <= most;
        let Some(cap) = (1..=MAX_VALUE_BYTES).rev().find(fits) else {
            let cause = format!("{} values do not fit in {most} bytes", values.len());
            return Err(Error::new(cause).hint("ask for fewer"));
        };
        let marks = 8 * numbers + wishes.iter().map(|&it| it.min(cap)).sum::<usize>();

        let (mut layout, mut outputs) = (Self::default(), Vec::new());
        let (mut next_number, mut next_bytes) = (0, 8 * numbers);
        let mut place = |source: Source| {
            let (next, size) = match source {
                Source::Int(_) => (&mut next_number, 8),
                Source::Text { capacity: size, .. } | Source::Bytes { length: size, .. } => {
                    (&mut next_bytes, size)
                }
            };
            let (offset, mark) = (*next, marks + outputs.len());
            *next += size;
            outputs.push(Output {
                source,
                offset,
                mark,
            });
            (offset, size, mark)
        };
        for (name, shown) in values {
            let room = shown.needs().1.unwrap_or(0).min(cap);
            let ((offset, size, mark), kind) = match shown {
                Shown::Number(number, style) => (place(Source::Int(number)), Kind::Number(style)),
                Shown::Text(text) => (
                    place(Source::Text {
                        text,
                        capacity: room,
                    }),
                    Kind::Text,
                ),
                Shown::TextOrPointer { address, is_memory } => {
                    let select = |then: Int, otherwise: Int| Int::Select {
                        condition: is_memory.clone().into(),
                        then: then.into(),
                        otherwise: otherwise.into(),
                    };
                    let (pointer_at, ..) =
                        place(Source::Int(select(Int::Const(0), address.clone())));
                    // In its place goes memory that is always there, so that no read fails.
                    let text = Text::Memory {
                        address: select(address, Int::Task),
                        limit: UNLIMITED,
                    };
                    let capacity = room;
                    (
                        place(Source::Text { text, capacity }),
                        Kind::TextOrPointer { pointer_at },
                    )
                }
                Shown::Bytes { address, length } => (
                    place(Source::Bytes {
                        address,
                        length: room,
                    }),
                    Kind::Bytes { length },
                ),
                Shown::Dynamic { address, length } => {
                    let (length_at, ..) = place(Source::Int(length));
                    (
                        place(Source::Bytes {
                            address,
                            length: room,
                        }),
                        Kind::Dynamic { length_at },
                    )
                }
                Shown::Words { words, length } => {
                    let places: Vec<_> =
                        words.into_iter().map(Source::Int).map(&mut place).collect();
                    let (offset, _, mark) = places[0];
                    ((offset, length, mark), Kind::Bytes { length })
                }
            };
            layout.names.push(name);
            layout.cells.push(Cell {
                offset,
                size,
                mark,
                kind,
            });
        }
        layout.bytes = (marks + outputs.len()).next_multiple_of(8);
        Ok((layout, outputs))
    }

    /// The size of the buffer, a multiple of 8.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The label or text of each expression, or the name of each parameter or field.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// One value for each name. Those that a short buffer lacks are unreadable.
    pub fn decode(&self, buffer: &[u8]) -> Vec<Value> {
        let decode = |cell: &Cell| cell.decode(buffer).unwrap_or(Value::Unreadable);
        self.cells.iter().map(decode).collect()
    }

    /// Whether a record's print format has a say in some value.
    pub(crate) fn has_printed_field(&self) -> bool {
        let is_printed =
            |it: &Cell| matches!(it.kind, Kind::Number(Style::Printed(..) | Style::Code));
        self.cells.iter().any(is_printed)
    }

    /// The name of the first value that is an address, and not one of code.
    pub fn first_pointer(&self) -> Option<&str> {
        let is_pointer = |cell: &Cell| matches!(cell.kind, Kind::Number(Style::Pointer));
        Some(&self.names[self.cells.iter().position(is_pointer)?])
    }
}

impl Cell {
    fn decode(&self, buffer: &[u8]) -> Option<Value> {
        let mark = *buffer
            .get(self.mark)
            .filter(|&&mark| mark != MARK_UNREADABLE)?;
        let bytes = buffer.get(self.offset..self.offset + self.size)?;
        let number =
            |offset: usize| Some(u64::from_le_bytes(*buffer.get(offset..)?.first_chunk()?));
        let first = |length: usize| match bytes.get(..length) {
            Some(all) => Value::Bytes(all.to_vec()),
            None => Value::CutBytes(bytes.to_vec()),
        };
        Some(match &self.kind {
            Kind::Number(style) => style.value(number(self.offset)?),
            Kind::TextOrPointer { pointer_at } if number(*pointer_at)? != 0 => {
                Style::Pointer.value(number(*pointer_at)?)
            }
            Kind::Text | Kind::TextOrPointer { .. } => Value::Text {
                bytes: bytes.split(|&byte| byte == 0).next()?.to_vec(),
                cut: mark == MARK_CUT,
            },
            Kind::Bytes { length } => first(*length),
            Kind::Dynamic { length_at } => first(number(*length_at)? as usize),
        })
    }
}

impl Style {
    fn value(&self, bits: u64) -> Value {
        let number = bits as i64;
        match *self {
            Self::Integer { signed: true } => Value::Signed(number),
            Self::Integer { signed: false } => Value::Unsigned(bits),
            Self::Bool => Value::Bool(bits != 0),
            Self::Pointer | Self::Code => Value::Pointer(bits),
            Self::Printed(ref format, ref style) => {
                match (format.text(number), style.value(bits)) {
                    (Some(text), plain) => Value::Printed {
                        text,
                        plain: plain.into(),
                    },
                    (None, plain) => plain,
                }
            }
            Self::Enum { signed, ref names } => match names.get(&number).cloned() {
                Some(name) => Value::Enum { name, number },
                None => Self::Integer { signed }.value(bits),
            },
        }
    }
}
