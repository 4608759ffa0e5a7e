//! The changes as text that fits a commit message.

use kflame_formats::columns::{self, Cell};
use kflame_profile::Unit;
use kflame_profile::text::{amount, counted, printable};

use super::{Compared, Difference, Figure, Row};

const COLUMNS: usize = 72;
const SIDES: [&str; 3] = ["before", "after", "change"];

/// Millions and more in three digits, as times are.
fn short(value: f64, unit: Unit) -> String {
    let powers = [
        (1e18, 'E'),
        (1e15, 'P'),
        (1e12, 'T'),
        (1e9, 'G'),
        (1e6, 'M'),
    ];
    match (powers.into_iter().find(|it| value >= it.0), unit) {
        (Some((power, prefix)), Unit::Count | Unit::Bytes) => {
            let digits = 2_usize.saturating_sub((value / power).log10() as usize);
            let bytes = if unit == Unit::Bytes { "B" } else { "" };
            format!("{:.digits$} {prefix}{bytes}", value / power)
        }
        _ => amount(value, unit),
    }
}

fn relative(it: Compared) -> String {
    let mark = if it.is_within_spread == Some(true) {
        "~"
    } else {
        ""
    };
    match it.change.to_string().as_str() {
        _ if !it.has_changed() => String::new(),
        "same" => format!("{mark}<0.05%"),
        change => format!("{mark}{change}"),
    }
}

/// Sets a name before each line. One that finds no room there gets lines of its own above.
fn with_names(names: &[String], figures: &str) -> String {
    let widest = figures
        .lines()
        .map(|it| it.chars().count())
        .max()
        .unwrap_or(0);
    let lengths = names.iter().map(|it| it.chars().count());
    let width = lengths
        .filter(|it| it + 2 + widest <= COLUMNS)
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for (name, line) in names.iter().zip(figures.lines()) {
        let mut name = name.as_str();
        if name.chars().count() > width {
            for part in Vec::from_iter(name.chars()).chunks(COLUMNS) {
                text.extend(part.iter().chain(&['\n']));
            }
            name = "";
        }
        text += format!("{name:width$}  {line}").trim_end();
        text.push('\n');
    }
    text
}

impl Difference {
    /// As in [`SIDES`]
    fn cells(&self, row: &Row, figure: Figure) -> [Cell; 3] {
        let unit = match self.metric().unit {
            unit if unit == Unit::Millionths || figure == Figure::Calls => Unit::Count,
            unit => unit,
        };
        let texts = row.get(figure).map(|it| {
            [
                short(it.change.before, unit),
                short(it.change.after, unit),
                relative(it),
            ]
        });
        texts.unwrap_or_default().map(|text| (figure.name(), text))
    }

    /// With calls, a function takes three lines, and only those that were timed are listed.
    pub fn table(&self, top: usize) -> String {
        let rows = self.rows.iter().filter(|it| it.is_timed() == self.is_timed);
        let (mut names, mut lines) = (Vec::new(), Vec::new());
        let in_stacks = [Figure::Own, Figure::Total];
        for row in rows.take(top) {
            names.push(printable(&row.function).into());
            if !self.is_timed {
                lines.push(in_stacks.map(|it| self.cells(row, it)).concat());
                continue;
            }
            names.extend([String::new(), String::new()]);
            let figures = [Figure::Total, Figure::Calls, Figure::Mean, Figure::P99];
            let cells = figures.map(|it| self.cells(row, it));
            for (place, side) in SIDES.into_iter().enumerate() {
                let figures = cells.iter().map(|it| it[place].clone());
                lines.push([("", side.into())].into_iter().chain(figures).collect());
            }
        }
        if lines.is_empty() {
            return String::new();
        }
        names.insert(0, "function".into());
        if !self.is_timed {
            names.insert(0, String::new());
            lines.insert(
                0,
                in_stacks
                    .map(|it| SIDES.map(|side| (it.name(), side.into())))
                    .concat(),
            );
        }
        let mut text = with_names(&names, &columns::align(lines, &[""]));
        let runs = (self.runs != [1, 1]).then(|| {
            let [before, after] = self.runs;
            let before = counted(before as u64, "run");
            format!("means of {before} before and {after} after; ~ is within their spread")
        });
        for line in runs
            .into_iter()
            .chain(self.both.scaling(self.both.shown_metric))
        {
            text += &format!("({line})\n");
        }
        text
    }
}
