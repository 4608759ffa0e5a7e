//! `kflame bpf list`: a row for each program, and one for each of its sub-programs.

use std::collections::{BTreeSet, HashMap};

use kflame_formats::columns::{self, Cell};
use kflame_formats::json_lines;
use kflame_perfdata::bpf::{Function, Program};
use kflame_profile::text::{grouped, printable};
use serde_json::{Value, json};

const MOST_PLACES_SHOWN: usize = 3;

struct Row<'a> {
    program: &'a Program,
    /// 0 for the main function.
    index: usize,
    /// `None` in a recording, which does not say.
    attachments: Option<&'a BTreeSet<String>>,
}

/// `attachments` are by program id, and `None` for a recording.
pub fn render(
    programs: &[Program],
    attachments: Option<&HashMap<u32, BTreeSet<String>>>,
    as_json: bool,
) -> String {
    let nowhere = &BTreeSet::new();
    let rows = programs.iter().flat_map(|program| {
        (0..program.functions.len().max(1)).map(move |index| Row {
            program,
            index,
            attachments: attachments.map(|it| it.get(&program.id).unwrap_or(nowhere)),
        })
    });
    match as_json {
        true => json_lines(rows.map(|it| it.json())),
        false => columns::align(
            rows.map(|it| it.cells()),
            &["NAME", "TAG", "TYPE", "ATTACHMENT"],
        ),
    }
}

impl Row<'_> {
    fn function(&self) -> Option<&Function> {
        self.program.functions.get(self.index)
    }

    fn name_and_tag(&self) -> (&str, &str) {
        match self.function().filter(|_| self.index > 0) {
            Some(function) => (&function.name, &function.tag),
            None => (&self.program.name, &self.program.tag),
        }
    }

    fn size(&self) -> u32 {
        self.function()
            .map_or(self.program.code_bytes, |it| it.length)
    }

    fn places(&self) -> Vec<&str> {
        self.attachments
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect()
    }

    fn json(&self) -> Value {
        let (name, tag) = self.name_and_tag();
        json!({
            "id": self.program.id,
            "subprogram": self.index,
            "name": name,
            "tag": tag,
            "type": self.program.kind,
            "attachments": self.attachments,
            "size": self.size(),
            "function": self.function().map(Function::symbol),
        })
    }

    fn cells(&self) -> Vec<Cell> {
        let (name, tag) = self.name_and_tag();
        let name = if name.is_empty() {
            "-".into()
        } else {
            printable(name)
        };
        let places = self.places();
        let mut attachment = places[..places.len().min(MOST_PLACES_SHOWN)].join(", ");
        if places.len() > MOST_PLACES_SHOWN {
            attachment += &format!(" and {} more", places.len() - MOST_PLACES_SHOWN);
        }
        let (name, kind, attachment) = match self.index {
            0 => (name.into(), &*self.program.kind, &*attachment),
            _ => (format!("  {name}"), "sub-program", ""),
        };
        vec![
            ("ID", self.program.id.to_string()),
            ("NAME", name),
            ("TAG", tag.into()),
            ("TYPE", kind.into()),
            ("SIZE", grouped(self.size().into())),
            ("ATTACHMENT", printable(attachment).into()),
        ]
    }
}
