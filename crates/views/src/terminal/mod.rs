//! The flame graph in a terminal.

mod controls;
mod draw;
mod event_loop;
mod feed;
mod graph;
mod input;
mod listing;
mod live_text;
mod merged;
mod painter;
mod rows;
mod screen;
mod search;
mod table;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use kflame_profile::Profile;

use self::event_loop::{Ending, EventLoop};
pub use self::live_text::LiveText;
pub use self::screen::restore;
use self::theme::Theme;
use self::view::View;
use crate::lock;
use crate::source::Sources;

/// Writes a profile, with its shown metric and orientation, in the format of the file's ending.
pub type Save = Box<dyn Fn(&Profile, &Path) -> Result<(), String> + Send>;

pub struct Options {
    /// Later states of the profile will be published.
    pub live: bool,
    pub save: Save,
    pub sources: Sources,
    /// Called when the view ends by itself: the user quit, the terminal is gone, or it panicked.
    pub on_close: Box<dyn FnOnce() + Send>,
}

/// A view on standard output, with a thread of its own. Dropping it restores the terminal.
pub struct Terminal {
    shared: Arc<Shared>,
    waker: UnixStream,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    news: Mutex<News>,
    was_quit: AtomicBool,
    is_dropped: AtomicBool,
}

/// What the view's thread has yet to take. A slow terminal skips profiles, and holds nobody up.
#[derive(Default)]
struct News {
    profile: Option<Arc<Profile>>,
    warnings: Vec<String>,
}

impl Terminal {
    pub fn open(first: Arc<Profile>, options: Options) -> io::Result<Self> {
        let (waker, woken) = UnixStream::pair()?;
        waker.set_nonblocking(true)?;
        let shared = Arc::<Shared>::default();
        let mut event_loop = EventLoop::new(shared.clone(), &waker, woken)?;
        let theme = Theme::from_environment(|name| std::env::var(name).ok());
        let outcome = shared.clone();
        let work = move || {
            let ending = panic::catch_unwind(AssertUnwindSafe(|| {
                let mut view = View::new(first, options.live, options.save, theme);
                view.sources = options.sources;
                event_loop.run(&mut view)
            }));
            drop(event_loop);
            let was_quit = matches!(ending, Ok(Ending::Quit));
            outcome.was_quit.store(was_quit, Ordering::SeqCst);
            if !outcome.is_dropped.load(Ordering::SeqCst) {
                (options.on_close)();
            }
        };
        let thread = Some(thread::Builder::new().name("terminal".into()).spawn(work)?);
        Ok(Self {
            shared,
            waker,
            thread,
        })
    }

    /// Shows a later state of the same profile.
    pub fn publish(&self, profile: Arc<Profile>) {
        self.send(|news| news.profile = Some(profile));
    }

    /// Shows a warning, which may have several lines.
    pub fn tell(&self, message: &str) {
        self.send(|news| news.warnings.push(message.into()));
    }

    /// Whether the user pressed q or Ctrl-C.
    pub fn was_quit(&self) -> bool {
        self.shared.was_quit.load(Ordering::SeqCst)
    }

    fn send(&self, add: impl FnOnce(&mut News)) {
        add(&mut lock(&self.shared.news));
        // A full socket will wake the thread as well.
        let _ = (&self.waker).write(&[0]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Ordering::SeqCst);
        restore();
        self.send(|_| {});
        // A terminal that takes no more output must not keep the run from writing its files.
        if screen::is_stuck() {
            return;
        }
        // `on_close` may drop the view, on the view's own thread.
        let is_other = |it: &JoinHandle<()>| it.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_other) {
            let _ = thread.join();
        }
    }
}
