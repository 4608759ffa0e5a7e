//! Streams each hit of a set of functions and tracepoints, with its values.

mod order;
mod reader;

use std::sync::Arc;

use kflame_filter::{Expression, Query, Value, Values};
use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, Frame};

use crate::bpf::{RingThread, types};
use crate::error::Error;
use crate::options::{HookOptions, Progress, Sink, StackOptions};
use crate::session::losses::Remedies;
use crate::session::{Measure, Probes, Session};
use crate::sites::{HitPrograms, Hooked, Selection};
use crate::stacks::{LoadedStacks, StackSetup, one_in};
use reader::EventReader;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/events.bpf.o"));
const RING_BYTES: usize = 16 << 20;
const VALUE_BYTES: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct EventsOptions {
    pub hooks: HookOptions,
    /// With none, a function's arguments or a tracepoint's record fields.
    pub show: Vec<Expression>,
    /// With a depth of 0, none. Events have no user stacks or queuers.
    pub stacks: StackOptions,
    pub ring_bytes: Option<u32>,
    /// As in [`Query::is_for_text`].
    pub is_for_text: bool,
    /// Hand over each event at once, at the cost of a wake-up for each.
    pub urgent: bool,
}

/// A hooked function or tracepoint, and what its events show.
#[derive(Debug)]
pub struct EventSource {
    pub name: String,
    pub value_names: Vec<String>,
}

/// One hit.
#[derive(Debug)]
pub struct Event {
    /// By `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    pub cpu: u32,
    /// As this process's PID namespace knows them; 0 for a task outside it.
    pub pid: u32,
    pub tid: u32,
    pub comm: Vec<u8>,
    pub source: Arc<EventSource>,
    pub values: Vec<Value>,
    /// Innermost first; empty unless asked for.
    pub stack: Vec<Frame>,
    pub stack_is_cut: bool,
}

/// When it has stopped, the sink has had every event.
pub struct Events {
    hooked: Hooked,
    depth: usize,
}

impl Events {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &EventsOptions,
        sink: impl Sink<Event>,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let hooks = &options.hooks;
        let query = Query {
            filter: hooks.filter.clone(),
            values: match options.show.is_empty() {
                true => Values::Arguments,
                false => Values::These(options.show.clone()),
            },
            value_bytes: VALUE_BYTES,
            is_for_text: options.is_for_text,
            ..Query::default()
        };
        let selection = Selection::alike(kernel, sites, &query, progress)?;
        let StackOptions {
            depth,
            offsets,
            unwinder,
            ..
        } = options.stacks;
        let programs = HitPrograms {
            selection: &selection,
            takes_stacks: depth > 0,
        };
        let mut setup = StackSetup::new(kernel, OBJECT, &hooks.scope)?;
        setup.hook(&programs)?;
        setup.settings.measure_below = one_in(hooks.every);
        setup.settings.places_losses = 1;
        setup.settings.urgent = options.urgent.into();
        if depth > 0 {
            setup.take_stacks(depth, unwinder, progress)?;
        }
        let ring = options
            .ring_bytes
            .map_or(RING_BYTES, |bytes| bytes as usize);
        setup.size_ring(ring, size_of::<types::event_header>(), size_of::<u32>())?;

        let loaded = setup.load()?;
        let reader = EventReader::new(kernel, &loaded, &selection, offsets, Box::new(sink))?;
        let LoadedStacks {
            mut probes, areas, ..
        } = loaded;
        let consumer = RingThread::start(&probes.object, reader)?;
        let hooked = Hooked::attach(kernel, &mut probes, areas, &programs, hooks, progress)?;
        Session::start(probes, consumer, Self { hooked, depth }, progress)
    }
}

impl Measure for Events {
    type Consumer = EventReader;

    fn account(&mut self, probes: &Probes, consumer: &RingThread<EventReader>) -> Accounting {
        let reader = consumer.reader();
        let hits = reader.counted_by_hook();
        let stacks = if self.depth > 0 { hits.iter().sum() } else { 0 };
        self.hooked.accounting(probes, hits, stacks)
    }

    fn finish(
        &mut self,
        _: &Probes,
        reader: &mut EventReader,
        accounting: &mut Accounting,
    ) -> Vec<String> {
        reader.finish(accounting.lost);
        Vec::new()
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
        let (ring_size, depth) = (true, self.depth > 1);
        self.hooked.losses(probes, Remedies { ring_size, depth })
    }
}
