//! Opens each counter on every CPU, for the programs to read.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;

use libbpf_rs::{MapCore, MapFlags, libbpf_sys as sys};

use crate::bpf::Loaded;
use crate::bpf::types::timing_limit;
use crate::counter::{Counter, open_on_cpu};
use crate::error::{During, Error};
use crate::hook::link::allow_descriptors;

/// For each counter, its event on each CPU that is online. A clock has none.
pub(super) struct PerfCounters(Vec<Vec<File>>);

impl PerfCounters {
    pub fn open(object: &Loaded, counters: &[Counter]) -> Result<Self, Error> {
        let map = object.map("perf_counters");
        let per_cpu = timing_limit::MAX_PERF_COUNTERS.0;
        allow_descriptors(map.max_entries() as usize);
        let (mut all, mut position) = (Vec::new(), 0);
        for counter in counters {
            let mut events = Vec::new();
            for cpu in (0..map.max_entries() / per_cpu).filter(|_| !counter.is_clock()) {
                let mut attribute = counter.attribute();
                attribute.read_format = (sys::PERF_FORMAT_TOTAL_TIME_ENABLED
                    | sys::PERF_FORMAT_TOTAL_TIME_RUNNING)
                    .into();
                let event = match open_on_cpu(&mut attribute, cpu as usize) {
                    Err(error) if error.raw_os_error() == Some(libc::ENODEV) && !is_online(cpu) => {
                        continue;
                    }
                    opened => opened.map_err(|error| counter.unavailable(&error))?,
                };
                let (index, fd) = (cpu * per_cpu + position, event.as_raw_fd());
                let stored = map.update(&index.to_ne_bytes(), &fd.to_ne_bytes(), MapFlags::ANY);
                stored.during("hand a counter to the programs")?;
                events.push(event.into());
            }
            position += u32::from(!counter.is_clock());
            all.push(events);
        }
        Ok(Self(all))
    }

    /// For each counter, the share of the time that it was on the PMU.
    pub fn running_shares(&self) -> Vec<f64> {
        let share = |events: &Vec<File>| {
            let times = events.iter().filter_map(enabled_and_running);
            match times.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1)) {
                (0, _) => 1.0,
                (enabled, running) => running as f64 / enabled as f64,
            }
        };
        self.0.iter().map(share).collect()
    }
}

fn is_online(cpu: u32) -> bool {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    // A CPU that cannot go offline has no such file.
    match std::fs::read_to_string(format!("{folder}/online")) {
        Ok(text) => text.trim() == "1",
        Err(_) => std::path::Path::new(&folder).exists(),
    }
}

fn enabled_and_running(mut event: &File) -> Option<(u64, u64)> {
    let mut words = [[0; 8]; 3];
    event.read_exact(words.as_flattened_mut()).ok()?;
    let [_count, enabled, running] = words.map(u64::from_ne_bytes);
    Some((enabled, running))
}
