//! Derives the profile to show from one whose frames have offsets.

use std::sync::Arc;

use kflame_profile::{Frame, Owner, Profile};
use rustc_hash::FxHashMap;

use super::debug_files::{DebugFiles, Position};
use super::derived::Derived;

/// What the offset of a stack's innermost frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Innermost {
    /// The instruction that a sample interrupted.
    Sampled,
    /// A return address, like those further out.
    Calling,
}

/// Follows one raw profile as it grows, and keeps one shown profile up with it. Or it expands
/// single stacks.
pub struct Expander {
    frames: Expansions,
    innermost: Position,
    shown: Derived,
    keeps_sites: bool,
    by_site: Option<(Derived, Arc<Profile>)>,
    driver: DriverNames,
}

struct Expansions {
    files: DebugFiles,
    keep_offsets: bool,
    known: FxHashMap<(Frame, Position), Vec<Frame>>,
}

impl Expander {
    pub fn new(files: DebugFiles, innermost: Innermost, keep_offsets: bool) -> Self {
        Self {
            frames: Expansions {
                files,
                keep_offsets,
                known: FxHashMap::default(),
            },
            innermost: match innermost {
                Innermost::Sampled => Position::Interrupted,
                Innermost::Calling => Position::Calling,
            },
            shown: Derived::default(),
            keeps_sites: false,
            by_site: None,
            driver: DriverNames::default(),
        }
    }

    /// Also gives the shown profile its [`Profile::by_site`], for a file that can gain lines later.
    pub fn keep_sites(&mut self) {
        self.keeps_sites = true;
    }

    /// Adds what is new in `raw` to `shown`, which has the same metrics and began empty.
    pub fn update(&mut self, raw: &Profile, shown: &mut Profile) {
        if self.follow_modules() {
            let by_site = self.by_site.iter_mut().map(|it| &mut it.0);
            for derived in by_site.chain([&mut self.shown]) {
                derived.start_anew(raw.metrics().len());
            }
        }
        shown.drop_by_site();
        let mut expand = |frame: &Frame, at| {
            let frames = self.frames.of(frame, at);
            self.driver.note(raw, frames);
            frames.iter().map(Frame::without_site).collect()
        };
        self.shown.update(raw, shown, self.innermost, &mut expand);
        if self.keeps_sites {
            let empty = || Arc::new(Profile::new(raw.metrics().to_vec()));
            let (derived, stacks) =
                (self.by_site).get_or_insert_with(|| (Derived::default(), empty()));
            let mut expand = |frame: &Frame, at| self.frames.of(frame, at).to_vec();
            derived.update(raw, Arc::make_mut(stacks), self.innermost, &mut expand);
            shown.set_by_site(Arc::clone(stacks));
            shown.kernels.extend(self.frames.files.kernel());
        }
        self.describe(raw, shown);
    }

    /// For each frame of a stack, innermost first: the frame with its line, and then the functions
    /// inlined there, outermost first.
    pub fn stack(&mut self, frames: &[Frame]) -> Vec<Vec<Frame>> {
        let callers = frames.iter().map(Position::beneath);
        let positions = std::iter::once(self.innermost).chain(callers);
        let expand = |(frame, at)| self.frames.of(frame, at).to_vec();
        frames.iter().zip(positions).map(expand).collect()
    }

    /// Stops using the files of modules that have been replaced, and tells whether there were any.
    pub fn follow_modules(&mut self) -> bool {
        let any = self.frames.files.drop_replaced();
        if any {
            self.frames.known.clear();
        }
        any
    }

    /// What has gone wrong with debug files since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.frames.files.take_warnings()
    }

    fn describe(&self, raw: &Profile, shown: &mut Profile) {
        shown.title.clone_from(&raw.title);
        shown.duration = raw.duration;
        shown.accounting.clone_from(&raw.accounting);
        shown.call_costs.clone_from(&raw.call_costs);
        shown.comparison.clone_from(&raw.comparison);
        shown.shown_metric = raw.shown_metric;
        shown.orientation = raw.orientation;
        shown.driver.clone_from(&raw.driver);
        shown.driver.extend(self.driver.own());
    }
}

impl Expansions {
    /// The frame itself comes first.
    fn of(&mut self, frame: &Frame, position: Position) -> &[Frame] {
        let entry = self.known.entry((frame.clone(), position));
        entry.or_insert_with(|| {
            // Only a place that is hooked comes with a site, and its offset is part of its name.
            let shows_offset = self.keep_offsets || frame.site.is_some();
            let site = self.files.site_of(frame, position);
            self.files.expand(Frame {
                offset: frame.offset.filter(|_| shows_offset),
                site,
                ..frame.clone()
            })
        })
    }
}

/// For the name of each shown function, whether it has been seen in the driver alone.
#[derive(Default)]
pub(super) struct DriverNames(FxHashMap<String, bool>);

impl DriverNames {
    /// `frames` are a function and those inlined in it.
    pub fn note(&mut self, profile: &Profile, frames: &[Frame]) {
        if profile.driver.is_empty() {
            return;
        }
        let in_driver = profile.owner(&frames[0]) == Owner::Driver;
        for frame in frames {
            if profile.owner(frame) != Owner::Driver {
                *self.0.entry(frame.name.clone()).or_insert(true) &= in_driver;
            }
        }
    }

    /// A built-in driver is known by names alone, so a helper that other code inlines too cannot be
    /// counted as its own.
    pub fn own(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|it| *it.1).map(|it| it.0.clone())
    }
}
