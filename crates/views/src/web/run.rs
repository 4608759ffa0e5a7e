//! The state that a run shares with its pages.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use kflame_profile::Profile;

use super::message::{self, Known};
use super::page;
use super::progress::Progress;
use crate::lock;
use crate::source::Sources;

/// How long a capture that is busy is given to publish on request.
const TIME_TO_REFRESH: Duration = Duration::from_secs(5);

/// A shared handle to the latest profile and its history over time.
#[derive(Clone, Default)]
pub struct Run(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Readers hold this only to make a copy, so none of them can hold up the capture.
    state: Mutex<State>,
    changed: Condvar,
    refresher: OnceLock<Box<dyn Fn() + Send + Sync>>,
    sources: OnceLock<Sources>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub profile: Option<Arc<Profile>>,
    pub progress: Progress,
    pub published: Option<SystemTime>,
}

impl Run {
    /// Takes a later state of the same profile. Its `duration` is the time.
    pub fn publish(&self, profile: Arc<Profile>) {
        self.advance(profile, false);
    }

    /// Takes the last state. If it is the only one, pages have no time strip.
    pub fn end(&self, last: Arc<Profile>) {
        self.advance(last, true);
    }

    /// `ask` makes the run publish soon, so that a scraped window need not wait for an interval.
    pub fn refresh_by(&self, ask: impl Fn() + Send + Sync + 'static) {
        let _ = self.0.refresher.set(Box::new(ask));
    }

    /// It has no effect once [`Self::sources`] has been called.
    pub fn set_sources(&self, sources: Sources) {
        let _ = self.0.sources.set(sources);
    }

    pub fn sources(&self) -> &Sources {
        self.0.sources.get_or_init(Sources::default)
    }

    /// The state as of now, if the run can be asked for that, and otherwise the latest.
    pub(super) fn fresh(&self) -> State {
        let update = lock(&self.0.state).progress.update;
        let asked = self.0.refresher.get().map(|ask| ask());
        self.wait(update, asked.map_or(Duration::ZERO, |()| TIME_TO_REFRESH))
    }

    /// Whether the run has ended by the time that patience runs out.
    pub(super) fn ends_within(&self, patience: Duration) -> bool {
        let goes_on = |it: &mut State| !it.progress.ended;
        let waited = (self.0.changed).wait_timeout_while(lock(&self.0.state), patience, goes_on);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Writes the run so far as one file that needs no other, and no network.
    pub fn write_page(&self, out: impl Write) -> io::Result<()> {
        let State {
            profile, progress, ..
        } = lock(&self.0.state).clone();
        let profile = profile.unwrap_or_else(|| Arc::new(Profile::new(Vec::new())));
        page::write_saved(&message::encode(&profile, &progress, Known::default()), out)
    }

    /// The state, as soon as it is later than `update`, or as it is when patience runs out.
    pub(super) fn wait(&self, update: u64, patience: Duration) -> State {
        let is_old = |it: &mut State| it.progress.update <= update && !it.progress.ended;
        let waited = (self.0.changed).wait_timeout_while(lock(&self.0.state), patience, is_old);
        waited.unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    fn advance(&self, profile: Arc<Profile>, ended: bool) {
        let mut guard = lock(&self.0.state);
        let state = &mut *guard;
        let earlier = (state.profile.as_deref()).filter(|earlier| grew_into(earlier, &profile));
        state.progress.advance(earlier, &profile, ended);
        (state.profile, state.published) = (Some(profile), Some(SystemTime::now()));
        self.0.changed.notify_all();
    }
}

/// Writes a profile as one file that needs no other, and no network.
pub fn write_page(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut progress = Progress::default();
    progress.advance(None, profile, true);
    page::write_saved(&message::encode(profile, &progress, Known::default()), out)
}

fn grew_into(earlier: &Profile, later: &Profile) -> bool {
    has_same_ids(earlier, later)
        && earlier.nodes().all(|node| {
            let mut values = earlier.values(node).iter().zip(later.values(node));
            values.all(|(before, after)| before <= after)
        })
}

/// A profile that was made anew, as when frames gain inlined functions, has other ids.
pub(super) fn has_same_ids(earlier: &Profile, later: &Profile) -> bool {
    earlier.metrics().len() == later.metrics().len()
        && earlier.nodes().len() <= later.nodes().len()
        && later.frames().starts_with(earlier.frames())
        && (earlier.nodes()).all(|it| earlier.parent_and_frame(it) == later.parent_and_frame(it))
}
