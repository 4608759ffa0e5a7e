//! Turns ring records into failures, and counts equal ones together.

use rustc_hash::FxHashMap;

use super::Watched;
use crate::bpf::types::{errors_limit, failed_call, failed_call_flag, failure_header};
use crate::bpf::{Plain, Reader};

const FLAG_BITS: u32 = errors_limit::BRANCH_FLAG_BITS.0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    pub root: FailedCall,
    /// The last that the root has passed: an index into the branches, and the processor's flags.
    pub branches: Vec<(usize, u16)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FailedCall {
    /// An index into the watched functions
    pub function: usize,
    /// A negative errno, or 0 for NULL
    pub result: i16,
    pub return_address: u64,
    /// The return address of the last call that it made itself to a watched function.
    pub last_call: Option<u64>,
    /// Its caller has jumped to it.
    pub is_tail_call: bool,
    /// Calls beneath it were not seen, or found no room.
    pub is_cut: bool,
    /// The calls beneath it that have failed with no success on the way, in their order.
    pub callees: Vec<FailedCall>,
}

pub(crate) struct FailureReader {
    /// Of each watched function
    addresses: Vec<u64>,
    /// Each with when it last came, and its count.
    failures: FxHashMap<Failure, (u64, u64)>,
    pub counted: u64,
}

impl FailureReader {
    pub(super) fn new(watched: &[Watched]) -> Self {
        Self {
            addresses: watched.iter().map(|it| it.function.address).collect(),
            failures: FxHashMap::default(),
            counted: 0,
        }
    }

    pub(super) fn take(&mut self) -> Vec<(Failure, u64)> {
        let mut failures: Vec<_> = self.failures.drain().collect();
        failures.sort_unstable_by_key(|it| it.1);
        failures
            .into_iter()
            .map(|(failure, (_, count))| (failure, count))
            .collect()
    }

    fn failure(&self, bytes: &[u8]) -> Option<Failure> {
        let (header, body) = failure_header::split_from(bytes)?;
        let calls = body
            .chunks_exact(size_of::<failed_call>())
            .filter_map(failed_call::split_from);
        let mut waiting: Vec<(u8, FailedCall)> = Vec::new();
        for (call, _) in calls.skip(header.first_call as usize) {
            // All of the kernel's code lies within 2 GiB.
            let near = *self.addresses.get(call.hook as usize)?;
            let whole =
                |low: u32| near.wrapping_add_signed((low.wrapping_sub(near as u32) as i32).into());
            let has = |flag: failed_call_flag| u32::from(call.flags) & flag.0 != 0;
            let first_callee = waiting.partition_point(|it| it.0 <= call.depth);
            let failed = FailedCall {
                function: call.hook as usize,
                result: call.result,
                return_address: whole(call.site),
                last_call: (call.last_site != 0).then(|| whole(call.last_site)),
                is_tail_call: has(failed_call_flag::CALL_IS_TAIL),
                is_cut: has(failed_call_flag::CALL_IS_CUT),
                callees: waiting.drain(first_callee..).map(|it| it.1).collect(),
            };
            waiting.push((call.depth, failed));
        }
        let (count, room) = (header.branches as usize, header.branch.len());
        let branches = (count.saturating_sub(room)..count).map(|it| header.branch[it % room]);
        let parts = |it: u32| ((it >> FLAG_BITS) as usize, (it % (1 << FLAG_BITS)) as u16);
        Some(Failure {
            root: waiting.pop()?.1,
            branches: branches.map(parts).collect(),
        })
    }
}

impl Reader for FailureReader {
    fn record(&mut self, bytes: &[u8]) {
        if let Some(failure) = self.failure(bytes) {
            self.counted += 1;
            let (last, count) = self.failures.entry(failure).or_default();
            (*last, *count) = (self.counted, *count + 1);
        }
    }
}
