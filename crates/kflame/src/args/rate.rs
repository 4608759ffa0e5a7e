//! `-F`, the rate of a sampling timer.

use kflame_profile::text::grouped;

use crate::console;

pub const DEFAULT_HERTZ: u32 = 999;
const MAX_RATE_SYSCTL: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

/// The kernel holds each timer to its limit, so several together could pass it.
pub fn allowed_rate(hertz: u32) -> u32 {
    let limit = std::fs::read_to_string(MAX_RATE_SYSCTL).ok();
    match limit.and_then(|text| text.trim().parse::<u32>().ok()) {
        Some(limit @ 1..) if limit < hertz => {
            console::note(&format!(
                "sampling at {} Hz, the most that this kernel allows\n  \
                 the sysctl kernel.perf_event_max_sample_rate sets that",
                grouped(limit.into())
            ));
            limit
        }
        _ => hertz,
    }
}
