//! The records of one perf.data, to be written to another at other times.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use kflame_perfdata::records::field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
use kflame_perfdata::records::{Reader, in_time_order, kind};
use kflame_perfdata::write::Stamp;

#[derive(Clone)]
pub struct SideBand {
    pub kind: u32,
    pub misc: u16,
    pub body: Vec<u8>,
    pub stamp: Stamp,
}

/// Those that tell of tasks and code, in time order.
pub fn read(path: &Path) -> Result<Vec<SideBand>> {
    use kind::{BPF_EVENT, COMM, FORK, KSYMBOL, MMAP, MMAP2, SWITCH_CPU_WIDE};
    let mut reader = Reader::open(File::open(path)?)?;
    let mut records = Vec::new();
    in_time_order(&mut reader, |header, record| {
        if [BPF_EVENT, COMM, FORK, KSYMBOL, MMAP, MMAP2, SWITCH_CPU_WIDE].contains(&record.kind) {
            let event = &header.events.attributes()[0];
            let stamp_bytes = event.bytes_of(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
            let body = record.body.rest;
            records.push(record.origin(&header.events).map(|origin| SideBand {
                kind: record.kind,
                misc: record.misc,
                body: body[..body.len() - stamp_bytes].into(),
                stamp: Stamp {
                    pid: origin.pid.unwrap_or(0),
                    tid: origin.tid.unwrap_or(0),
                    time: record.time(&header.events).unwrap_or(0),
                    ..Stamp::default()
                },
            }));
        }
        Ok(())
    })?;
    let records: Option<_> = records.into_iter().collect();
    records.context("a record is damaged")
}
