//! Sorts records by time, as perf does.
//!
//! perf copies each CPU's buffer in turn, and marks the end of each round. No later record can be
//! older than the newest of the round before, so two rounds are all that must be held.

use std::io::Read;

use super::{Cursor, Header, Reader, Record, kind};
use crate::Error;

/// Old recordings mark no rounds. Past this, the older half of what waits is let go.
const MOST_WAITING_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
struct Waiting {
    time: u64,
    start: u32,
    kind: u32,
    length: u16,
    misc: u16,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Waiting>,
    bodies: Vec<u8>,
}

impl Queue {
    fn push(&mut self, time: u64, record: &Record) {
        self.waiting.push(Waiting {
            time,
            start: self.bodies.len() as u32,
            kind: record.kind,
            length: record.body.rest.len() as u16,
            misc: record.misc,
        });
        self.bodies.extend_from_slice(record.body.rest);
    }

    fn is_full(&self) -> bool {
        self.bodies.len() + size_of_val(&self.waiting[..]) > MOST_WAITING_BYTES
    }

    fn median_time(&mut self) -> u64 {
        self.waiting.sort_by_key(|it| it.time);
        self.waiting[self.waiting.len() / 2].time
    }

    fn release(
        &mut self,
        up_to: u64,
        header: &Header,
        visit: &mut impl FnMut(&Header, Record) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Stable, and quick on the sorted runs that buffers are.
        self.waiting.sort_by_key(|it| it.time);
        let count = self.waiting.partition_point(|it| it.time <= up_to);
        for it in self.waiting.drain(..count) {
            let body = &self.bodies[it.start as usize..][..it.length.into()];
            let record = Record {
                kind: it.kind,
                misc: it.misc,
                body: Cursor::new(body, header.order),
                attached_at: 0,
            };
            visit(header, record)?;
        }
        self.waiting.sort_by_key(|it| it.start);
        let mut end = 0;
        for it in &mut self.waiting {
            let start = std::mem::replace(&mut it.start, end as u32) as usize;
            self.bodies
                .copy_within(start..start + usize::from(it.length), end);
            end += usize::from(it.length);
        }
        self.bodies.truncate(end);
        Ok(())
    }
}

/// Visits every record. Those without a time are visited as soon as they are read.
pub fn in_time_order<R: Read>(
    reader: &mut Reader<R>,
    mut visit: impl FnMut(&Header, Record) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut queue = Queue::default();
    let (mut newest, mut newest_of_last_round) = (0, 0);
    while let Some((header, record)) = reader.next_record()? {
        // Samples cannot be sorted among mappings that have no times.
        let first = header.events.attributes().first();
        let can_sort = first.is_some_and(|it| it.stamps_all_records());
        if record.kind == kind::FINISHED_ROUND {
            queue.release(newest_of_last_round, header, &mut visit)?;
            newest_of_last_round = newest;
        } else if let Some(time) = record.time(&header.events).filter(|_| can_sort) {
            newest = newest.max(time);
            queue.push(time, &record);
            if queue.is_full() {
                let median = queue.median_time();
                queue.release(median, header, &mut visit)?;
            }
        } else {
            visit(header, record)?;
        }
    }
    queue.release(u64::MAX, reader.header(), &mut visit)
}
