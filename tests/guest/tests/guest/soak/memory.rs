//! Whether memory keeps growing.

use std::time::Duration;

use kflame_guest_tests::kernel;
use kflame_guest_tests::process::Process;

use super::trial::tell;

/// Allocators and slab caches grow in steps, even under a steady load.
const KFLAME_SLACK_KIB: u64 = 512;
/// A long run has ended those steps by its middle.
const SETTLED_SLACK_KIB: u64 = 64;
const TIME_TO_SETTLE: Duration = Duration::from_secs(300);
const KERNEL_SLACK_KIB: u64 = 2048;

pub struct Memory(Vec<Gauge>);

struct Gauge {
    file: String,
    fields: &'static [&'static str],
    slack: u64,
    readings: Vec<u64>,
}

impl Gauge {
    fn is_flat(&self) -> bool {
        let (early, late) = early_and_late(&self.readings);
        late <= early + self.slack
    }
}

impl Memory {
    /// That of the kernel, and of each process.
    pub fn of(kflames: &[&Process], length: Duration) -> Self {
        let kernel = Gauge {
            file: "/proc/meminfo".into(),
            fields: &["SUnreclaim:", "VmallocUsed:", "Percpu:"],
            slack: KERNEL_SLACK_KIB,
            readings: Vec::new(),
        };
        let kflames = kflames.iter().map(|kflame| Gauge {
            file: format!("/proc/{}/status", kflame.id()),
            fields: &["RssAnon:"],
            slack: if length < TIME_TO_SETTLE {
                KFLAME_SLACK_KIB
            } else {
                SETTLED_SLACK_KIB
            },
            readings: Vec::new(),
        });
        Self(kflames.chain([kernel]).collect())
    }

    pub fn measure(&mut self) {
        for gauge in &mut self.0 {
            let text = kernel::read(&gauge.file);
            let kib = |field: &&str| {
                let mut words = text.split_whitespace().skip_while(|word| word != field);
                let number = words.nth(1).and_then(|it| it.parse::<u64>().ok());
                number.unwrap_or_else(|| panic!("{} has no {field} has it ended?", gauge.file))
            };
            gauge.readings.push(gauge.fields.iter().map(kib).sum());
        }
    }

    pub fn is_flat(&self) -> bool {
        self.0.iter().all(Gauge::is_flat)
    }

    #[track_caller]
    pub fn assert_flat(&self) {
        let mut grown = Vec::new();
        for gauge in &self.0 {
            let (early, late) = early_and_late(&gauge.readings);
            let figures = format!("{}: {early} KiB, then {late} KiB", gauge.file);
            tell(&figures);
            if !gauge.is_flat() {
                grown.push(figures);
            }
        }
        assert!(grown.is_empty(), "memory grew: {grown:?}");
    }
}

/// The most in the first half, which holds the warming up, and the least in the last quarter.
fn early_and_late(readings: &[u64]) -> (u64, u64) {
    let early = readings[..readings.len().div_ceil(2)].iter().max();
    let late = readings[readings.len() * 3 / 4..].iter().min();
    (*early.expect("a reading"), *late.expect("a reading"))
}

#[test]
fn a_leak_shows_and_a_spike_does_not() {
    assert_eq!(early_and_late(&[1, 2, 3, 4, 5, 6, 7, 8]), (4, 7));
    assert_eq!(early_and_late(&[1, 4, 4, 4, 4, 9, 4, 9]), (4, 4));
}
