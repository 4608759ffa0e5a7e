//! The threads that decode.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};
use std::{io, iter};

use super::code::Code;
use super::counts::PacketCounts;
use super::decoder::Decoder;
use super::fragments::Batch;
use super::segments::Segment;
use super::setup::Setup;
use super::timeslices::Timeslices;
use crate::recording::Recording;

pub enum Job<'a> {
    Start(Segment, &'a Timeslices),
    Finish(Box<Decoder<'a>>),
}

pub struct Done<'a> {
    pub batch: Batch,
    pub packets: PacketCounts,
    /// A segment can hold more than a batch. No worker waits for room, so none can hold up a ring.
    pub unfinished: Option<Box<Decoder<'a>>>,
}

/// They end when this is dropped.
pub struct Workers<'a>(Sender<(Job<'a>, Sender<Done<'a>>)>);

impl<'a> Workers<'a> {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        recording: &'a Recording,
        setup: &'a Setup,
        threads: usize,
        batch_events: usize,
    ) -> io::Result<Self>
    where
        'a: 'scope,
    {
        let (jobs, queue) = channel::<(Job, Sender<Done>)>();
        let queue = Arc::new(Mutex::new(queue));
        for queue in iter::repeat_n(queue, threads) {
            let builder = thread::Builder::new().name("decoder".into());
            builder.spawn_scoped(scope, move || {
                let mut spare = None;
                for (job, reply) in iter::from_fn(|| queue.lock().ok()?.recv().ok()) {
                    // Nobody listens once the sink has had enough.
                    _ = reply.send(work(job, recording, setup, &mut spare, batch_events));
                }
            })?;
        }
        Ok(Self(jobs))
    }

    pub fn submit(&self, job: Job<'a>) -> Receiver<Done<'a>> {
        let (reply, done) = channel();
        // If every worker has died, the receiver says so.
        _ = self.0.send((job, reply));
        done
    }
}

fn work<'a>(
    job: Job<'a>,
    recording: &'a Recording,
    setup: &'a Setup,
    spare: &mut Option<Code>,
    batch_events: usize,
) -> Done<'a> {
    let (packets, mut decoder) = match job {
        Job::Start(segment, timeslices) => {
            let packets = PacketCounts::of(&segment.trace[..segment.length]);
            let code = spare.take().unwrap_or_default();
            let decoder = Decoder::new(recording, setup, timeslices, segment, code);
            (packets, Box::new(decoder))
        }
        Job::Finish(decoder) => (PacketCounts::default(), decoder),
    };
    let (batch, is_last) = decoder.decode(batch_events);
    let unfinished = match is_last {
        true => {
            *spare = Some(decoder.code);
            None
        }
        false => Some(decoder),
    };
    Done {
        batch,
        packets,
        unfinished,
    }
}
