//! The thread that empties the ring buffer.

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use libbpf_rs::{AsRawLibbpf, RingBuffer, RingBufferBuilder, libbpf_sys};

use super::Loaded;
use crate::error::{During, Error};

/// The programs wake the thread only when the ring fills up, so it also looks this often.
const TICK_MS: i32 = 100;

/// Takes the records of the ring.
pub(crate) trait Reader: Send + 'static {
    fn record(&mut self, bytes: &[u8]);
    /// All that was ready has just been read.
    fn drained(&mut self) {}
    /// Since `drained`, the ring was seen to hold nothing, not even an unfinished record.
    fn caught_up(&mut self) {}
}

pub(crate) struct RingThread<R> {
    reader: Arc<Mutex<R>>,
    /// Closing the pipe ends the thread, which hands the rings back.
    running: Option<(PipeWriter, JoinHandle<RingBuffer<'static>>)>,
    rings: Option<RingBuffer<'static>>,
}

fn lock<R>(reader: &Mutex<R>) -> MutexGuard<'_, R> {
    reader.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_all(rings: &RingBuffer<'_>, reader: &Mutex<impl Reader>) {
    rings.consume_raw();
    lock(reader).drained();
    // SAFETY: the set is live, and was built with one ring.
    let unread = unsafe {
        let first = libbpf_sys::ring_buffer__ring(rings.as_libbpf_object().as_ptr(), 0);
        libbpf_sys::ring__avail_data_size(first)
    };
    if unread == 0 {
        lock(reader).caught_up();
    }
}

impl<R: Reader> RingThread<R> {
    pub fn start(object: &Loaded, reader: R) -> Result<Self, Error> {
        let reader = Arc::new(Mutex::new(reader));
        let (map, shared) = (object.map("records"), Arc::clone(&reader));
        let on_record = move |bytes: &[u8]| {
            lock(&shared).record(bytes);
            0
        };
        let mut builder = RingBufferBuilder::new();
        builder.add(&map, on_record).during("open a ring buffer")?;
        let rings = builder.build().during("open a ring buffer")?;

        let (stopped, stop) = io::pipe().during("start the consumer thread")?;
        let shared = Arc::clone(&reader);
        let consume = move || {
            let mut waits = [rings.epoll_fd(), stopped.as_raw_fd()].map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            });
            while waits[1].revents == 0 {
                // SAFETY: `waits` is an array of this many entries.
                unsafe { libc::poll(waits.as_mut_ptr(), waits.len() as _, TICK_MS) };
                read_all(&rings, &shared);
            }
            rings
        };
        let thread = std::thread::Builder::new()
            .spawn(consume)
            .during("start the consumer thread")?;
        Ok(Self {
            reader,
            running: Some((stop, thread)),
            rings: None,
        })
    }

    /// The consumer waits while this is held: take what is needed, and let go.
    pub fn reader(&self) -> MutexGuard<'_, R> {
        lock(&self.reader)
    }

    /// Ends the thread, and reads what the rings hold now. The programs must have stopped writing.
    pub fn drain(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            self.rings = thread.join().ok();
        }
        if let Some(rings) = &self.rings {
            read_all(rings, &self.reader);
        }
    }
}
