//! Notices CPUs that go offline or come online, as all but one do in a suspend.
//!
//! The kernel stops a CPU's perf events for good when it goes offline, and tells nobody. So each
//! CPU gets one more event, which counts nothing: while its clock runs, the others are alive too.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use libbpf_rs::libbpf_sys as sys;

use crate::counter::{open_on_cpu, software_event};
use crate::descriptors;

/// Two ticks of the coarsest clock that perf may have.
const CLOCK_STEP: Duration = Duration::from_millis(20);
const CPUS_NAMED: usize = 8;

pub(crate) struct Hotplug {
    /// For each possible CPU; `None` while it is offline.
    canaries: Vec<Option<File>>,
    changed: BTreeSet<usize>,
}

impl Hotplug {
    /// To be called before the events are opened.
    pub fn watch(possible_cpus: usize) -> Self {
        descriptors::allow_more(possible_cpus);
        Self {
            canaries: (0..possible_cpus).map(canary).collect(),
            changed: BTreeSet::new(),
        }
    }

    /// The CPUs that have come online since the last call, and so need new events.
    pub fn arrivals(&mut self) -> Vec<usize> {
        let all = 0..self.canaries.len();
        let suspects = self.standing_still(all.clone().collect(), Duration::ZERO);
        for cpu in self.standing_still(suspects, CLOCK_STEP) {
            self.canaries[cpu] = None;
            self.changed.insert(cpu);
        }
        let mut arrivals = Vec::new();
        for cpu in all {
            if self.canaries[cpu].is_none()
                && let Some(canary) = canary(cpu)
            {
                self.canaries[cpu] = Some(canary);
                arrivals.push(cpu);
            }
        }
        self.changed.extend(&arrivals);
        arrivals
    }

    /// Owns up to the time between a CPU's arrival and its new events, in which `what` was missed.
    /// It is for those who ask for arrivals at each `--interval`.
    pub fn warning(&self, what: &str) -> Option<String> {
        Some(format!(
            "{}, so the result lacks {what} for up to one interval after each arrival\n  \
             a shorter --interval narrows the gap",
            self.changes()?
        ))
    }

    /// Such as `CPU 1 went offline or came online`.
    pub fn changes(&self) -> Option<String> {
        let named = self.changed.iter().take(CPUS_NAMED);
        let list = named.map(usize::to_string).collect::<Vec<_>>().join(", ");
        let cpus = match self.changed.len() {
            0 => return None,
            1 => format!("CPU {list}"),
            2..=CPUS_NAMED => format!("CPUs {list}"),
            all => format!("CPUs {list} and {} more", all - CPUS_NAMED),
        };
        Some(format!("{cpus} went offline or came online"))
    }

    /// Those of `cpus` whose canary's clock does not move across a pause.
    fn standing_still(&self, mut cpus: Vec<usize>, pause: Duration) -> Vec<usize> {
        cpus.retain(|&cpu| self.canaries[cpu].is_some());
        let clock = |cpu: usize| enabled_and_running(self.canaries[cpu].as_ref()?);
        let before: Vec<_> = cpus.into_iter().map(|cpu| (cpu, clock(cpu))).collect();
        if !before.is_empty() {
            std::thread::sleep(pause);
        }
        let still = before.into_iter().filter(|&(cpu, then)| clock(cpu) == then);
        still.map(|(cpu, _)| cpu).collect()
    }
}

fn canary(cpu: usize) -> Option<File> {
    let mut attribute = read_with_times(software_event(sys::PERF_COUNT_SW_DUMMY));
    let event = is_online(cpu).then(|| open_on_cpu(&mut attribute, cpu))?;
    event.ok().map(File::from)
}

/// Whether an event would not open because its CPU is offline. A missing counter can look the same.
pub(crate) fn is_offline(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENODEV)
}

pub(crate) fn is_online(cpu: usize) -> bool {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    // A CPU that cannot go offline has no such file.
    match std::fs::read_to_string(format!("{folder}/online")) {
        Ok(text) => text.trim() == "1",
        Err(_) => std::path::Path::new(&folder).exists(),
    }
}

/// Makes an event fit for [`enabled_and_running`].
pub(crate) fn read_with_times(mut event: sys::perf_event_attr) -> sys::perf_event_attr {
    let times = sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING;
    event.read_format = times.into();
    event
}

pub(crate) fn enabled_and_running(mut event: &File) -> Option<(u64, u64)> {
    let mut words = [[0; 8]; 3];
    event.read_exact(words.as_flattened_mut()).ok()?;
    let [_count, enabled, running] = words.map(u64::from_ne_bytes);
    Some((enabled, running))
}
