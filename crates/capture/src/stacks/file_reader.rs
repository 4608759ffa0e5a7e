//! Reads files' symbols on other threads, so that a stalled file system cannot hold up a run.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use kflame_objects::Object;

use crate::bpf::types::object_record;

/// Waiting uses this up, and time spent on anything else restores it.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// What a file still gets when others have used up the patience.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const MOST_OVERDUE: usize = 4;

/// Why a file has no symbols.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gap {
    Gone,
    Unsound,
    Slow,
    NoRoom,
}

pub(super) type Reading = Result<Object, Gap>;
pub(super) type Read = Arc<dyn Fn(&object_record) -> Reading + Send + Sync>;

pub(super) struct FileReader {
    read: Read,
    patience: Duration,
    patience_left: Duration,
    idle_since: Instant,
    /// Nothing can stop these threads, so they are never joined.
    overdue: Vec<(object_record, Receiver<Reading>)>,
}

impl FileReader {
    pub fn new(read: Read, patience: Duration) -> Self {
        Self {
            read,
            patience,
            patience_left: patience,
            idle_since: Instant::now(),
            overdue: Vec::new(),
        }
    }

    /// A file system that owes an answer is asked for nothing more.
    pub fn read(&mut self, record: &object_record) -> Reading {
        let mut stalled = self.overdue.iter().map(|it| it.0.identity.device);
        if stalled.len() >= MOST_OVERDUE || stalled.any(|it| it == record.identity.device) {
            return Err(Gap::Slow);
        }
        let (sender, receiver) = mpsc::channel();
        let (read, record) = (Arc::clone(&self.read), *record);
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(read(&record))))
            .map_err(|_| Gap::NoRoom)?;

        let allowed = (self.patience_left + self.idle_since.elapsed()).min(self.patience);
        let started = Instant::now();
        let answer = receiver.recv_timeout(allowed.max(SHORTEST_WAIT));
        self.patience_left = allowed.saturating_sub(started.elapsed());
        self.idle_since = Instant::now();
        match answer {
            Ok(reading) => reading,
            Err(RecvTimeoutError::Disconnected) => Err(Gap::Unsound),
            Err(RecvTimeoutError::Timeout) => {
                self.overdue.push((record, receiver));
                Err(Gap::Slow)
            }
        }
    }

    /// The answers that have come since they were given up on.
    pub fn take_late(&mut self) -> Vec<(object_record, Reading)> {
        let mut late = Vec::new();
        self.overdue.retain(|(record, receiver)| {
            let reading = match receiver.try_recv() {
                Ok(reading) => reading,
                Err(TryRecvError::Disconnected) => Err(Gap::Unsound),
                Err(TryRecvError::Empty) => return true,
            };
            late.push((*record, reading));
            false
        });
        late
    }
}
