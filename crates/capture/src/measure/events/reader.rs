//! Turns ring records into events, and hands them to the sink in order, with the losses between.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kflame_filter::Layout;
use kflame_kernel::Kernel;
use kflame_profile::Frame;

use super::order::TimeOrder;
use super::{Event, EventSource};
use crate::bpf::types::{event_header, record_kind, serials};
use crate::bpf::{Mapping, Plain, Reader, until_nul};
use crate::error::Error;
use crate::options::Sink;
use crate::sites::Selection;
use crate::stacks::{FrameNamer, LoadedStacks, Names};

struct Stacks {
    names: Names,
    hooked: Vec<Option<Frame>>,
}

pub(crate) struct EventReader {
    sources: Vec<(Arc<EventSource>, Layout)>,
    value_bytes: usize,
    stacks: Option<Stacks>,
    counted_by_hook: Vec<u64>,
    /// Each event, with the count of losses before it.
    order: TimeOrder<(u64, Event)>,
    serials: Mapping,
    lost_when_drained: u64,
    lost_reported: u64,
    sink: Box<dyn Sink<Event>>,
}

impl EventReader {
    pub fn new(
        kernel: &Kernel,
        loaded: &LoadedStacks,
        selection: &Selection,
        offsets: bool,
        sink: Box<dyn Sink<Event>>,
    ) -> Result<Self, Error> {
        let sources = selection
            .sites
            .iter()
            .zip(&selection.bounds)
            .map(|(site, bound)| {
                let source = EventSource {
                    name: site.to_string(),
                    value_names: bound.layout().names().to_vec(),
                };
                (Arc::new(source), bound.layout().clone())
            });
        let symbols = (loaded.settings.depth > 0).then(|| kernel.symbols_shared());
        let stacks = symbols.transpose()?.map(|symbols| {
            let mut namer = FrameNamer::new(symbols, offsets);
            Stacks {
                hooked: namer.hooked(&selection.sites),
                names: Names::new(namer),
            }
        });
        Ok(Self {
            sources: sources.collect(),
            value_bytes: loaded.settings.value_bytes as usize,
            stacks,
            counted_by_hook: vec![0; selection.sites.len()],
            order: TimeOrder::new(),
            serials: loaded.probes.object.mapping(".data.serials")?,
            lost_when_drained: 0,
            lost_reported: 0,
            sink,
        })
    }

    pub fn counted_by_hook(&self) -> &[u64] {
        &self.counted_by_hook
    }

    /// Gives the sink all that is waiting, and then the losses that no event has followed.
    pub fn finish(&mut self, lost: u64) {
        while let Some(next) = self.order.pop() {
            self.deliver(next);
        }
        self.report_losses(lost);
        self.sink.flush();
    }

    fn event(&mut self, header: &event_header, body: &[u8]) -> Option<Event> {
        let hook = header.stack.hook as usize;
        let (source, layout) = self.sources.get(hook)?;
        let (values, ids) = body.split_at_checked(self.value_bytes)?;
        let mut stack = Vec::new();
        if let Some(Stacks { names, hooked }) = &mut self.stacks {
            let callers: Vec<u32> = names.of_ids(ids, header.stack.frames).collect();
            stack.extend(hooked[hook].clone());
            stack.extend(
                callers
                    .iter()
                    .map(|&it| names.frames()[it as usize].clone()),
            );
        }
        self.counted_by_hook[hook] += 1;
        Some(Event {
            time_ns: header.time_ns,
            cpu: header.cpu,
            pid: header.pid,
            tid: header.tid,
            comm: until_nul(&header.comm).to_vec(),
            source: Arc::clone(source),
            values: layout.decode(values),
            stack,
            stack_is_cut: header.stack.cut != 0,
        })
    }

    fn deliver(&mut self, (lost_before, event): (u64, Event)) {
        self.report_losses(lost_before);
        self.sink.event(&event);
    }

    fn report_losses(&mut self, total: u64) {
        if total > self.lost_reported {
            self.sink.lost(total - self.lost_reported);
            self.lost_reported = total;
        }
    }
}

impl Reader for EventReader {
    fn record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = event_header::split_from(bytes) else {
            return;
        };
        if header.stack.kind == record_kind::RECORD_NAME.0 {
            if let Some(stacks) = &mut self.stacks {
                stacks.names.read_record(bytes);
            }
        } else if let Some(event) = self.event(&header, body)
            && let Some(earliest) = self.order.push(header.time_ns, (header.lost_before, event))
        {
            self.deliver(earliest);
        }
    }

    fn drained(&mut self) {
        self.lost_when_drained = self
            .serials
            .u64(offset_of!(serials, lost_events))
            .load(SeqCst);
    }

    fn caught_up(&mut self) {
        self.finish(self.lost_when_drained);
    }
}
