//! A read-only HTTP server for one run. It lives in a process that is root, so it does very little:
//! one request to a connection, no bodies, and no files but excerpts of source code.

mod connections;
mod guard;
mod http;
mod scrape;

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use self::connections::{Connections, Ticket};
use self::guard::Guard;
pub use self::guard::Token;
use self::http::{Refusal, Request, Response};
use self::scrape::Scrapes;
use super::message::{self, Known};
use super::{Run, excerpt, page};

/// How long a page's question is held open for news.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Keeps a short `--interval` from making pages ask without rest.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);

/// Serves on threads of its own. Dropping it stops it, after open pages have had a short chance to
/// fetch the last state.
pub struct Server {
    address: SocketAddr,
    site: Arc<Site>,
    acceptor: Option<JoinHandle<()>>,
}

struct Site {
    listener: TcpListener,
    stopping: AtomicBool,
    connections: Arc<Connections>,
    guard: Guard,
    nonce: String,
    scrapes: Scrapes,
    run: Run,
}

impl Server {
    /// With a random token.
    pub fn bind(address: SocketAddr, run: Run) -> io::Result<Self> {
        Self::with_token(address, run, Token::random()?)
    }

    pub fn with_token(address: SocketAddr, run: Run, token: Token) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let site = Arc::new(Site {
            listener,
            stopping: AtomicBool::new(false),
            connections: Arc::default(),
            guard: Guard::new(address.ip(), token),
            scrapes: Scrapes::default(),
            nonce: guard::secret()?,
            run,
        });
        let shared = Arc::clone(&site);
        let acceptor = web_thread().spawn(move || shared.accept())?;
        Ok(Self {
            address,
            site,
            acceptor: Some(acceptor),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// With a random token: whoever has it can read the profile. A token from a file outlives the
    /// run and must stay out of logs, so the word `TOKEN` stands for it.
    pub fn url(&self) -> String {
        self.site.guard.url(self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.site.run.wait(0, Duration::ZERO).progress.ended {
            self.site.connections.wait_for_pages();
        }
        self.site.stopping.store(true, Ordering::SeqCst);
        // On Linux this makes `accept` return.
        let woken = rustix::net::shutdown(&self.site.listener, rustix::net::Shutdown::Both);
        if let (Ok(()), Some(acceptor)) = (woken, self.acceptor.take()) {
            let _ = acceptor.join();
        }
        self.site.connections.close_all();
    }
}

impl Site {
    fn accept(self: Arc<Self>) {
        while !self.stopping.load(Ordering::SeqCst) {
            match self.listener.accept() {
                Ok((stream, _)) => {
                    let (site, stream) = (Arc::clone(&self), Arc::new(stream));
                    if let Some(ticket) = self.connections.enter(&stream) {
                        let _ = web_thread().spawn(move || site.serve(&stream, &ticket));
                    }
                }
                // Such as having no descriptor left, which may pass.
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    fn serve(&self, stream: &TcpStream, ticket: &Ticket) {
        let request = Request::read(stream);
        let with_body = !request.as_ref().is_ok_and(|it| it.is_head);
        let response = request.and_then(|request| self.answer(&request, stream, ticket));
        let response = response.unwrap_or_else(Response::from);
        // A client that has gone away is no trouble of the run's.
        let _ = response.write(stream, &self.nonce, with_body);
    }

    fn answer(
        &self,
        request: &Request,
        stream: &TcpStream,
        ticket: &Ticket,
    ) -> Result<Response, Refusal> {
        let path = self.guard.admit(request)?;
        ticket.trust();
        if path.is_empty() {
            self.connections.expect_page();
            return Ok(Response::page(page::live(&self.nonce)));
        }
        if let Some(query) = scrape::query_of(path) {
            return self.scrapes.answer(&self.run, query, stream);
        }
        if let Some(frame) = path.strip_prefix("source/") {
            let text = excerpt::answer(&self.run, frame);
            return text.map(Response::data).ok_or(Refusal::NotFound);
        }
        let known = parse_known(path).ok_or(Refusal::NotFound)?;
        self.connections.page_came();
        if known.update > 0 {
            thread::sleep(SHORTEST_WAIT);
        }
        let state = self.run.wait(known.update, LONGEST_WAIT);
        if !state.progress.ended {
            self.connections.expect_page();
        }
        let encode = |profile: Arc<_>| message::encode(&profile, &state.progress, known);
        Ok(Response::data(
            state.profile.map(encode).unwrap_or_default(),
        ))
    }
}

/// Reads `since/UPDATE/NODES/FRAMES`.
fn parse_known(path: &str) -> Option<Known> {
    let mut parts = path.strip_prefix("since/")?.splitn(3, '/');
    Some(Known {
        update: parts.next()?.parse().ok()?,
        nodes: parts.next()?.parse().ok()?,
        frames: parts.next()?.parse().ok()?,
    })
}

fn web_thread() -> thread::Builder {
    thread::Builder::new().name("kflame-web".into())
}
