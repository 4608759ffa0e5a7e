//! Events as lines of text, or of JSON.

use std::io::{self, Write};

use kflame_capture::{Event, Sink};
use kflame_filter::Value;
use kflame_kernel::AddressNames;
use kflame_profile::CUT_MARK;
use kflame_profile::Frame;
use kflame_profile::text::printable;
use serde_json::{Value as Json, json};

use crate::inlines::{self, Expander};
use crate::run::Lines;
use kflame_formats::{json_line, source_line};

pub struct Printer {
    lines: Lines,
    json: bool,
    stacks: bool,
    sources: Option<Expander>,
    addresses: AddressNames,
}

impl Printer {
    pub fn new(lines: Lines, json: bool, stacks: bool, sources: Option<Expander>) -> Self {
        Self {
            lines,
            json,
            stacks,
            sources,
            addresses: AddressNames::default(),
        }
    }
}

impl Sink<Event> for Printer {
    fn event(&mut self, event: &Event) {
        let levels = self.sources.as_mut().map(|it| it.stack(&event.stack));
        let levels = levels.as_deref();
        self.lines.push(|out| match self.json {
            true => out.write_all(json_line(to_json(event, self.stacks, levels)).as_bytes()),
            false => write_text(event, levels, &mut self.addresses, out),
        });
    }

    fn lost(&mut self, count: u64) {
        self.lines.lost(count, self.json);
    }

    fn flush(&mut self) {
        self.lines.flush();
        if let Some(sources) = &mut self.sources {
            sources.follow_modules();
            inlines::warn(sources);
        }
    }
}

/// With debug files, what [`Expander::stack`] has made of an event's stack.
type Levels<'a> = Option<&'a [Vec<Frame>]>;

fn write_text(
    event: &Event,
    levels: Levels,
    addresses: &mut AddressNames,
    out: &mut impl Write,
) -> io::Result<()> {
    let (seconds, micros) = (
        event.time_ns / 1_000_000_000,
        event.time_ns / 1000 % 1_000_000,
    );
    let comm = String::from_utf8_lossy(&event.comm);
    let (cpu, comm, tid) = (event.cpu, printable(&comm), event.tid);
    let target = &event.source.name;
    write!(
        out,
        "{seconds:>6}.{micros:06} [{cpu:03}] {comm:>15} {tid:<7} {target}"
    )?;
    for (name, value) in event.source.value_names.iter().zip(&event.values) {
        match value.word().and_then(|it| addresses.code(it)) {
            Some(symbol) => write!(out, " {}={}", printable(name), printable(&symbol))?,
            None => write!(out, " {}={value}", printable(name))?,
        }
    }
    writeln!(out)?;
    let frames = match levels {
        Some(levels) => Vec::from_iter(levels.iter().flat_map(|it| it.iter().rev())),
        None => Vec::from_iter(&event.stack),
    };
    for frame in frames {
        write!(out, "\t{}", printable(&frame.label()))?;
        if let Some(source) = &frame.source {
            write!(out, " at {}", printable(&source_line(source)))?;
        }
        writeln!(out)?;
    }
    if event.stack_is_cut {
        writeln!(out, "\t{CUT_MARK}")?;
    }
    Ok(())
}

fn to_json(event: &Event, with_stack: bool, levels: Levels) -> Json {
    let names = event.source.value_names.iter().cloned();
    let values: serde_json::Map<_, _> = names.zip(event.values.iter().map(value_to_json)).collect();
    let mut line = json!({
        "time_ns": event.time_ns,
        "cpu": event.cpu,
        "pid": event.pid,
        "tid": event.tid,
        "comm": spelt_out(&event.comm),
        "target": event.source.name,
        "values": values,
    });
    let named = event.source.value_names.iter().zip(&event.values);
    let cut = named
        .filter(|(_, value)| matches!(value, Value::Text { cut: true, .. } | Value::CutBytes(_)));
    let cut: Vec<&str> = cut.map(|(name, _)| name.as_str()).collect();
    if !cut.is_empty() {
        line["cut"] = cut.into();
    }
    if with_stack {
        line["stack"] = event.stack.iter().map(Frame::label).collect();
        line["stack_cut"] = event.stack_is_cut.into();
    }
    if let Some(levels) = levels {
        line["stack"] = levels.iter().map(|it| it[0].label()).collect();
        line["stack_source"] = levels.iter().map(|it| inlines::text::as_json(it)).collect();
    }
    line
}

/// A byte that is not UTF-8 becomes the text `\xNN`, as in the JSON of `syscalls`.
fn spelt_out(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()))
        .collect()
}

fn value_to_json(value: &Value) -> Json {
    match value {
        Value::Unsigned(number) => json!(number),
        Value::Signed(number) => json!(number),
        Value::Bool(truth) => json!(truth),
        Value::Pointer(address) => json!(format!("{address:#x}")),
        Value::Enum { name, .. } => json!(name),
        Value::Text { bytes, .. } => json!(spelt_out(bytes)),
        Value::Bytes(bytes) | Value::CutBytes(bytes) => json!(bytes),
        Value::Printed { plain, .. } => value_to_json(plain),
        Value::Unreadable => Json::Null,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_byte_of_a_string_is_lost_in_json() {
        assert_eq!(
            super::spelt_out(b"caf\xc3\xa9\xff\n\xc3"),
            "café\\xff\n\\xc3"
        );
    }
}
