//! `kflame bpf list`: a row for each program, and one for each of its sub-programs.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use kflame_perfdata::bpf::{Function, Program};
use kflame_profile::text::{grouped, printable};
use serde_json::{Value, json};

use super::catalog::{self, Recorded};
use crate::console;
use crate::output::columns::{self, Cell};
use crate::output::json_lines;

const MOST_PLACES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// List the programs that this perf.data holds
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,
}

struct Row<'a> {
    program: &'a Program,
    /// 0 for the main function.
    index: usize,
    /// `None` in a recording, which does not say.
    attachments: Option<&'a BTreeSet<String>>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (programs, attachments) = match &args.from {
        Some(path) => (Recorded::open(path)?.programs, HashMap::new()),
        None => (catalog::loaded()?, kflame_capture::attachments()),
    };
    if programs.is_empty() {
        console::say("no BPF program is loaded");
    }
    let (attachments, nowhere) = (&attachments, &BTreeSet::new());
    let rows = programs.iter().flat_map(|program| {
        (0..program.functions.len().max(1)).map(move |index| Row {
            program,
            index,
            attachments: (args.from.is_none())
                .then(|| attachments.get(&program.id).unwrap_or(nowhere)),
        })
    });
    crate::output::print(&match args.json {
        true => json_lines(rows.map(|it| it.json())),
        false => columns::align(
            rows.map(|it| it.cells()),
            &["NAME", "TAG", "TYPE", "ATTACHMENT"],
        ),
    })?;
    Ok(ExitCode::SUCCESS)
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
