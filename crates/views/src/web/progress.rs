//! How far a run has come.

use kflame_profile::Profile;

use super::history::History;
use super::slice::Slice;

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub history: History,
    /// How many profiles have been published.
    pub update: u64,
    /// The update that began this history. What a page knows from before is of no use.
    pub began: u64,
    /// The last update that changed whose code the frames are.
    pub recoloured: u64,
    pub ended: bool,
    /// A file has no state but its last.
    pub was_live: bool,
}

impl Progress {
    pub fn advance(&mut self, earlier: Option<&Profile>, later: &Profile, ended: bool) {
        self.update += 1;
        self.ended = ended;
        self.was_live |= !ended;
        match earlier {
            None => (self.history, self.began) = (History::default(), self.update),
            Some(earlier) if earlier.driver != later.driver => self.recoloured = self.update,
            Some(_) => {}
        }
        let slice = Slice::between(earlier, later, self.update);
        self.history.push(slice);
    }
}
