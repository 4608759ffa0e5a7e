//! What this machine can record with.

use std::fs;
use std::path::{self, Path, PathBuf};

use crate::CpuList;

pub struct Hardware {
    pub has_pt: bool,
    pub has_bts: bool,
    pub branch_stack: Option<BranchStack>,
    pub online_cpus: Option<CpuList>,
    pub perf: Option<PathBuf>,
    /// Whether perf will be allowed to record the kernel.
    pub is_privileged: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BranchStack {
    IntelLbr,
    /// Zen 4 and later.
    AmdLbr,
    /// Zen 3's branch sampling, which has an event of its own and takes no filter or frequency.
    AmdBrs,
}

impl Hardware {
    pub fn detect(perf: Option<&Path>, is_privileged: bool) -> Self {
        // perf reads this variable too, so the two always see the same hardware.
        let sysfs = PathBuf::from(std::env::var_os("SYSFS_PATH").unwrap_or_else(|| "/sys".into()));
        let units = sysfs.join("bus/event_source/devices");
        // Hybrid processors have a unit for each kind of core.
        let branch_stack = ["cpu", "cpu_core"].into_iter().find_map(|name| {
            let unit = units.join(name);
            let depth = fs::read_to_string(unit.join("caps/branches")).ok()?;
            let has = |file| unit.join(file).exists();
            (depth.trim().parse::<u32>().ok()? > 0).then(|| {
                if has("events/branch-brs") {
                    BranchStack::AmdBrs
                } else if has("caps/pmu_name") {
                    BranchStack::IntelLbr
                } else {
                    BranchStack::AmdLbr
                }
            })
        });
        let online = fs::read_to_string(sysfs.join("devices/system/cpu/online"));
        Self {
            has_pt: units.join("intel_pt/type").exists(),
            has_bts: units.join("intel_bts/type").exists(),
            branch_stack,
            online_cpus: online.ok().and_then(|list| list.trim().parse().ok()),
            perf: perf.and_then(|perf| path::absolute(perf).ok()),
            is_privileged,
        }
    }
}
