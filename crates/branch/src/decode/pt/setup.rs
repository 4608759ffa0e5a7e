//! How a trace was recorded.

use kflame_perfdata::records::feature;

use super::libipt::Cpu;
use crate::recording::{Clock, Recording};

// The words of `AUXTRACE_INFO`. Older versions of perf write fewer.
const PMU_TYPE: usize = 0;
const TSC_BIT: usize = 5;
const SNAPSHOT_MODE: usize = 8;
const MTC_FREQUENCY_BITS: usize = 11;
const CRYSTAL_NUMERATOR: usize = 12;
const CRYSTAL_DENOMINATOR: usize = 13;
const NOMINAL_RATIO: usize = 15;

pub struct Setup {
    pub cpu: Cpu,
    pub has_snapshots: bool,
    /// Whether the trace tells the time, in a way that fits the records'.
    pub is_timed: bool,
    clock: Option<Clock>,
}

impl Setup {
    pub fn of(recording: &Recording) -> Self {
        let info = recording.index.info.as_ref();
        let word = |index| {
            info.and_then(|it| it.words.get(index).copied())
                .unwrap_or(0)
        };
        let mut events = recording.header.events.attributes().iter();
        let event = events.find(|it| u64::from(it.kind) == word(PMU_TYPE));
        let config = event.map_or(0, |it| it.config);
        let mask = word(MTC_FREQUENCY_BITS);
        let mtc_frequency = (config & mask).unbounded_shr(mask.trailing_zeros());
        let clock = info.and_then(|it| it.clock());
        let model = recording.header.features.text(feature::CPUID);
        Self {
            cpu: Cpu {
                model: model.as_deref().and_then(intel_model),
                mtc_frequency: mtc_frequency.min(15) as u8,
                crystal_ratio: (
                    word(CRYSTAL_NUMERATOR) as u32,
                    word(CRYSTAL_DENOMINATOR) as u32,
                ),
                nominal_ratio: word(NOMINAL_RATIO) as u8,
            },
            has_snapshots: word(SNAPSHOT_MODE) != 0,
            is_timed: clock.is_some() && config & word(TSC_BIT) != 0,
            clock,
        }
    }

    /// A trace has only 56 bits of the counter. The rest are those that bring it nearest to its
    /// buffer's reference.
    pub fn time(&self, tsc: u64, reference: u64) -> Option<u64> {
        let ahead = (tsc.wrapping_sub(reference) << 8).cast_signed() >> 8;
        let whole = reference.checked_add_signed(ahead).unwrap_or(tsc);
        Some(self.clock.filter(|_| self.is_timed)?.nanoseconds(whole))
    }

    /// A trace with no times is taken to have run when perf copied it, or else last of all.
    pub fn time_of_copy(&self, reference: u64) -> u64 {
        let clock = self.clock.filter(|_| reference != 0);
        clock.map_or(u64::MAX, |it| it.nanoseconds(reference))
    }
}

/// From "GenuineIntel,6,78,3".
fn intel_model(text: &str) -> Option<(u16, u8, u8)> {
    let mut numbers = text.strip_prefix("GenuineIntel,")?.split(',');
    let family = numbers.next()?.parse().ok()?;
    let mut byte = || numbers.next()?.parse().ok();
    Some((family, byte()?, byte()?))
}
