//! Writes a recording packet by packet, and prints its flow.

use std::fs::{self, File};

use kflame_perfdata::Options;
use kflame_perfdata::write::{AuxBuffer, CodeMapping, Event as PerfEvent, Stamp, Writer};
use tempfile::TempDir;

use super::super::libipt::PSB;
use super::super::{Shares, replay_in};
use crate::decode::Counts;
use crate::flow::{Event, Gap};
use crate::recording::{Recording, TraceInfo};

/// Where the user's code and the kernel's lie. Both are [`code`].
pub const U: u64 = 0x40_0000;
pub const K: u64 = 0xffff_ffff_8100_0000;
pub const SWITCH_TO: u64 = K + 0x60;

fn code() -> Vec<u8> {
    let functions: [&[u8]; 8] = [
        // 00: nop; call 10; jne 00; syscall; jmp 00
        b"\x90\xe8\x0a\0\0\0\x75\xf8\x0f\x05\xeb\xf4",
        // 10: nop; ret
        b"\x90\xc3",
        // 20: call *%rax; nop; jmp *%rax
        b"\xff\xd0\x90\xff\xe0",
        // 30: jmp 30
        b"\xeb\xfe",
        // 40: nop; iretq
        b"\x90\x48\xcf",
        // 50: jne 52; jmp 60
        b"\x75\x00\xeb\x0c",
        // 60: nop; ret
        b"\x90\xc3",
        // 70: a nop of five bytes; jmp *%rax
        b"\x0f\x1f\x44\0\0\xff\xe0",
    ];
    let padded = |it: &[u8]| [it, &[0xcc; 16][it.len()..]].concat();
    functions.map(padded).concat()
}

#[derive(Clone, Default)]
pub struct Trace(pub Vec<u8>);

impl Trace {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    fn with_address(self, opcode: u8, address: u64) -> Self {
        self.bytes(&[0xc0 | opcode]).bytes(&address.to_le_bytes())
    }

    pub fn psb(self, time: u64, at: Option<u64>) -> Self {
        let header = self.bytes(&PSB).tsc(time).bytes(b"\x99\x01");
        at.into_iter().fold(header, Self::fup).bytes(b"\x02\x23")
    }

    /// A tick is a nanosecond.
    pub fn tsc(self, time: u64) -> Self {
        self.bytes(&[0x19]).bytes(&time.to_le_bytes()[..7])
    }

    /// Up to six of `T` and `N`.
    pub fn tnt(self, bits: &str) -> Self {
        let payload = (bits.bytes()).fold(1, |all, it| all << 1 | u8::from(it == b'T'));
        self.bytes(&[payload << 1])
    }

    pub fn tip(self, to: u64) -> Self {
        self.with_address(0x0d, to)
    }

    pub fn fup(self, at: u64) -> Self {
        self.with_address(0x1d, at)
    }

    pub fn enable(self, to: u64) -> Self {
        self.with_address(0x11, to)
    }

    pub fn disable(self) -> Self {
        self.bytes(&[0x01])
    }

    pub fn overflow(self) -> Self {
        self.bytes(b"\x02\xf3")
    }
}

pub struct Rig {
    folder: TempDir,
    pub writer: Writer<File>,
}

pub fn stamp(cpu: u32, tid: u32, time: u64) -> Stamp {
    Stamp {
        pid: tid,
        tid,
        time,
        cpu,
        event: 0,
    }
}

impl Rig {
    /// Processes 1 and 2 have the code mapped. An MTC comes every 8 × 10 ns.
    pub fn new(has_snapshots: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let saved = folder.path().join("kcore_dir");
        fs::create_dir(&saved).unwrap();
        let elf_header = [
            0x0001_0102_464c_457f_u64,
            0,
            0x1_003e_0002,
            0,
            64,
            0,
            0x38_0040 << 32,
            1,
        ];
        let size = code().len() as u64;
        let segment = [5 << 32 | 1, 120, K, 0, size, size, 1];
        let words = elf_header.iter().chain(&segment);
        let elf = Vec::from_iter(words.flat_map(|it| it.to_le_bytes()).chain(code()));
        fs::write(saved.join("kcore"), &elf).unwrap();
        fs::write(folder.path().join("program"), &elf).unwrap();
        let symbols = format!("{K:x} T _text\n{SWITCH_TO:x} T __switch_to\n");
        fs::write(saved.join("kallsyms"), symbols).unwrap();

        let file = File::create(folder.path().join("data")).unwrap();
        let event = PerfEvent::new("intel_pt//", 8, 0x400 | 0x200 | 3 << 14);
        let mut writer = Writer::new(file, vec![event]).unwrap();
        let (clock, snapshots) = ([8, 0, 1, 0, 1], has_snapshots.into());
        let rest = [0x400, 0x800, 3, snapshots, 1, 0x200, 0x3c000, 10, 1, 2, 0];
        let words = [&clock[..], &rest].concat();
        writer.auxtrace_info(TraceInfo::INTEL_PT, &words).unwrap();
        let mut rig = Self { folder, writer };
        rig.map(stamp(0, u32::MAX, 0), K, K, b"[kernel.kallsyms]_text");
        rig.map_program(1, 1, 0);
        rig.map_program(2, 1, 0);
        rig
    }

    /// Maps the code from an offset on at [`U`].
    pub fn map_program(&mut self, pid: u32, time: u64, offset: u64) {
        self.map(stamp(0, pid, time), U, 120 + offset, b"/program");
    }

    fn map(&mut self, stamp: Stamp, start: u64, offset: u64, path: &[u8]) {
        let mapping = CodeMapping {
            mode: crate::recording::mode_of(start),
            start,
            bytes: 0x1000,
            offset,
            path,
            build_id: &[],
            device: (0, 0),
            inode: 0,
        };
        self.writer.mmap2(stamp, &mapping).unwrap();
    }

    /// The second record comes 10 ns after the first.
    pub fn switch(&mut self, cpu: u32, time: u64, from: u32, to: u32) {
        let (before, after) = (stamp(cpu, from, time), stamp(cpu, to, time + 10));
        (self.writer.switch(before, true, Some((to, to)))).unwrap();
        (self.writer.switch(after, false, Some((from, from)))).unwrap();
    }

    /// With no switch on its CPU, it is process 1's.
    pub fn buffer(&mut self, cpu: Option<u32>, ring_offset: usize, trace: &[u8]) {
        let buffer = AuxBuffer {
            ring_offset: ring_offset as u64,
            reference: 0,
            ring: cpu.unwrap_or(0),
            tid: Some(1),
            cpu,
        };
        self.writer.auxtrace(buffer, trace).unwrap();
    }

    pub fn open(self) -> (Recording, TempDir) {
        self.writer.finish().unwrap();
        let options = Options {
            symfs: Some(self.folder.path().into()),
            ..Options::default()
        };
        let opened = Recording::open(self.folder.path(), &options);
        (opened.unwrap().0, self.folder)
    }

    /// With a cut at every PSB.
    pub fn events(self) -> Vec<Event> {
        let (recording, _folder) = self.open();
        decode(&recording, 2, 1, usize::MAX).0
    }

    pub fn flow(self) -> String {
        print(&self.events())
    }
}

pub fn decode(
    recording: &Recording,
    threads: usize,
    least_segment_bytes: usize,
    batch_events: usize,
) -> (Vec<Event>, Counts) {
    let shares = Shares {
        threads,
        least_segment_bytes,
        batch_events,
    };
    let mut events = Vec::new();
    let counts = replay_in(shares, recording, &mut events).unwrap();
    (events, counts)
}

/// Leaves out times, spaces and repeats of the task, and joins runs that follow one another.
pub fn print(events: &[Event]) -> String {
    let name = |address: u64| match address {
        K.. => format!("k{:x}", address - K),
        _ => format!("{:x}", address.wrapping_sub(U)),
    };
    let (mut words, mut current, mut run) = (Vec::new(), None, None);
    for &event in events {
        let word = match event {
            Event::Time(_) | Event::Space(_) => continue,
            Event::Task(task) if current.replace(task) == Some(task) => continue,
            Event::Task(task) => match task.cpu {
                Some(cpu) => format!("[{} on {cpu}]", task.tid),
                None => format!("[{}]", task.tid),
            },
            Event::Run {
                start,
                end,
                instructions,
            } => {
                let before = run.inspect(|_| drop(words.pop()));
                let (start, before) = before.unwrap_or((start, 0));
                let count = before + instructions;
                words.push(format!("{}-{}/{count}", name(start), name(end)));
                run = Some((start, count));
                continue;
            }
            Event::Branch { exit, to } => format!("{:?}:{}", exit.kind, name(to)),
            Event::Leave(exit) => format!("leave:{:?}", exit.kind),
            Event::Enter { to } => format!("enter:{}", name(to)),
            Event::Gap(Gap::MissingCode { address }) => format!("missing:{}", name(address)),
            Event::Gap(gap) => format!("{gap:?}"),
        };
        words.push(word);
        run = None;
    }
    words.join(" ")
}
