//! What lay at each address, and what each task was called, at any time of a recording.

use std::collections::BTreeMap;
use std::ops::Range;

use kflame_perfdata::bpf;
use kflame_perfdata::records::{Header, Mode, Record, kind};
use kflame_perfdata::sideband::{Machine, Mapping};
use rustc_hash::FxHashMap;

use super::mode_of;
use crate::flow::Space;

#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub mapping: Mapping,
    pub from: u64,
    pub until: u64,
}

/// A process, from its fork or exec to its next exec.
#[derive(Default)]
struct Program {
    began: u64,
    /// Whose mappings it started with. That one has a lower number.
    parent: Option<u32>,
    successor: Option<u32>,
    mappings: Vec<Placed>,
}

/// A change that the kernel made to one byte of its code.
#[derive(Clone, Copy)]
pub(super) struct Poke {
    pub time: u64,
    /// `None` where code was made or freed.
    pub old: Option<u8>,
    pub new: Option<u8>,
}

/// All its lists are in time order.
pub struct History {
    /// The first is that of every process that the recording does not know.
    programs: Vec<Program>,
    by_pid: FxHashMap<u32, Vec<u32>>,
    pub(super) kernel: Vec<Placed>,
    /// BPF programs and trampolines, which may lie within the kernel's other mappings.
    pub(super) generated: Vec<Placed>,
    /// The id of each BPF program that was loaded, and how many of those had been placed by then.
    pub(super) bpf_loads: Vec<(u32, usize)>,
    pub(super) pokes: BTreeMap<u64, Vec<Poke>>,
    kernel_changes: Vec<u64>,
    task_names: FxHashMap<u32, Vec<(u64, Box<str>)>>,
    pids: FxHashMap<u32, u32>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            programs: vec![Program::default()],
            by_pid: FxHashMap::default(),
            kernel: Vec::new(),
            generated: Vec::new(),
            bpf_loads: Vec::new(),
            pokes: BTreeMap::new(),
            kernel_changes: Vec::new(),
            task_names: FxHashMap::default(),
            pids: FxHashMap::default(),
        }
    }
}

impl History {
    /// The process's space at a time, and the time at which it next changes.
    pub fn space(&self, pid: u32, time: u64) -> (Space, u64) {
        let numbers = self.by_pid.get(&pid).map_or(&[0][..], Vec::as_slice);
        let began = |&number: &u32| self.programs[number as usize].began;
        let begun = numbers.partition_point(|it| began(it) <= time).max(1);
        let program = &self.programs[numbers[begun - 1] as usize];
        let user = around(&program.mappings, time, |it| it.from);
        let kernel = around(&self.kernel_changes, time, |&it| it);
        let space = Space {
            program: numbers[begun - 1],
            time: user.start.max(kernel.start).max(program.began),
        };
        let next_program = numbers.get(begun).map_or(u64::MAX, began);
        (space, user.end.min(kernel.end).min(next_program))
    }

    /// The mapping, and the addresses around this one at which no other covers it.
    pub(crate) fn mapping(&self, space: Space, address: u64) -> Option<(Mapping, Range<u64>)> {
        let mut visible = 0..u64::MAX;
        let mut holds = |placed: &&Placed| {
            let Mapping { start, bytes, .. } = placed.mapping;
            let end = start.saturating_add(bytes);
            let holds = (start..end).contains(&address);
            if start <= address {
                visible.start = visible.start.max(if holds { start } else { end });
            }
            if address < end {
                visible.end = visible.end.min(if holds { end } else { start });
            }
            holds
        };
        let found = if mode_of(address) == Mode::Kernel {
            let all = (self.generated.iter().rev()).chain(self.kernel.iter().rev());
            all.filter(|it| (it.from..it.until).contains(&space.time))
                .find(holds)
        } else {
            // A trace's clock lags, so code can seem to run just before it is mapped.
            (self.mapped_by(space).find(&mut holds))
                .or_else(|| self.mapped_after(space).find(holds))
        };
        Some((found?.mapping, visible))
    }

    pub(crate) fn task_name(&self, tid: u32, time: u64) -> Option<&str> {
        let Some(names) = self.task_names.get(&tid) else {
            return (tid == 0).then_some("swapper");
        };
        Some(&names[names.partition_point(|it| it.0 <= time).max(1) - 1].1)
    }

    /// The last moment before the process executes another program.
    pub(crate) fn program_end(&self, space: Space) -> u64 {
        let successor = self.programs[space.program as usize].successor;
        successor.map_or(u64::MAX, |it| {
            self.programs[it as usize].began.saturating_sub(1)
        })
    }

    pub(crate) fn pid_of(&self, tid: u32) -> Option<u32> {
        self.pids.get(&tid).copied()
    }

    pub(super) fn user_mappings(&self) -> impl Iterator<Item = &Mapping> {
        let placed = self.programs.iter().flat_map(|it| &it.mappings);
        placed.map(|it| &it.mapping)
    }

    /// Newest first.
    fn mapped_by(&self, space: Space) -> impl Iterator<Item = &Placed> {
        let own = (&self.programs[space.program as usize], space.time);
        let lineage = std::iter::successors(Some(own), |(child, _)| {
            Some((&self.programs[child.parent? as usize], child.began))
        });
        lineage.flat_map(|(program, time)| {
            let count = program.mappings.partition_point(|it| it.from <= time);
            program.mappings[..count].iter().rev()
        })
    }

    fn mapped_after(&self, space: Space) -> impl Iterator<Item = &Placed> {
        let own = &self.programs[space.program as usize];
        let next = own.successor.map(|it| &self.programs[it as usize]);
        let mappings = [own].into_iter().chain(next).flat_map(|it| &it.mappings);
        mappings.filter(move |it| it.from > space.time)
    }

    /// The machine has just applied the record. `None` if it is damaged.
    pub(super) fn add(
        &mut self,
        header: &Header,
        record: &Record,
        machine: &Machine,
    ) -> Option<()> {
        const IS_EXEC: u16 = 1 << 13;
        const ALREADY_RUNNING: u16 = 1 << 13;
        const UNREGISTER: u16 = 1;
        let time = record.time(&header.events).unwrap_or(0);
        let placed = |mapping: &Mapping| Placed {
            mapping: *mapping,
            from: time,
            until: u64::MAX,
        };
        let mut body = record.body;
        match record.kind {
            kind::MMAP | kind::MMAP2 => {
                let (pid, tid, start) = (body.u32()?, body.u32()?, body.u64()?);
                let mapping = machine.mapping_at(record.mode(), pid, start);
                let mapping = mapping.filter(|it| it.start == start).map(placed);
                if record.mode() == Mode::User {
                    self.pids.insert(tid, pid);
                    let number = self.latest(pid).unwrap_or_else(|| self.begin(pid, 0, None));
                    self.programs[number as usize].mappings.extend(mapping);
                } else {
                    self.kernel.extend(mapping);
                    self.kernel_changes.push(time);
                }
            }
            kind::COMM => {
                let (pid, tid) = (body.u32()?, body.u32()?);
                self.name(pid, tid, time, machine);
                if record.misc & IS_EXEC != 0 {
                    let (old, new) = (self.latest(pid), self.begin(pid, time, None));
                    if let Some(old) = old {
                        self.programs[old as usize].successor = Some(new);
                    }
                }
            }
            kind::FORK => {
                let (pid, parent, tid) = (body.u32()?, body.u32()?, body.u32()?);
                self.name(pid, tid, time, machine);
                if pid != parent && pid == tid && record.misc & ALREADY_RUNNING == 0 {
                    self.begin(pid, time, self.latest(parent));
                }
            }
            kind::KSYMBOL => {
                let (start, _bytes) = (body.u64()?, body.u32()?);
                let (_kind, flags) = (body.u16()?, body.u16()?);
                let mut earlier = self.generated.iter_mut().rev();
                if let Some(old) = earlier.find(|it| it.mapping.start == start) {
                    old.until = old.until.min(time);
                }
                if flags & UNREGISTER == 0 {
                    let mapping = machine.mapping_at(Mode::Kernel, 0, start);
                    self.generated.extend(mapping.map(placed));
                }
                self.kernel_changes.push(time);
            }
            kind::BPF_EVENT => {
                let load = bpf::loaded_program(record).map(|id| (id, self.generated.len()));
                self.bpf_loads.extend(load);
            }
            kind::TEXT_POKE => {
                let (start, old, new) = (body.u64()?, body.u16()?, body.u16()?);
                let (old, new) = (body.bytes(old.into())?, body.bytes(new.into())?);
                for at in 0..old.len().max(new.len()) {
                    let (old, new) = (old.get(at).copied(), new.get(at).copied());
                    let pokes = self.pokes.entry(start.checked_add(at as u64)?);
                    pokes.or_default().push(Poke { time, old, new });
                }
                self.kernel_changes.push(time);
            }
            _ => {}
        }
        Some(())
    }

    fn latest(&self, pid: u32) -> Option<u32> {
        self.by_pid.get(&pid)?.last().copied()
    }

    fn begin(&mut self, pid: u32, began: u64, parent: Option<u32>) -> u32 {
        let number = self.programs.len() as u32;
        self.programs.push(Program {
            began,
            parent,
            ..Program::default()
        });
        self.by_pid.entry(pid).or_default().push(number);
        number
    }

    fn name(&mut self, pid: u32, tid: u32, time: u64, machine: &Machine) {
        self.pids.insert(tid, pid);
        if let Some(name) = machine.task_name(tid) {
            (self.task_names.entry(tid).or_default()).push((time, name.into()));
        }
    }
}

/// From the last change at or before a time to the first after it.
fn around<T>(changes: &[T], time: u64, time_of: impl Fn(&T) -> u64) -> Range<u64> {
    let (before, after) = changes.split_at(changes.partition_point(|it| time_of(it) <= time));
    before.last().map_or(0, &time_of)..after.first().map_or(u64::MAX, &time_of)
}
