//! The instructions of a program, as text or JSON.

use std::fmt::Write;

use kflame_branch::disassembly::{Isa, Listed};
use kflame_perfdata::bpf::{Function, Line};
use kflame_profile::text::{grouped, percent, printable};
use serde_json::{Value, json};

use super::choice::Choice;
use super::samples::{Count, Samples};
use kflame_formats::json_lines;

/// Room for x86's longest usual instruction, a load of 64 bits.
const BYTES_WIDTH: usize = 20;

struct Row<'a> {
    function: &'a Function,
    offset: usize,
    bytes: String,
    text: String,
    target: Option<String>,
    line: Option<&'a Line>,
    samples: Count,
}

pub struct Listing<'a> {
    choice: Choice<'a>,
    rows: Vec<Row<'a>>,
    /// `None` without `--sample`.
    all_samples: Option<u64>,
}

impl<'a> Listing<'a> {
    /// `symbol_at` gives the name of the code at an address outside the program, and the offset.
    pub fn new(
        choice: Choice<'a>,
        isa: Isa,
        samples: Option<Samples>,
        mut symbol_at: impl FnMut(u64) -> Option<(String, u64)>,
    ) -> Self {
        let mut name = |address: u64| {
            let mut own = choice.program.functions.iter();
            let own = own.find(|it| it.addresses().contains(&address));
            let own = own.map(|it| (it.symbol(), address - it.address));
            own.or_else(|| symbol_at(address)).map(|found| match found {
                (name, 0) => name,
                (name, offset) => format!("{name}+{offset:#x}"),
            })
        };
        let mut rows = Vec::new();
        for function in choice.functions {
            for Listed {
                offset,
                bytes,
                mut text,
                target,
            } in isa.list(&function.code, function.address)
            {
                // A jump within the function is easier to follow by its offset.
                let local = target.filter(|it| function.addresses().contains(it));
                let outer = target.filter(|_| local.is_none()).and_then(&mut name);
                if let Some(target) = local {
                    let offset = target - function.address;
                    text = text.replace(&format!("{target:#x}"), &format!("{offset:#x}"));
                } else if let Some(name) = &outer {
                    text += &format!(" <{name}>");
                }
                let start = function.address.saturating_add(offset as u64);
                let within = start..start.saturating_add(bytes.len() as u64);
                let counts = samples.iter().flat_map(|it| it.range(within.clone()));
                let begun = function
                    .lines
                    .partition_point(|it| it.offset as usize <= offset);
                rows.push(Row {
                    function,
                    offset,
                    bytes: bytes.iter().map(|it| format!("{it:02x}")).collect(),
                    text,
                    target: outer,
                    line: function.lines[..begun].last().filter(|it| it.number > 0),
                    samples: counts.fold(Count::default(), |sum, (_, it)| Count {
                        all: sum.all + it.all,
                        in_callees: sum.in_callees + it.in_callees,
                    }),
                });
            }
        }
        let all_samples = samples.map(|it| it.values().map(|it| it.all).sum());
        Self {
            choice,
            rows,
            all_samples,
        }
    }

    pub fn render(&self, as_json: bool) -> String {
        match as_json {
            true => json_lines(self.rows.iter().map(|it| self.json(it))),
            false => self.text(),
        }
    }

    fn share(&self, row: &Row) -> Option<f64> {
        Some(row.samples.all as f64 / self.all_samples?.max(1) as f64)
    }

    fn json(&self, row: &Row) -> Value {
        let mut object = json!({
            "id": self.choice.program.id,
            "function": row.function.symbol(),
            "address": format!("{:#x}", row.function.address.wrapping_add(row.offset as u64)),
            "offset": row.offset,
            "bytes": row.bytes,
            "text": row.text,
            "target": row.target,
            "file": row.line.map(|it| &it.file),
            "line": row.line.map(|it| it.number),
            "source": row.line.map(|it| &it.text),
        });
        if let Some(share) = self.share(row) {
            object["samples"] = row.samples.all.into();
            object["samples_in_callees"] = row.samples.in_callees.into();
            object["share"] = share.into();
        }
        object
    }

    fn text(&self) -> String {
        let (mut text, mut last_place) = (String::new(), None);
        let share_width = if self.all_samples.is_some() { 7 } else { 0 };
        let bytes_width = self.rows.iter().map(|it| it.bytes.len()).max();
        let bytes_width = bytes_width.unwrap_or(0).min(BYTES_WIDTH);
        for row in &self.rows {
            if row.offset == 0 {
                text += if text.is_empty() { "" } else { "\n" };
                let (symbol, size) = (row.function.symbol(), grouped(row.function.length.into()));
                let id = self.choice.program.id;
                let _ = writeln!(text, "{}: {size} bytes of program {id}", printable(&symbol));
                last_place = None;
            }
            let place = row.line.map(|it| (&it.file, it.number));
            if let Some(line) = row.line.filter(|_| place != last_place) {
                let file = line.file.rsplit('/').next().unwrap_or_default();
                let source = format!("{file}:{}  {}", line.number, line.text.replace('\t', " "));
                let _ = writeln!(
                    text,
                    "{:share_width$}; {}",
                    "",
                    printable(source.trim_end())
                );
            }
            last_place = place;
            let share = self.share(row).filter(|&it| it > 0.0).map(percent);
            let (share, Row { offset, bytes, .. }) = (share.unwrap_or_default(), row);
            let instruction = printable(&row.text);
            let _ = writeln!(
                text,
                "{share:>share_width$}{offset:6x}  {bytes:bytes_width$}  {instruction}"
            );
        }
        text
    }
}
