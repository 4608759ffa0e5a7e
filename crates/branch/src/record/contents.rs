//! What a new recording holds, and what it lost.

use std::fs::File;
use std::path::Path;

use crate::recording::data_file;
use anyhow::anyhow;
use kflame_perfdata::records::{Damage, Reader, Record, kind};
use kflame_profile::text::counted;

use super::source::Source;

const AUX_FLAG_TRUNCATED: u64 = 1;

#[derive(Default)]
pub struct Contents {
    samples: u64,
    trace_bytes: u64,
    lost_records: u64,
    /// perf asks each event at the end, so this also has what no `LOST` record came to tell.
    lost_samples: u64,
    full_buffers: u64,
    pub damage: Option<Damage>,
}

fn open(recording: &Path) -> anyhow::Result<Reader<File>> {
    let file =
        File::open(data_file(recording)).map_err(|it| anyhow!(kflame_profile::text::cause(&it)))?;
    Ok(Reader::open(file)?)
}

/// Whether perf got as far as completing the header.
pub fn is_finished(recording: &Path) -> bool {
    open(recording).is_ok_and(|reader| reader.damage().is_none())
}

impl Contents {
    pub fn read(recording: &Path) -> anyhow::Result<Self> {
        let mut reader = open(recording)?;
        let mut contents = Self::default();
        while let Some((_, record)) = reader.next_record()? {
            contents.add(record);
        }
        contents.damage = reader.damage();
        Ok(contents)
    }

    fn add(&mut self, record: Record) {
        let word = |index| {
            let mut body = record.body;
            std::iter::from_fn(|| body.u64()).nth(index).unwrap_or(0)
        };
        match record.kind {
            kind::SAMPLE => self.samples += 1,
            kind::AUXTRACE => self.trace_bytes = self.trace_bytes.saturating_add(word(0)),
            kind::LOST => self.lost_records = self.lost_records.saturating_add(word(1)),
            kind::LOST_SAMPLES => self.lost_samples = self.lost_samples.saturating_add(word(0)),
            kind::AUX => self.full_buffers += word(2) & AUX_FLAG_TRUNCATED,
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.samples == 0 && self.trace_bytes == 0
    }

    pub fn report(&self, output: &Path, source: Source) {
        let amount = match source.is_trace() {
            true => format!("{} of trace", counted(self.trace_bytes, "byte")),
            false => counted(self.samples, "sample"),
        };
        report_written(output, &amount, source);
        let advice = "raise --buffer, or record less with --cpu, --kernel-only or --user-only";
        if self.full_buffers > 0 {
            let gaps = counted(self.full_buffers, "gap");
            log::warn!("the trace has {gaps} where its buffer was full\n  {advice}");
        }
        if let lost @ 1.. = self.lost_records.max(self.lost_samples) {
            let records = counted(lost, "record");
            log::warn!("the kernel had no room for {records}\n  {advice}");
        }
        if self.is_empty() {
            log::warn!("the recording is empty: too little ran where it looked");
        }
    }
}

pub fn report_written(output: &Path, amount: &str, source: Source) {
    let output = output.display();
    let reader = match source.is_trace() {
        true => "branches calls",
        false => "view",
    };
    log::info!("wrote {amount} to `{output}`\n  `kflame {reader} {output}` shows it");
}
