//! The open connections, of which there is a limit, and the pages that are yet to ask again.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::lock;

const MOST_CONNECTIONS: usize = 64;
/// A page that has not asked again by then is taken to be closed.
const TIME_TO_RETURN: Duration = Duration::from_secs(2);
const LONGEST_FAREWELL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Connections(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The oldest first, each with whether it has shown the token.
    open: Vec<(Arc<TcpStream>, bool)>,
    /// When each page that will ask again was last answered, the oldest first.
    expected: Vec<Instant>,
}

/// A connection's place, which is free again when this is dropped.
pub struct Ticket {
    connections: Arc<Connections>,
    stream: Arc<TcpStream>,
}

impl Connections {
    /// When all places are taken, the oldest connection that has shown no token loses its own, so
    /// that idle strangers cannot keep a page out.
    pub fn enter(self: &Arc<Self>, stream: &Arc<TcpStream>) -> Option<Ticket> {
        let mut table = lock(&self.0);
        if table.open.len() >= MOST_CONNECTIONS {
            let stranger = table.open.iter().position(|(_, trusted)| !trusted)?;
            let _ = table.open.remove(stranger).0.shutdown(Shutdown::Both);
        }
        table.open.push((Arc::clone(stream), false));
        Some(Ticket {
            connections: Arc::clone(self),
            stream: Arc::clone(stream),
        })
    }

    pub fn expect_page(&self) {
        let mut table = lock(&self.0);
        table.expected.retain(|it| it.elapsed() < TIME_TO_RETURN);
        if table.expected.len() < MOST_CONNECTIONS {
            table.expected.push(Instant::now());
        }
    }

    pub fn page_came(&self) {
        let mut table = lock(&self.0);
        if !table.expected.is_empty() {
            table.expected.remove(0);
        }
    }

    /// Returns when no page is being answered or is about to ask, or else after a short time.
    pub fn wait_for_pages(&self) {
        let is_busy = || {
            let table = lock(&self.0);
            table.open.iter().any(|&(_, trusted)| trusted)
                || (table.expected.last()).is_some_and(|it| it.elapsed() < TIME_TO_RETURN)
        };
        let since = Instant::now();
        while is_busy() && since.elapsed() < LONGEST_FAREWELL {
            sleep(Duration::from_millis(10));
        }
    }

    pub fn close_all(&self) {
        for (stream, _) in lock(&self.0).open.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Ticket {
    pub fn trust(&self) {
        for (stream, trusted) in &mut lock(&self.connections.0).open {
            *trusted |= Arc::ptr_eq(stream, &self.stream);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut table = lock(&self.connections.0);
        table.open.retain(|it| !Arc::ptr_eq(&it.0, &self.stream));
    }
}
