//! An argument's value, in the form that both text and JSON start from.

use super::out::Out;
use super::structures;
use crate::call::{Call, integer, part};
use crate::copies::{ARGUMENT_BYTES, PATH_BYTES};
use crate::signature::{Kind, set};

const AT_FDCWD: i32 = -100;
/// `O_CREAT` and `__O_TMPFILE`.
const CREATING: u64 = 0x40 | 0x40_0000;
const INTERNET_FAMILIES: [u32; 2] = [2, 10];
const SOL_SOCKET: u32 = 1;

pub(super) enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    /// The bytes, and whether there were more.
    Text(&'a [u8], bool),
    /// The items, and whether there were more.
    List(Vec<Value<'a>>, bool),
    Pointer(u64),
    /// Its text has been appended to the line.
    Written,
}

/// Whether the call ignores this argument, which then holds anything.
pub(super) fn is_unused(call: &Call, index: usize, kind: Kind) -> bool {
    matches!(kind, Kind::CreationMode) && call.args[index - 1] & CREATING == 0
}

#[inline]
pub(super) fn decode<'a>(
    call: &Call<'a>,
    index: usize,
    kind: Kind,
    out: &mut Vec<u8>,
) -> Value<'a> {
    let raw = call.args[index];
    let int = u64::from(raw as u32);
    let next = call.args.get(index + 1).copied().unwrap_or(0);
    let whole = || call.blob(index, part::WHOLE);
    let or_pointer = |value: Option<Value<'a>>| value.unwrap_or(Value::Pointer(raw));
    let buffer = |size: u64| match size {
        0 if raw != 0 && call.errno().is_none() => Value::Text(b"", false),
        _ => or_pointer(whole().map(|bytes| Value::Text(bytes, size > bytes.len() as u64))),
    };
    match kind {
        Kind::Dirfd if raw as i32 == AT_FDCWD => out.text("AT_FDCWD"),
        Kind::Protocol if INTERNET_FAMILIES.contains(&(call.args[0] as u32)) => {
            out.named(set(call.abi, "ip_protocol"), int)
        }
        Kind::SocketOption if call.args[index - 1] as u32 == SOL_SOCKET => {
            out.named(set(call.abi, "socket_level"), int)
        }
        Kind::Hex => out.hex(raw),
        Kind::Mode | Kind::CreationMode => out.octal(raw & 0xffff),
        Kind::Named(set) => out.named(set, int),
        Kind::Int | Kind::Dirfd | Kind::Protocol | Kind::SocketOption => {
            return Value::Signed((raw as i32).into());
        }
        Kind::Long if call.abi.word() == 4 => return Value::Signed((raw as i32).into()),
        Kind::Long => return Value::Signed(raw as i64),
        Kind::Split => return Value::Signed((int | next << 32) as i64),
        Kind::Unsigned => return Value::Unsigned(int),
        Kind::Size => return Value::Unsigned(raw),
        Kind::Pointer => return Value::Pointer(raw),
        Kind::Path | Kind::PathOut => {
            return or_pointer(whole().map(|bytes| string(bytes, PATH_BYTES)));
        }
        Kind::Strings => return or_pointer(strings(call, index)),
        Kind::Buffer => return buffer(next),
        Kind::OptionValue if next as u32 != 4 => return buffer((next as u32).into()),
        Kind::BufferOut if call.outcome == crate::Outcome::Unfinished => {
            return Value::Pointer(raw);
        }
        Kind::BufferOut => return buffer(call.count().min(next)),
        _ => {
            let start = out.len();
            if structures::write(call, index, kind, out).is_none() {
                out.truncate(start);
                return Value::Pointer(raw);
            }
            out
        }
    };
    Value::Written
}

fn string(bytes: &[u8], limit: usize) -> Value<'_> {
    let text = bytes.strip_suffix(b"\0").unwrap_or(bytes);
    Value::Text(&text[..text.len().min(limit)], text.len() > limit)
}

/// argv. What was not resident before a successful exec is taken from the new program's stack.
fn strings<'a>(call: &Call<'a>, index: usize) -> Option<Value<'a>> {
    let (mut items, mut complete) = (Vec::new(), false);
    for item in 0..part::ITEM_ADDRESS - part::ITEM {
        let address = || {
            integer(
                call.blob(index, part::ITEM_ADDRESS + item)?,
                0,
                call.abi.word(),
            )
        };
        match call.blob(index, part::ITEM + item) {
            Some([]) => {
                complete = true;
                break;
            }
            Some(bytes) => items.push(string(bytes, ARGUMENT_BYTES)),
            None => match address() {
                Some(address) => items.push(Value::Pointer(address)),
                None => break,
            },
        }
    }
    if let Some(new) = NewArguments::of(call, index) {
        if !new.interpreted && new.strings.len() >= items.len() {
            items = new
                .strings
                .iter()
                .map(|it| string(it, ARGUMENT_BYTES))
                .collect();
            complete = items.len() == new.count;
        } else if !new.interpreted || complete {
            // An interpreter replaces the first string with several, and keeps the rest.
            let shift = if new.interpreted {
                new.count.saturating_sub(items.len())
            } else {
                0
            };
            let pairs = items.iter_mut().zip(new.strings.iter().skip(shift));
            for (item, bytes) in pairs.skip(new.interpreted.into()) {
                *item = string(bytes, ARGUMENT_BYTES);
            }
        }
    }
    (complete || !items.is_empty()).then_some(Value::List(items, !complete))
}

struct NewArguments<'a> {
    /// The first of `count`.
    strings: Vec<&'a [u8]>,
    count: usize,
    interpreted: bool,
}

impl<'a> NewArguments<'a> {
    fn of(call: &Call<'a>, index: usize) -> Option<Self> {
        let facts = call.blob(index, part::NEW_COUNT)?;
        let strings = call
            .blob(index, part::NEW_ARGUMENTS)?
            .split_inclusive(|&byte| byte == 0);
        Some(Self {
            strings: strings.filter(|it| it.ends_with(b"\0")).collect(),
            count: integer(facts, 0, 4)? as usize,
            interpreted: integer(facts, 4, 4)? != 0,
        })
    }
}

impl Value<'_> {
    pub fn write_text(&self, out: &mut Vec<u8>) {
        match self {
            Self::Signed(number) => out.number(*number),
            Self::Unsigned(number) => out.number(*number),
            Self::Text(bytes, cut) => out.quoted(bytes, *cut),
            Self::Pointer(address) => out.pointer(*address),
            Self::List(items, cut) => {
                out.text("[");
                for (index, item) in items.iter().enumerate() {
                    item.write_text(out.text(if index == 0 { "" } else { ", " }));
                }
                out.text(if *cut { ", ...]" } else { "]" })
            }
            Self::Written => out,
        };
    }

    /// `written` is the text of a value that is [`Value::Written`].
    pub fn write_json(&self, written: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Signed(number) => out.number(*number),
            Self::Unsigned(number) => out.number(*number),
            Self::Text(bytes, _) => out.json(bytes),
            Self::Pointer(0) => out.text("null"),
            Self::Pointer(address) => out.text("\"").hex(*address).text("\""),
            Self::List(items, _) => {
                out.text("[");
                for (index, item) in items.iter().enumerate() {
                    item.write_json(b"", out.text(if index == 0 { "" } else { "," }));
                }
                out.text("]")
            }
            Self::Written => out.json(written),
        };
    }

    pub fn is_cut(&self) -> bool {
        match self {
            Self::Text(_, cut) => *cut,
            Self::List(items, cut) => *cut || items.iter().any(Self::is_cut),
            _ => false,
        }
    }
}
