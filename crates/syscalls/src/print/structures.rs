//! The structures that arguments point to, in the layouts of the kernel's stable interface.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::out::Out;
use crate::Abi;
use crate::call::{Call, integer, part};
use crate::signature::{Kind, set};

const AF_UNIX: u64 = 1;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const AF_NETLINK: u64 = 16;

/// `None` if the memory was not copied. Some text may have been written by then.
pub(super) fn write(call: &Call, index: usize, kind: Kind, out: &mut Vec<u8>) -> Option<()> {
    let (abi, word) = (call.abi, call.abi.word());
    match kind {
        Kind::Header => return message(call, index, u64::MAX, out),
        Kind::HeaderOut => return message(call, index, call.count(), out),
        Kind::Vector => return vector(call, index, call.args[index + 1], u64::MAX, out),
        Kind::VectorOut => return vector(call, index, call.args[index + 1], call.count(), out),
        _ => {}
    }
    let bytes = call.blob(index, part::WHOLE)?;
    let at = |offset, size| integer(bytes, offset, size);
    match kind {
        Kind::Address => return address(abi, bytes, out),
        Kind::AddressOut => {
            // The kernel reports the address's whole length, even if it had less room.
            let room = integer(call.blob(index + 1, part::WHOLE)?, 0, 4)? as usize;
            return address(abi, &bytes[..bytes.len().min(room)], out);
        }
        Kind::Length | Kind::OptionValue => {
            let before = at(0, 4)? as i32;
            out.text("[").number(before);
            let filled = call.blob(index - 1, part::WHOLE).map(<[u8]>::len);
            if let Some(after) = filled.filter(|&it| it as i32 != before) {
                out.text(" => ").number(after);
            }
            out.text("]")
        }
        Kind::Pair => out
            .text("[")
            .number(at(0, 4)?)
            .text(", ")
            .number(at(4, 4)?)
            .text("]"),
        Kind::Status if call.count() > 0 => status(abi, at(0, 4)?, out),
        Kind::Stat => {
            let (mode, size) = match abi {
                Abi::X86_64 => (at(24, 4)?, at(48, 8)?),
                Abi::I386 => (at(16, 4)?, at(44, 8)?),
                Abi::Arm64 => (at(16, 4)?, at(48, 8)?),
            };
            out.text("{st_mode=")
                .named(set(abi, "file_type"), mode & 0xf000);
            out.text("|").octal(mode & 0xfff);
            out.text(", st_size=").number(size).text(", ...}")
        }
        Kind::Timespec => {
            out.text("{tv_sec=").number(at(0, word)? as i64);
            out.text(", tv_nsec=").number(at(word, word)?).text("}")
        }
        Kind::OpenHow => {
            out.text("{flags=").named(set(abi, "open"), at(0, 8)?);
            out.text(", mode=").octal(at(8, 8)?);
            out.text(", resolve=").hex(at(16, 8)?).text("}")
        }
        Kind::CloneArgs => {
            out.text("{flags=").named(set(abi, "clone"), at(0, 8)?);
            out.text(", exit_signal=")
                .named(set(abi, "signal"), at(32, 8)?);
            out.text(", stack=").pointer(at(40, 8)?);
            out.text(", stack_size=").hex(at(48, 8)?).text(", ...}")
        }
        _ => return None,
    };
    Some(())
}

fn status(abi: Abi, status: u64, out: &mut Vec<u8>) -> &mut Vec<u8> {
    let signals = set(abi, "signal");
    match (status & 0x7f, status >> 8 & 0xff) {
        _ if status == 0xffff => out.text("[{WIFCONTINUED(s)"),
        (0, code) => out
            .text("[{WIFEXITED(s) && WEXITSTATUS(s) == ")
            .number(code),
        (0x7f, signal) => out
            .text("[{WIFSTOPPED(s) && WSTOPSIG(s) == ")
            .named(signals, signal),
        (signal, _) => out
            .text("[{WIFSIGNALED(s) && WTERMSIG(s) == ")
            .named(signals, signal),
    }
    .text("}]")
}

fn address(abi: Abi, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let family = integer(bytes, 0, 2)?;
    let big_endian =
        |offset, size| Some(integer(bytes, offset, size)?.swap_bytes() >> (64 - 8 * size));
    out.text("{sa_family=").named(set(abi, "family"), family);
    match (family, &bytes[2..]) {
        (_, []) => out,
        (AF_UNIX, [0, name @ ..]) => out.text(", sun_path=@").quoted(name, false),
        (AF_UNIX, path) => {
            let path = path.split(|&byte| byte == 0).next()?;
            out.text(", sun_path=").quoted(path, false)
        }
        (AF_INET, _) if bytes.len() >= 8 => {
            let host = Ipv4Addr::from(big_endian(4, 4)? as u32).to_string();
            out.text(", sin_port=htons(").number(big_endian(2, 2)?);
            out.text("), sin_addr=inet_addr(\"").text(&host).text("\")")
        }
        (AF_INET6, _) if bytes.len() >= 28 => {
            let host = Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[8..24]).ok()?).to_string();
            out.text(", sin6_port=htons(").number(big_endian(2, 2)?);
            out.text("), sin6_flowinfo=htonl(")
                .number(big_endian(4, 4)?);
            out.text("), inet_pton(AF_INET6, \"").text(&host);
            out.text("\", &sin6_addr), sin6_scope_id=")
                .number(integer(bytes, 24, 4)?)
        }
        (AF_NETLINK, _) if bytes.len() >= 12 => {
            out.text(", nl_pid=").number(integer(bytes, 4, 4)?);
            out.text(", nl_groups=").hex(integer(bytes, 8, 4)?)
        }
        (_, data) => out.text(", sa_data=").quoted(data, false),
    }
    .text("}");
    Some(())
}

/// `count` iovecs, whose buffers hold `filled` bytes between them.
fn vector(call: &Call, index: usize, count: u64, mut filled: u64, out: &mut Vec<u8>) -> Option<()> {
    let word = call.abi.word();
    let entries = match count {
        0 => &[],
        _ => call.blob(index, part::WHOLE)?,
    };
    let entries = entries.chunks_exact(2 * word);
    let is_cut = count > entries.len() as u64;
    out.text("[");
    for (item, entry) in (part::ITEM..part::ITEM_ADDRESS).zip(entries) {
        let (base, length) = (integer(entry, 0, word)?, integer(entry, word, word)?);
        let used = length.min(filled);
        filled -= used;
        out.text(if item == part::ITEM {
            "{iov_base="
        } else {
            ", {iov_base="
        });
        match call.blob(index, item) {
            Some(bytes) => out.quoted(
                &bytes[..bytes.len().min(used as usize)],
                used > bytes.len() as u64,
            ),
            None if used == 0 => out.quoted(b"", false),
            None => out.pointer(base),
        };
        out.text(", iov_len=").number(length).text("}");
    }
    out.text(if is_cut { ", ...]" } else { "]" });
    Some(())
}

fn message(call: &Call, index: usize, filled: u64, out: &mut Vec<u8>) -> Option<()> {
    let (header, word) = (call.blob(index, part::MESSAGE_HEADER)?, call.abi.word());
    let field = |position: usize, size| integer(header, position * word, size);
    out.text("{msg_name=");
    match call.blob(index, part::MESSAGE_NAME) {
        Some(name) if name.len() >= 2 => address(call.abi, name, out)?,
        _ => _ = out.pointer(field(0, word)?),
    }
    out.text(", msg_namelen=")
        .number(field(1, 4)?)
        .text(", msg_iov=");
    if vector(call, index, field(3, word)?, filled, out).is_none() {
        out.pointer(field(2, word)?);
    }
    out.text(", msg_iovlen=").number(field(3, word)?);
    out.text(", msg_controllen=").number(field(5, word)?);
    out.text(", msg_flags=")
        .named(set(call.abi, "message"), field(6, 4)?)
        .text("}");
    Some(())
}
