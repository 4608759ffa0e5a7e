//! Streams each hit of a set of functions and tracepoints, with its values.

mod order;
mod reader;

use std::sync::Arc;

use kflame_filter::{Query, Value, Values};
use kflame_kernel::{Kernel, Site};
use kflame_profile::{Accounting, Frame};

use crate::bpf::{RingThread, types};
use crate::error::Error;
use crate::losses::Remedies;
use crate::options::{EventsOptions, Progress, Sink};
use crate::probes::{Probes, Setup, settle};
use crate::selection::Selection;
use reader::EventReader;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/events.bpf.o"));
const RING_BYTES: usize = 16 << 20;
const VALUE_BYTES: usize = 2048;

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

/// A running stream. Dropping it detaches.
pub struct Events {
    probes: Probes,
    consumer: RingThread<EventReader>,
    remedies: Remedies,
    takes_stacks: bool,
}

impl Events {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &EventsOptions,
        sink: impl Sink<Event>,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let query = Query {
            filter: options.hooks.filter.clone(),
            values: match options.show.is_empty() {
                true => Values::Arguments,
                false => Values::These(options.show.clone()),
            },
            value_bytes: VALUE_BYTES,
        };
        let selection = Selection::new(kernel, sites, &query, progress)?;
        let mut setup = Setup::new(kernel, OBJECT, selection, &options.hooks)?;
        setup.settings.places_losses = 1;
        setup.settings.urgent = options.urgent.into();
        if options.depth > 0 {
            setup.take_stacks(options.depth, options.unwinder, progress)?;
        }
        let ring = options
            .ring_bytes
            .map_or(RING_BYTES, |bytes| bytes as usize);
        setup.size_ring(ring, size_of::<types::event_header>(), size_of::<u32>())?;

        let prepared = setup.load()?;
        let reader = EventReader::new(kernel, &prepared, options.offsets, Box::new(sink))?;
        Ok(Self {
            consumer: RingThread::start(&prepared.object, reader)?,
            probes: prepared.attach(progress)?.start(),
            takes_stacks: options.depth > 0,
            remedies: Remedies {
                ring_size: true,
                depth: options.depth > 1,
            },
        })
    }

    /// Such as `2 functions by fentry`.
    pub fn attached(&self) -> String {
        self.probes.hooks.description()
    }

    /// What has gone wrong with the hooks since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.probes.hooks.take_warnings()
    }

    /// What the result lacks and why, once it has stopped.
    pub fn losses(&self) -> Vec<String> {
        self.probes.losses(self.remedies)
    }

    /// Ends the stream, once the sink has had every event.
    pub fn stop(&mut self) -> Accounting {
        self.probes.stop();
        let accounting = settle(|| {
            self.consumer.drain();
            let accounting = self
                .probes
                .accounting(self.consumer.reader().counted_by_hook());
            let stacks = if self.takes_stacks {
                accounting.counted
            } else {
                0
            };
            self.probes.with_remembering(accounting, stacks)
        });
        self.consumer.reader().finish(accounting.lost);
        accounting
    }
}
