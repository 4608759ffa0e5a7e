//! A kernel's execution, from QEMU's log of each instruction and perf's recording of the same run.
//!
//! The workload renames itself to mark the start and the end in both.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kflame_branch::disassembly::{Isa, MOST_BYTES};
use kflame_branch::recording::mode_of;
use kflame_perfdata::records::{Mode, Reader, feature, kind};
use kflame_perfdata::write::Stamp;

use crate::decoded::Decoded;
use crate::side_band;
use crate::trace_file::{Contents, Ring, TraceFile};
use crate::tracer::{Settings, Step};

const FIRST_NAME: &[u8] = b"logged\0";
const RENAME: &str = "perf_event_comm";
/// Each of these writes one record.
const WRITERS: [(&str, u32); 3] = [
    (RENAME, kind::COMM),
    ("__perf_event_task_sched_out", kind::SWITCH_CPU_WIDE),
    ("__perf_event_task_sched_in", kind::SWITCH_CPU_WIDE),
];

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Ran(u64),
    /// Before the instruction at this address.
    Interrupt(u64),
}

impl Entry {
    fn kernel_address(&self) -> Option<u64> {
        let (Self::Ran(address) | Self::Interrupt(address)) = *self;
        Some(address).filter(|&it| mode_of(it) == Mode::Kernel)
    }
}

/// Where the code of BPF programs can be found.
#[derive(Clone, Copy, PartialEq)]
pub enum BpfCode {
    /// perf cannot decode this.
    OnlyInKcore,
    AlsoInPerfData,
    /// The records say that it was loaded after the kernel's code was copied.
    LoadedLater,
}

/// `logged` is the folder that xtask left. Fills `out` as `perf record --kcore -a -e intel_pt//k`
/// would have, and returns what each task ran.
pub fn encode(logged: &Path, bpf_code: BpfCode, out: &Path) -> Result<Decoded> {
    let saved = logged.join("recording/kcore_dir");
    fs::create_dir_all(out.join("kcore_dir"))?;
    for name in ["kcore", "kallsyms", "modules"] {
        // Unlike a copy, this is not read-only, so that it can be written again.
        fs::write(
            out.join("kcore_dir").join(name),
            fs::read(saved.join(name))?,
        )?;
    }
    let kcore = kflame_objects::Kcore::new(fs::File::open(saved.join("kcore"))?)?;
    let kallsyms = fs::read_to_string(saved.join("kallsyms"))?;
    let address_of = |name: &str| {
        let ending = format!(" {name}");
        let line = kallsyms.lines().find(|it| it.ends_with(&ending));
        let line = line.with_context(|| format!("the kernel has no {name}"))?;
        anyhow::Ok(u64::from_str_radix(&line[..16], 16)?)
    };
    let writers = WRITERS.map(|(name, kind)| anyhow::Ok((address_of(name)?, kind)));
    let writers: HashMap<u64, u32> = writers.into_iter().collect::<Result<_>>()?;
    let switch = address_of("__switch_to")?;
    let log = parse(&fs::read_to_string(logged.join("qemu.log"))?)?;
    let log = between_marks(&log, address_of(RENAME)?).context("the log lacks its marks")?;

    let records = side_band::read(&logged.join("recording/data"))?;
    let first = (records.iter())
        .position(|it| it.kind == kind::COMM && it.body[8..].starts_with(FIRST_NAME));
    let (earlier, mut later) = records.split_at(first.context("the recording lacks its marks")?);
    let settings = Settings {
        bytes_between_psbs: 2048,
        ..Settings::default()
    };
    let contents = Contents {
        settings,
        is_per_cpu: true,
        is_kernel: true,
        has_samples: false,
    };
    let mut file = TraceFile::create(&out.join("data"), contents)?;
    if bpf_code == BpfCode::AlsoInPerfData {
        let reader = Reader::open(fs::File::open(logged.join("recording/data"))?)?;
        let programs = reader.header().features.get(feature::BPF_PROG_INFO);
        let programs = programs.context("perf saved no BPF programs")?.rest;
        file.writer
            .set_feature(feature::BPF_PROG_INFO, programs.into());
    }
    let mut ring = Ring::new(settings, 0, None);
    for record in earlier.iter().filter(|it| it.kind != kind::SWITCH_CPU_WIDE) {
        let mut record = record.clone();
        record.stamp.time |=
            u64::from(bpf_code == BpfCode::LoadedLater && record.kind == kind::KSYMBOL);
        ring.tracer.linger();
        file.side_band(&record, ring.tracer.ticks())?;
    }
    let Stamp { pid, mut tid, .. } = later[0].stamp;
    ring.tracer.linger();
    file.writer.itrace_start(ring.stamp((pid, tid)))?;
    ring.tracer.linger();

    let mut truth = Decoded::default();
    for pair in log.windows(2) {
        file.drain(&mut ring, 4096)?;
        let to = pair[1].kernel_address();
        match (pair[0], pair[0].kernel_address()) {
            (_, None) => ring.tracer.wait_until(ring.tracer.ticks() + 1),
            (Entry::Interrupt(ip), _) => ring.tracer.step(Step::Interrupt { ip, to }),
            (Entry::Ran(ip), _) => {
                if let Some(&kind) = writers.get(&ip) {
                    let record = later.split_off_first().filter(|it| it.kind == kind);
                    let record = record.context("the log and the recording disagree")?;
                    file.side_band(record, ring.tracer.ticks())?;
                }
                if ip == switch {
                    tid = later[0].stamp.tid;
                }
                let instruction = Isa::X86_64.decode(&kcore.read(ip, MOST_BYTES as u64)?, ip);
                let instruction = instruction.with_context(|| format!("no code at {ip:#x}"))?;
                let next = ip + u64::from(instruction.length);
                let fits = match instruction.branch {
                    None => to == Some(next),
                    Some(_) if instruction.is_conditional && to == Some(next) => true,
                    Some(_) => instruction.target.is_none() || instruction.target == to,
                };
                ensure!(fits, "the saved code at {ip:#x} cannot go to {to:x?}");
                ring.tracer.step(Step::Ran {
                    ip,
                    instruction,
                    to,
                });
                truth.ran(tid, ip);
            }
        }
    }
    file.finish(&mut [ring])?;
    Ok(truth)
}

/// From user code before the first rename to user code after the last.
fn between_marks(log: &[Entry], rename: u64) -> Option<&[Entry]> {
    let is_mark = |it: &Entry| *it == Entry::Ran(rename);
    let is_user = |it: &Entry| it.kernel_address().is_none();
    let (first, last) = (
        log.iter().position(is_mark)?,
        log.iter().rposition(is_mark)?,
    );
    let start = log[..first].iter().rposition(is_user)?;
    Some(&log[start..=last + log[last..].iter().position(is_user)?])
}

/// QEMU logs an instruction before it tries it, and a string instruction once for each round.
fn parse(log: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for line in log.lines() {
        let address = |text: Option<&str>| {
            let address = text.and_then(|it| u64::from_str_radix(it.get(..16)?, 16).ok());
            address.with_context(|| format!("cannot read QEMU's line {line:?}"))
        };
        let (unfinished, entry) = if line.starts_with("Trace ") {
            let ip = address(line.split('/').nth(1))?;
            (ip, Some(Entry::Ran(ip)))
        } else if line.contains(" v=") && line.contains(" i=0 ") {
            let ip = address(line.split(" pc=").nth(1))?;
            (ip, Some(Entry::Interrupt(ip)))
        } else if line.starts_with("Stopped execution") {
            (address(line.split('[').nth(1))?, None)
        } else if line.starts_with("cpu_io_recompile") {
            (address(line.rsplit(' ').next())?, None)
        } else {
            continue;
        };
        entries.pop_if(|last| *last == Entry::Ran(unfinished));
        entries.extend(entry);
    }
    Ok(entries)
}
