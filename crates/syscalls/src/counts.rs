//! The table of `--counts`.

use std::cmp::Reverse;

use crate::{Abi, UNKNOWN_SLOT};

#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub abi: Abi,
    pub slot: usize,
    pub calls: u64,
    pub errors: u64,
    pub total_ns: u64,
}

impl Count {
    pub fn name(&self) -> String {
        match self.abi.name(self.slot) {
            Some(name) => name.into(),
            None if self.slot == UNKNOWN_SLOT => "syscall_other".into(),
            None => format!("syscall_{:#x}", self.slot),
        }
    }
}

/// One row for each name in each ABI, the slowest first. i386 has two ways to a socket call.
fn rows(counts: &[Count]) -> Vec<(String, Count)> {
    let mut rows: Vec<(String, Count)> = Vec::new();
    for count in counts {
        let name = count.name();
        let mut known = rows.iter_mut();
        match known.find(|row| row.0 == name && row.1.abi == count.abi) {
            Some((_, row)) => {
                row.calls += count.calls;
                row.errors += count.errors;
                row.total_ns += count.total_ns;
            }
            None => rows.push((name, *count)),
        }
    }
    rows.sort_by_key(|(_, row)| (row.abi, Reverse(row.total_ns), row.slot));
    rows
}

pub fn counts_json(counts: &[Count]) -> String {
    let line = |(name, row): (String, Count)| {
        format!(
            "{{\"name\":\"{name}\",\"abi\":\"{}\",\"calls\":{},\"errors\":{},\"total_ns\":{}}}\n",
            row.abi.label(),
            row.calls,
            row.errors,
            row.total_ns
        )
    };
    rows(counts).into_iter().map(line).collect()
}

/// As `strace -c -w` prints it, with a table of its own for 32-bit calls.
pub fn counts_table(counts: &[Count]) -> String {
    const HEADING: &str = "% time     seconds  usecs/call     calls    errors syscall\n";
    const RULE: &str = "------ ----------- ----------- --------- --------- ----------------\n";
    let mut text = String::new();
    for rows in rows(counts).chunk_by(|a, b| a.1.abi == b.1.abi) {
        let sum = |of: fn(&Count) -> u64| rows.iter().map(|row| of(&row.1)).sum();
        let total = Count {
            calls: sum(|row| row.calls),
            errors: sum(|row| row.errors),
            total_ns: sum(|row| row.total_ns),
            ..rows[0].1
        };
        let line = |name: &str, row: &Count| {
            let errors = (row.errors > 0).then(|| row.errors.to_string());
            format!(
                "{:6.2} {:11.6} {:11} {:9} {:>9} {name}\n",
                100.0 * row.total_ns as f64 / total.total_ns.max(1) as f64,
                row.total_ns as f64 / 1e9,
                row.total_ns / row.calls.max(1) / 1000,
                row.calls,
                errors.unwrap_or_default(),
            )
        };
        if total.abi == Abi::I386 {
            text += "32-bit calls:\n";
        }
        text.extend([HEADING, RULE]);
        text.extend(rows.iter().map(|(name, row)| line(name, row)));
        text.extend([RULE, &line("total", &total)]);
    }
    text
}
