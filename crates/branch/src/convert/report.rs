//! What is said of a trace once it has been followed.

use std::time::Duration;

use crate::decode::{TraceKind, kind_of};
use crate::follow::{Joined, MissingCode, Now, Stats};
use kflame_profile::Accounting;
use kflame_profile::text::{counted, grouped};
use serde_json::{Map, Value, json};

const MOST_LISTED: usize = 12;

pub struct Report {
    pub duration: Duration,
    /// The summary's `trace`.
    pub summary: Value,
    gaps: u64,
    is_damaged: bool,
    objects_without_symbols: u64,
    lines: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    pub fn new(now: Now, stats: &Stats, joined: Option<Joined>) -> anyhow::Result<Self> {
        let (recording, names) = (now.functions.recording, now.functions.names());
        let (kind, source) = match kind_of(recording)? {
            TraceKind::Pt => ("Intel PT", "pt"),
            TraceKind::Bts => ("BTS", "bts"),
            TraceKind::BranchStacks => ("branch stacks", "lbr"),
        };
        let missing = stats.missing_code(names);
        let describe = |it: &MissingCode| {
            let build_id = it.image.and_then(|it| names.machine().build_id(it));
            json!({
                "path": it.image.map(|it| names.machine().image(it).path().to_string_lossy()),
                "build_id": build_id.map(|it| it.to_string()),
                "kernel": it.is_kernel,
                "gaps": it.gaps,
            })
        };
        let gaps = Vec::from_iter(stats.gaps.iter().map(|(&cause, &count)| (cause, count)));
        let mut summary = json!({
            "source": source,
            "counts": object(&stats.counts),
            "instructions": stats.instructions,
            "calls": stats.calls,
            "threads": stats.threads,
            "gaps": object(&gaps),
            "missing_code": Vec::from_iter(missing.iter().map(describe)),
        });
        let mut totals = format!(
            "{} and {} in {}, {}",
            counted(stats.instructions, "instruction"),
            counted(stats.calls, "call"),
            counted(stats.threads, "thread"),
            counted(stats.gap_count(), "gap")
        );
        if !gaps.is_empty() {
            totals += &format!(" ({})", list(&gaps));
        }
        let mut lines = vec![format!("{kind}: {}", list(&stats.counts)), totals];
        if let Some(it) = joined {
            let (whole, partial, unmatched) = (it.whole, it.partial, it.unmatched);
            summary["samples"] =
                json!({"whole": whole, "partial": partial, "unmatched": unmatched});
            lines.push(format!(
                "{}: {} with a whole user chain from the trace, {} with part of one, {} as recorded",
                counted(whole + partial + unmatched, "sample"),
                grouped(whole),
                grouped(partial),
                grouped(unmatched)
            ));
        }

        let mut warnings = Vec::from_iter(recording.damage.map(|it| it.to_string()));
        if recording.index.damaged_records > 0 {
            let records = counted(recording.index.damaged_records, "damaged record");
            warnings.push(format!("{records} skipped, so some names may be wrong"));
        }
        let is_damaged = !warnings.is_empty();
        warnings.extend(
            [true, false]
                .into_iter()
                .filter_map(|it| lacks(&missing, it)),
        );
        let objects_without_symbols = names.objects_without_symbols();
        warnings.extend(now.functions.finish()?);
        Ok(Self {
            duration: Duration::from_nanos(stats.times.map_or(0, |(first, last)| last - first)),
            summary,
            gaps: stats.gap_count(),
            is_damaged,
            objects_without_symbols,
            lines,
            warnings,
        })
    }

    pub fn add_losses(&self, accounting: &mut Accounting) {
        accounting.gaps = self.gaps;
        accounting.objects_without_symbols = self.objects_without_symbols;
        accounting.damaged_files |= u64::from(self.is_damaged);
    }

    pub fn print(&self, file_name: &str) {
        self.lines.iter().for_each(|it| log::info!("{it}"));
        for warning in &self.warnings {
            log::warn!("{file_name}: {warning}");
        }
    }
}

fn object(counts: &[(&str, u64)]) -> Map<String, Value> {
    let entry = |&(name, count): &(&str, u64)| (name.replace(' ', "_"), count.into());
    counts.iter().map(entry).collect()
}

fn list(counts: &[(&str, u64)]) -> String {
    let part = |&(name, count): &(&str, u64)| format!("{} {name}", grouped(count));
    Vec::from_iter(counts.iter().map(part)).join(", ")
}

/// The warning about the kernel's missing code, or about that of programs.
fn lacks(missing: &[MissingCode], is_kernel: bool) -> Option<String> {
    let objects = Vec::from_iter(missing.iter().filter(|it| it.is_kernel == is_kernel));
    let mut text = String::from("missing code, so the trace cannot be followed through:");
    for it in objects.iter().take(MOST_LISTED) {
        let description = kflame_profile::text::printable(&it.description);
        text += &format!("\n    {description}: {}", counted(it.gaps, "gap"));
    }
    if objects.len() > MOST_LISTED {
        let more = objects.len() - MOST_LISTED;
        text += &format!("\n    and {more} more, which --summary lists");
    }
    let next_step = match is_kernel {
        true => "record with `perf record --kcore`, and name the folder that it makes",
        false => {
            "give --symfs with a folder that holds the recorded machine's files, or unpack its \
             `perf archive` into ~/.debug"
        }
    };
    (!objects.is_empty()).then(|| format!("{text}\n  {next_step}"))
}
