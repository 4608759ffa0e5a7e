//! Counts lost samples, which a recording may report twice.

use crate::records::{Events, Record, kind};

#[derive(Default)]
pub(super) struct Losses {
    /// As the kernel reported them when a full buffer had room again.
    overflowed: u64,
    /// The same losses, as perf 6.1 and later read them from each event at the end.
    summed_by_perf: u64,
    /// Those that the hardware dropped.
    dropped: u64,
    /// Those that `perf record --filter` did not want.
    pub filtered: u64,
}

impl Losses {
    pub fn add(&mut self, record: &Record, events: &Events) -> Option<()> {
        const BY_FILTER: u16 = 1 << 15;
        let mut body = record.body;
        let sum = if record.kind == kind::LOST {
            let _id = body.u64()?;
            &mut self.overflowed
        } else if record.misc & BY_FILTER != 0 {
            &mut self.filtered
        } else if record.time(events).is_none() {
            &mut self.summed_by_perf
        } else {
            &mut self.dropped
        };
        *sum = sum.saturating_add(body.u64()?);
        Some(())
    }

    pub fn lost(&self) -> u64 {
        let overflowed = self.overflowed.max(self.summed_by_perf);
        overflowed.saturating_add(self.dropped)
    }
}
