//! Each distinct failure, as an indented path or as JSON.

use kflame_formats::json_lines;
use kflame_kernel::Function;
use kflame_profile::text::{counted, printable};
use kflame_profile::{CUT_MARK, Frame};
use serde_json::{Value, json};

use super::errno_name;
use crate::Findings;

pub(super) struct Row {
    /// From the root to the origin, each with its result.
    pub calls: Vec<(Function, i16)>,
    pub is_cut: bool,
    pub count: u64,
    pub place: Option<Frame>,
}

fn result_text(result: i16) -> String {
    format!(
        "{}{}",
        if result == 0 { "" } else { "-" },
        errno_name(result)
    )
}

impl Row {
    fn origin(&self) -> &Function {
        &self.calls[self.calls.len() - 1].0
    }

    fn line(&self) -> Option<String> {
        let source = self.place.as_ref()?.source.as_ref()?;
        Some(format!("{}:{}", source.file, source.line))
    }

    fn text(&self) -> String {
        let (errno, times) = (errno_name(self.calls[0].1), counted(self.count, "time"));
        let mut text = format!("{errno} from {}, {times}\n", self.origin());
        let indented = |(depth, (function, _)): (usize, &(Function, _))| {
            format!("{}{function}", "  ".repeat(depth + 1))
        };
        let names: Vec<_> = self.calls.iter().enumerate().map(indented).collect();
        let width = names.iter().map(|it| it.chars().count()).max().unwrap_or(0);
        for (depth, (name, (_, result))) in names.iter().zip(&self.calls).enumerate() {
            text += &format!("{name:width$}  {}", result_text(*result));
            if let Some(place) = self.place.as_ref().filter(|_| depth == 0) {
                let line = self.line().map(|it| format!(", {it}")).unwrap_or_default();
                text += &printable(&format!("  at {}{line}", place.label()));
            }
            text.push('\n');
        }
        if self.is_cut {
            text += &format!("{}{CUT_MARK}\n", "  ".repeat(names.len() + 1));
        }
        text
    }

    fn json(&self, finds_lines: bool) -> Value {
        let mut row = json!({
            "errno": errno_name(self.calls[0].1),
            "origin": self.origin().to_string(),
            "path": Vec::from_iter(self.calls.iter().map(|it| it.0.to_string())),
            "returns": Vec::from_iter(self.calls.iter().map(|it| result_text(it.1))),
            "cut": self.is_cut,
            "count": self.count,
        });
        if finds_lines {
            row["symbol"] = self.place.as_ref().map(|it| &*it.name).into();
            row["offset"] = self.place.as_ref().and_then(|it| it.offset).into();
            row["line"] = self.line().into();
        }
        row
    }
}

/// The rows are in the order of when each last came.
pub(super) fn findings(rows: &[Row], json: bool, finds_lines: bool) -> Findings {
    let table = match json {
        true => json_lines(rows.iter().map(|it| it.json(finds_lines))),
        false => Vec::from_iter(rows.iter().map(Row::text)).join("\n"),
    };
    // Programs look for many files that they can do without, and ask whether each is a terminal.
    let telling = rows
        .iter()
        .rfind(|it| ![libc::ENOENT, libc::ENOTTY].contains(&-i32::from(it.calls[0].1)))
        .or(rows.last());
    let suggestion = telling
        .filter(|_| !finds_lines && cfg!(target_arch = "x86_64"))
        .map(|row| {
            let target = row.origin().to_string();
            let target = match target.strip_suffix(']').and_then(|it| it.rsplit_once(" [")) {
                Some((name, module)) => format!("{module}:{name}"),
                None => target,
            };
            format!("`kflame errors {target} --line` finds the line within that function")
        });
    Findings {
        table,
        lines: Vec::from_iter(suggestion),
        ..Findings::default()
    }
}
