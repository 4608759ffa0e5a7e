//! Turns the ring's records into calls, and puts losses in their places between them.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use kflame_syscalls::{Abi, Call, Outcome, SLOTS};

use crate::bpf::types::{self, syscall_outcome};
use crate::bpf::{Mapping, Plain, Reader};
use crate::options::Sink;

type CallSink = dyn for<'a> Sink<Call<'a>>;

pub(crate) struct CallReader {
    sink: Box<CallSink>,
    stats: Mapping,
    /// By ABI and slot.
    received: Vec<u64>,
    lost_reported: u64,
    lost_when_drained: u64,
}

impl CallReader {
    pub fn new(stats: Mapping, sink: Box<CallSink>) -> Self {
        Self {
            sink,
            stats,
            received: vec![0; Abi::ALL.len() * SLOTS],
            lost_reported: 0,
            lost_when_drained: 0,
        }
    }

    pub fn received(&self, abi: Abi, slot: usize) -> u64 {
        self.received[abi as usize * SLOTS + slot]
    }

    /// `lost` is the total since the start.
    pub fn finish(&mut self, lost: u64) {
        self.report(lost);
        self.sink.flush();
    }

    fn report(&mut self, lost: u64) {
        if lost > self.lost_reported {
            self.sink.lost(lost - self.lost_reported);
            self.lost_reported = lost;
        }
    }
}

impl Reader for CallReader {
    fn record(&mut self, bytes: &[u8]) {
        let Some((record, memory)) = types::syscall_record::split_from(bytes) else {
            return;
        };
        let Some(&abi) = Abi::HOST.get(record.slot as usize / SLOTS) else {
            return;
        };
        self.report(record.lost);
        let slot = record.slot as usize % SLOTS;
        self.received[abi as usize * SLOTS + slot] += 1;
        let comm = record.comm.map(u64::to_ne_bytes);
        self.sink.event(&Call {
            abi,
            slot,
            number: record.number,
            args: record.args,
            outcome: match syscall_outcome(record.outcome) {
                syscall_outcome::OUTCOME_RETURNED => Outcome::Returned(record.result),
                syscall_outcome::OUTCOME_NEVER_RETURNS => Outcome::NeverReturns,
                _ => Outcome::Unfinished,
            },
            time_ns: record.time_ns,
            duration_ns: record.duration_ns,
            pid: record.pid,
            tid: record.tid,
            comm: comm.as_flattened(),
            memory,
        });
    }

    fn drained(&mut self) {
        let lost = self.stats.u64(offset_of!(types::syscall_stats, lost));
        self.lost_when_drained = lost.load(SeqCst);
        self.sink.flush();
    }

    fn caught_up(&mut self) {
        self.finish(self.lost_when_drained);
    }
}
