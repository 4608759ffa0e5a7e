//! The view's thread: it sleeps until a key, a signal or a new profile arrives, and then draws.

use std::io::{self, Read};
use std::mem;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::SigId;
use signal_hook::consts::{SIGCONT, SIGWINCH};
use signal_hook::low_level::{pipe, unregister};

use super::Shared;
use super::input::{Decoder, Input};
use super::painter::Painter;
use super::screen::Screen;
use super::view::View;
use crate::lock;

/// How long the rest of an escape sequence may take, before it counts as the Esc key.
const SEQUENCE_TIME: Duration = Duration::from_millis(50);
/// No signal tells a running job that `fg` has given it the terminal.
const FOREGROUND_CHECK: Duration = Duration::from_millis(250);

pub enum Ending {
    Quit,
    /// The terminal is gone, or has been restored by another thread.
    NoScreen,
}

pub struct EventLoop {
    shared: Arc<Shared>,
    woken: UnixStream,
    screen: Screen,
    decoder: Decoder,
    last_read: Instant,
    /// The terminal's modes and contents are not known, as at the start and after a stop.
    must_enter: Arc<AtomicBool>,
    signals: [SigId; 3],
}

impl EventLoop {
    pub fn new(shared: Arc<Shared>, waker: &UnixStream, woken: UnixStream) -> io::Result<Self> {
        let must_enter = Arc::new(AtomicBool::new(true));
        Ok(Self {
            shared,
            woken,
            screen: Screen::open(waker.try_clone()?)?,
            decoder: Decoder::default(),
            last_read: Instant::now(),
            signals: [
                signal_hook::flag::register(SIGCONT, must_enter.clone())?,
                pipe::register(SIGCONT, waker.try_clone()?)?,
                pipe::register(SIGWINCH, waker.try_clone()?)?,
            ],
            must_enter,
        })
    }

    pub fn run(&mut self, view: &mut View) -> Ending {
        self.try_run(view).unwrap_or(Ending::NoScreen)
    }

    fn try_run(&mut self, view: &mut View) -> io::Result<Ending> {
        let mut painter = Painter::new(view.theme.palette);
        while self.screen.is_open() {
            let news = mem::take(&mut *lock(&self.shared.news));
            news.warnings.iter().for_each(|it| view.warn(it));
            if let Some(profile) = news.profile {
                view.feed.publish(profile);
            }
            if !self.screen.is_in_foreground() {
                self.must_enter.store(true, Ordering::SeqCst);
                self.wait(false)?;
                continue;
            }
            if self.must_enter.swap(false, Ordering::SeqCst) {
                self.screen.enter()?;
                painter.forget();
            }
            let mut picture = Buffer::empty(self.screen.area());
            view.draw(&mut picture);
            self.screen.write(&painter.paint(picture)?)?;
            for input in self.wait(true)? {
                match input {
                    Input::Control('c') => return Ok(Ending::Quit),
                    Input::Control('l') => painter.forget(),
                    Input::Control('z') => {
                        self.screen.suspend();
                        self.must_enter.store(true, Ordering::SeqCst);
                    }
                    _ if view.handle(input, Instant::now()).is_break() => return Ok(Ending::Quit),
                    _ => {}
                }
            }
        }
        Ok(Ending::NoScreen)
    }

    fn wait(&mut self, for_keys: bool) -> io::Result<Vec<Input>> {
        let limit = match for_keys {
            true => self.decoder.is_midway().then_some(SEQUENCE_TIME),
            false => Some(FOREGROUND_CHECK),
        };
        let limit = limit.and_then(|it| Timespec::try_from(it).ok());
        let mut sources = [
            PollFd::new(&self.woken, PollFlags::IN),
            PollFd::new(&self.screen.keyboard, PollFlags::IN),
        ];
        match poll(&mut sources[..1 + usize::from(for_keys)], limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let [is_woken, has_keys] = sources.map(|it| !it.revents().is_empty());
        let mut bytes = [0; 1024];
        if is_woken {
            let _ = self.woken.read(&mut bytes)?;
        }
        if has_keys && self.screen.is_open() && self.screen.is_in_foreground() {
            self.last_read = Instant::now();
            return match rustix::io::read(&self.screen.keyboard, &mut bytes) {
                Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => Ok(self.decoder.feed(&bytes[..count])),
                Err(Errno::INTR | Errno::AGAIN) => Ok(Vec::new()),
                Err(error) => Err(error.into()),
            };
        }
        if self.last_read.elapsed() < SEQUENCE_TIME {
            return Ok(Vec::new());
        }
        Ok(self.decoder.give_up().into_iter().collect())
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        for signal in self.signals {
            unregister(signal);
        }
    }
}
