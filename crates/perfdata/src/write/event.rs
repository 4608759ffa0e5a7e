//! The events of a recording that is written.

use super::{Fields, field};

/// The size of `perf_event_attr` in Linux 6.1.
pub(super) const BYTES: u64 = 128;

/// The bit fields of `perf_event_attr`.
pub mod flag {
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const TASK: u64 = 1 << 13;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const KSYMBOL: u64 = 1 << 29;
}

#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    /// The PMU's type.
    pub kind: u32,
    pub config: u64,
    pub sample_period: u64,
    /// Any of `IDENTIFIER`, `IP`, `TID`, `TIME`, `CPU`, `PERIOD`, `CALLCHAIN` and `BRANCH_STACK`.
    pub sample_type: u64,
    pub flags: u64,
    pub branch_sample_type: u64,
}

impl Event {
    /// One that follows tasks and mappings, and stamps each record with its task, time and CPU.
    pub fn new(name: &str, kind: u32, config: u64) -> Self {
        use flag::{COMM, COMM_EXEC, MMAP, MMAP2, SAMPLE_ID_ALL, TASK};
        Self {
            name: name.into(),
            kind,
            config,
            sample_period: 1,
            sample_type: field::IDENTIFIER | field::IP | field::TID | field::TIME | field::CPU,
            flags: MMAP | MMAP2 | COMM | COMM_EXEC | TASK | SAMPLE_ID_ALL,
            branch_sample_type: 0,
        }
    }

    pub(super) fn attribute(&self) -> Fields {
        let mut fields = (Fields::default().u32s(&[self.kind, BYTES as u32]))
            .u64s(&[self.config, self.sample_period, self.sample_type])
            .u64s(&[0, self.flags, 0, 0, 0, self.branch_sample_type]);
        fields.0.resize(BYTES as usize, 0);
        fields
    }

    /// Those of the fields that the event has.
    pub(super) fn select(&self, fields: &[(u64, u64)]) -> Vec<u64> {
        let chosen = fields.iter().filter(|it| self.sample_type & it.0 != 0);
        chosen.map(|it| it.1).collect()
    }
}

/// perf keeps 0 for records that it makes up.
pub(super) fn id(index: usize) -> u64 {
    index as u64 + 1
}
