//! Plays an execution's threads on CPUs, in slices of random length.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use fastrand::Rng;
use kflame_branch::flow::{Gap, Kind};
use kflame_perfdata::records::Mode;
use kflame_perfdata::write::{SampleFields, Stamp};

use crate::execution::Phase;
use crate::layout::{Encoded, Layout, Overflow, Sample};
use crate::trace_file::{Contents, Ring, TIMER, TIMER_PERIOD, TraceFile};
use crate::tracer::Step;

/// A pid and a tid.
type Task = (u32, u32);
const IDLE: Task = (0, 0);

pub struct Scheduler<'a> {
    layout: &'a Layout,
    file: TraceFile,
    random: Rng,
    rings: Vec<Ring>,
    /// By ring; `None` until its trace starts.
    running: Vec<Option<Task>>,
    /// The ring that each task last ran on, and when it stopped.
    last_ran: BTreeMap<Task, (usize, u64)>,
    /// Nothing of this phase runs earlier.
    began: u64,
    pub instructions: u64,
    overflow: Option<Overflow>,
    encoded: Option<&'a mut Encoded>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        layout: &'a Layout,
        path: &Path,
        encoded: Option<&'a mut Encoded>,
    ) -> io::Result<Self> {
        let contents = Contents {
            settings: layout.settings,
            is_per_cpu: layout.cpus.is_some(),
            is_kernel: false,
            has_samples: layout.sampling.is_some(),
        };
        let mut file = TraceFile::create(path, contents)?;
        if layout.sampling.is_some() {
            file.map_kernel()?;
        }
        let cpus = 0..layout.cpus.unwrap_or(0);
        Ok(Self {
            layout,
            file,
            random: Rng::with_seed(1),
            running: vec![None; cpus.len()],
            rings: (cpus.map(|cpu| Ring::new(layout.settings, cpu, None))).collect(),
            last_ran: BTreeMap::new(),
            began: 1 << 20,
            instructions: 0,
            overflow: layout.overflow,
            encoded,
        })
    }

    pub fn begin(&mut self, phase: &Phase) -> io::Result<()> {
        let clocks = self.rings.iter().map(|it| it.tracer.ticks());
        self.began = clocks.fold(self.began, u64::max);
        for record in &phase.changes {
            self.began += 10;
            self.file.side_band(record, self.began)?;
        }
        Ok(())
    }

    pub fn play(&mut self, mut waiting: Vec<(Task, &[Step])>) -> io::Result<()> {
        while !waiting.is_empty() {
            let chosen = self.random.usize(..waiting.len());
            let (task, steps) = &mut waiting[chosen];
            let length = self.random.usize(1..=self.layout.longest_slice);
            let (slice, rest) = steps.split_at(length.min(steps.len()));
            let ring = self.switch_to(*task)?;
            self.run(ring, *task, slice)?;
            *steps = rest;
            waiting.retain(|it| !it.1.is_empty());
        }
        Ok(())
    }

    /// Returns the ring on which the task now runs.
    fn switch_to(&mut self, task: Task) -> io::Result<usize> {
        let last = self.last_ran.get(&task).copied();
        let ring = match (self.layout.cpus, last) {
            (Some(cpus), _) => self.random.usize(..cpus as usize),
            (None, Some((own, _))) => own,
            (None, None) => {
                let number = self.rings.len();
                (self.rings).push(Ring::new(self.layout.settings, number as u32, Some(task.1)));
                self.running.push(None);
                number
            }
        };
        let mut ready = self.began;
        if let Some((other, stopped)) = last.filter(|it| it.0 != ring) {
            if self.running[other] == Some(task) {
                self.switch(other, IDLE)?;
            }
            ready = ready.max(stopped + 10);
            self.encoded.iter_mut().for_each(|it| it.migrations += 1);
        }
        self.rings[ring].tracer.wait_until(ready);
        self.switch(ring, task)?;
        self.rings[ring].tracer.linger();
        Ok(ring)
    }

    fn switch(&mut self, number: usize, next: Task) -> io::Result<()> {
        let (ring, writer) = (&mut self.rings[number], &mut self.file.writer);
        match self.running[number].replace(next) {
            None => writer.itrace_start(ring.stamp(next)),
            Some(previous) if previous == next => Ok(()),
            Some(previous) => {
                writer.switch(ring.stamp(previous), true, Some(next))?;
                ring.tracer.wait_until(ring.tracer.ticks() + 4);
                writer.switch(ring.stamp(next), false, Some(previous))
            }
        }
    }

    fn run(&mut self, ring: usize, task: Task, mut steps: &[Step]) -> io::Result<()> {
        let mut next_ip = None;
        while let Some(&step) = steps.split_off_first() {
            self.rings[ring].tracer.step(step);
            (self.file).drain(&mut self.rings[ring], self.layout.buffer_bytes)?;
            next_ip = None;
            let Step::Ran {
                ip,
                instruction,
                to,
            } = step
            else {
                continue;
            };
            next_ip = to;
            self.instructions += 1;
            (self.encoded.iter_mut()).for_each(|it| it.truth.ran(task.1, ip));
            if to.is_none() {
                self.sample(ring, task, ip + u64::from(instruction.length), true)?;
            }
            // Only after a branch that needs trace is it certain how far a decoder can get.
            if let Some(overflow) = self.overflow.filter(|it| it.after <= self.instructions)
                && (instruction.is_conditional || instruction.branch == Some(Kind::Return))
                && let Some(resumed) = steps.get(overflow.steps).map(Step::ip)
            {
                (self.rings[ring].tracer).overflow(overflow.steps as u64, resumed);
                (self.encoded.iter_mut()).for_each(|it| it.truth.gap(task.1, Gap::Overflow));
                (steps, self.overflow) = (&steps[overflow.steps..], None);
            }
        }
        self.rings[ring].tracer.interrupt(None);
        if let Some(ip) = next_ip {
            self.sample(ring, task, ip, false)?;
        }
        let tracer = &mut self.rings[ring].tracer;
        tracer.linger();
        // Now and then the thread is switched out, too.
        if self.layout.cpus.is_none() && self.random.u8(..8) == 0 {
            tracer.switch_off();
        }
        self.last_ran.insert(task, (ring, tracer.ticks()));
        Ok(())
    }

    /// As for code with no frame pointers, it has no user callers.
    fn sample(&mut self, ring: usize, task: Task, ip: u64, is_in_kernel: bool) -> io::Result<()> {
        const IN_KERNEL: u64 = -128_i64 as u64;
        const IN_USER: u64 = -512_i64 as u64;
        let (Some(sampling), Some(encoded)) = (&self.layout.sampling, &mut self.encoded) else {
            return Ok(());
        };
        encoded.samples.push(Sample {
            tid: task.1,
            after: encoded.truth.spans[&task.1].iter().map(Vec::len).sum(),
            is_in_kernel,
        });
        let user = [IN_USER, ip];
        let (mode, chain) = match is_in_kernel {
            true => (
                Mode::Kernel,
                [&[IN_KERNEL], &sampling.kernel_stack[..], &user].concat(),
            ),
            false => (Mode::User, user.into()),
        };
        let fields = SampleFields {
            mode,
            ip: chain[1],
            period: TIMER_PERIOD,
            call_chain: &chain,
            branch_stack: &[],
        };
        let ring = &mut self.rings[ring];
        ring.tracer.linger();
        let stamp = Stamp {
            event: TIMER,
            ..ring.stamp(task)
        };
        ring.tracer.linger();
        self.file.writer.sample(stamp, &fields)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.finish(&mut self.rings)
    }
}
