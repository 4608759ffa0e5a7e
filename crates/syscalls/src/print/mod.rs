//! Calls as lines of text or JSON.

mod out;
mod structures;
mod value;

use syscalls::Errno;

use crate::{Abi, Call, Outcome, SLOTS, Signature};
use out::Out;

/// Where the result goes, if the call leaves room.
const RESULT_COLUMN: usize = 39;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// As `strace -f -T` writes to a file.
    Text,
    Json,
}

type ReadFormat = dyn Fn(&str) -> Option<String> + Send;
type Known = (Option<&'static str>, Signature);

pub struct Printer {
    style: Style,
    /// By ABI and slot, once met.
    known: Vec<Option<Known>>,
    read_format: Box<ReadFormat>,
    scratch: Vec<u8>,
}

impl Printer {
    /// `read_format` gives the format file of an event in tracefs's `syscalls` group.
    pub fn new(
        style: Style,
        read_format: impl Fn(&str) -> Option<String> + Send + 'static,
    ) -> Self {
        Self {
            style,
            known: vec![None; Abi::ALL.len() * SLOTS],
            read_format: Box::new(read_format),
            scratch: Vec::new(),
        }
    }

    /// Appends one line.
    pub fn print(&mut self, call: &Call, out: &mut Vec<u8>) {
        let slot = call.abi as usize * SLOTS + call.slot % SLOTS;
        let known = self.known[slot].get_or_insert_with(|| {
            let name = call.abi.name(call.slot);
            let decoded = name.and_then(|name| Signature::decoded(call.abi, name));
            let format = || (self.read_format)(&call.abi.trace_event(name?)?);
            (
                name,
                decoded.unwrap_or_else(|| Signature::raw(format().as_deref())),
            )
        });
        match self.style {
            Style::Text => text(call, known, out),
            Style::Json => json(call, known, &mut self.scratch, out),
        }
    }
}

fn write_name<'a>(call: &Call, name: Option<&str>, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    match name {
        Some(name) => out.text(name),
        None => out.text("syscall_").hex(call.number.into()),
    }
}

fn pad(out: &mut Vec<u8>, end: usize) {
    if out.len() < end {
        out.resize(end, b' ');
    }
}

fn text(call: &Call, (name, signature): &Known, out: &mut Vec<u8>) {
    let start = out.len();
    pad(out.number(call.tid), start + 5);
    write_name(call, *name, out.text(" ")).text("(");
    for (index, parameter) in signature.parameters.iter().enumerate() {
        if value::is_unused(call, index, parameter.kind) {
            continue;
        }
        if index > 0 {
            out.text(", ");
        }
        if signature.is_raw {
            out.text(&parameter.name).text("=");
        }
        value::decode(call, index, parameter.kind, out).write_text(out);
    }
    pad(out.text(")"), start + RESULT_COLUMN);
    match (call.outcome, call.errno()) {
        (Outcome::NeverReturns, _) => return out.extend_from_slice(b" = ?\n"),
        (Outcome::Unfinished, _) => return out.extend_from_slice(b" = ? <unfinished ...>\n"),
        (_, Some(errno)) => write_error(errno, out),
        (Outcome::Returned(address), _) if signature.returns_address => {
            out.text(" = ").hex(address as u64)
        }
        (Outcome::Returned(result), _) => out.text(" = ").number(result),
    };
    let micros = call.duration_ns / 1000;
    // A leading 1 keeps the fraction's zeros, and then makes way for the point.
    let point = out.text(" <").number(micros / 1_000_000).len();
    out.number((1_000_000 + micros % 1_000_000) as u32)
        .text(">\n")[point] = b'.';
}

fn write_error(errno: i32, out: &mut Vec<u8>) -> &mut Vec<u8> {
    let errno = Errno::new(errno);
    let Some((name, description)) = errno.name_and_description() else {
        return out.text(" = -1 (errno ").number(errno.into_raw()).text(")");
    };
    // The program never sees these: the kernel repeats the call, or reports EINTR.
    let (result, description) = match errno {
        Errno::ERESTARTSYS => ("?", "To be restarted if SA_RESTART is set"),
        Errno::ERESTARTNOINTR => ("?", "To be restarted"),
        Errno::ERESTARTNOHAND => ("?", "To be restarted if no handler"),
        Errno::ERESTART_RESTARTBLOCK => ("?", "Interrupted by signal"),
        // The C library words these otherwise than the kernel's headers.
        Errno::EAGAIN => ("-1", "Resource temporarily unavailable"),
        Errno::EBADF => ("-1", "Bad file descriptor"),
        Errno::EIO => ("-1", "Input/output error"),
        Errno::ENOMEM => ("-1", "Cannot allocate memory"),
        Errno::ENOSYS => ("-1", "Function not implemented"),
        Errno::ENOTTY => ("-1", "Inappropriate ioctl for device"),
        Errno::EOPNOTSUPP => ("-1", "Operation not supported"),
        Errno::ERANGE => ("-1", "Numerical result out of range"),
        _ => ("-1", description),
    };
    out.text(" = ").text(result).text(" ").text(name);
    out.text(" (").text(description).text(")")
}

fn json(call: &Call, (name, signature): &Known, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    let comm = call
        .comm
        .split(|&byte| byte == 0)
        .next()
        .unwrap_or_default();
    out.text("{\"time_ns\":").number(call.time_ns);
    out.text(",\"pid\":").number(call.pid);
    out.text(",\"tid\":").number(call.tid);
    out.text(",\"comm\":").json(comm);
    out.text(",\"abi\":\"").text(call.abi.label());
    write_name(call, *name, out.text("\",\"name\":\"")).text("\",\"args\":{");
    let mut cut = Vec::new();
    for (index, parameter) in signature.parameters.iter().enumerate() {
        if value::is_unused(call, index, parameter.kind) {
            continue;
        }
        out.text(if index == 0 { "" } else { "," });
        out.json(parameter.name.as_bytes()).text(":");
        scratch.clear();
        let value = value::decode(call, index, parameter.kind, scratch);
        value.write_json(scratch, out);
        if value.is_cut() {
            cut.push(parameter.name.as_str());
        }
    }
    out.text("}");
    if !cut.is_empty() {
        out.text(",\"cut\":[\"")
            .text(&cut.join("\",\""))
            .text("\"]");
    }
    if let Some(name) = call.errno().and_then(|errno| Errno::new(errno).name()) {
        out.text(",\"errno\":\"").text(name).text("\"");
    }
    match call.outcome {
        Outcome::Returned(result) => {
            out.text(",\"ret\":").number(result);
            out.text(",\"duration_ns\":").number(call.duration_ns)
        }
        Outcome::NeverReturns => out.text(",\"ret\":null,\"duration_ns\":0"),
        Outcome::Unfinished => out
            .text(",\"unfinished\":true,\"ret\":null,\"duration_ns\":")
            .number(call.duration_ns),
    }
    .text("}\n");
}
