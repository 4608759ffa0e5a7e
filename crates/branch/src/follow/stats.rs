//! What a whole trace held, and what it lacked.

use std::collections::BTreeMap;

use kflame_perfdata::records::Mode;
use kflame_perfdata::sideband::ImageId;

use super::Now;
use crate::decode::Counts;
use crate::flow::Gap;
use crate::recording::{Names, mode_of};

#[derive(Default)]
pub struct Stats {
    pub counts: Counts,
    pub instructions: u64,
    pub calls: u64,
    pub threads: u64,
    /// By [cause](cause_of).
    pub gaps: BTreeMap<&'static str, u64>,
    /// The first timestamp and the last.
    pub times: Option<(u64, u64)>,
    /// Gaps, by whether the code was the kernel's and by what was mapped there.
    missing: BTreeMap<(bool, Option<ImageId>), u64>,
}

pub struct MissingCode {
    /// `None` where the recording has no mapping.
    pub image: Option<ImageId>,
    pub is_kernel: bool,
    pub description: String,
    pub gaps: u64,
}

pub fn cause_of(gap: Gap) -> &'static str {
    match gap {
        Gap::Overflow => "overflow",
        Gap::LostData => "lost data",
        Gap::NotRecorded => "not recorded",
        Gap::MissingCode { .. } => "missing code",
        Gap::Undecodable => "undecodable",
    }
}

impl Stats {
    pub fn gap_count(&self) -> u64 {
        self.gaps.values().sum()
    }

    /// What caused most gaps comes first.
    pub fn missing_code(&self, names: &Names) -> Vec<MissingCode> {
        let describe = |(&(is_kernel, image), &gaps): (&(bool, Option<ImageId>), _)| MissingCode {
            image,
            is_kernel,
            description: match image {
                Some(image) => names.describe(image),
                None if is_kernel => "kernel addresses that the recording does not map".into(),
                None => "user addresses that the recording does not map".into(),
            },
            gaps,
        };
        let mut missing = Vec::from_iter(self.missing.iter().map(describe));
        missing.sort_by_key(|it| std::cmp::Reverse(it.gaps));
        missing
    }

    pub(super) fn add_time(&mut self, time: u64) {
        let (first, last) = self.times.unwrap_or((time, time));
        self.times = Some((first.min(time), last.max(time)));
    }

    pub(super) fn add_gap(&mut self, now: &Now, gap: Gap) {
        *self.gaps.entry(cause_of(gap)).or_default() += 1;
        if let Gap::MissingCode { address } = gap {
            let mapping = now.functions.recording.mapping(now.space, address);
            let key = (mode_of(address) == Mode::Kernel, mapping.map(|it| it.image));
            *self.missing.entry(key).or_default() += 1;
        }
    }
}
