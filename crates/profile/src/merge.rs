//! Adding one profile to another, and taking an earlier state of a profile away.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{FrameId, NodeId, Profile, Unit};

impl Profile {
    /// Adds all of `other`. Like metrics are summed, and the rest become new ones. Durations add
    /// up too, so a rate stays one for each machine. Earlier ids may no longer hold.
    pub fn merge(&mut self, other: &Self) {
        let by_site = self.by_site.take().map(Arc::unwrap_or_clone);
        let by_site = by_site.or_else(|| other.by_site.is_some().then(|| self.clone()));
        self.make_portable();
        let mut columns = Vec::new();
        for (from, metric) in other.metrics().iter().enumerate() {
            let is_free = |index: &usize| columns.iter().all(|&(_, taken)| taken != *index);
            let mut like =
                (0..self.metrics().len()).filter(|&it| self.metrics()[it].is_like(metric));
            let to = like.find(is_free);
            columns.push((from, to.unwrap_or_else(|| self.add_metric(metric.clone()))));
        }
        self.graft(other, &columns);
        if let Some(mut by_site) = by_site {
            by_site.make_portable();
            for metric in &self.metrics()[by_site.metrics().len()..] {
                by_site.add_metric(metric.clone());
            }
            by_site.graft(other.by_site(), &columns);
            self.set_by_site(Arc::new(by_site));
        }
        self.kernels.extend(other.kernels.iter().cloned());
        self.duration = self.duration.saturating_add(other.duration);
        self.accounting.merge(&other.accounting);
        self.driver.extend(other.driver.iter().cloned());
        let ours = self.call_costs.iter().enumerate();
        let indexes: FxHashMap<_, _> = ours.map(|(index, it)| (it.key(), index)).collect();
        for added in &other.call_costs {
            match indexes.get(&added.key()) {
                Some(&index) => self.call_costs[index].merge(added),
                None => self.call_costs.push(added.clone()),
            }
        }
    }

    /// Frames of different profiles meet by name, and never by address.
    fn make_portable(&mut self) {
        if self.frames().iter().any(|frame| frame.namesake != 0) {
            let columns: Vec<_> = (0..self.metrics().len()).map(|it| (it, it)).collect();
            let stacks = self.take_stacks();
            self.graft(&stacks, &columns);
        }
    }

    /// After a merge or comparison: the names that one side has bare and another numbered, since
    /// it met several functions of that name. Nothing tells which of them the bare one is.
    pub fn unmatched_namesakes(&self) -> BTreeSet<&str> {
        let used = self.frames().iter().zip(self.frames_in_use());
        let names: FxHashSet<_> = used
            .filter_map(|(frame, is_used)| is_used.then_some((&*frame.name, &frame.module)))
            .collect();
        let firsts = names.iter().filter_map(|&(name, module)| {
            let bare = name.strip_suffix("#1")?;
            names.contains(&(bare, module)).then_some(bare)
        });
        firsts.collect()
    }

    /// What has been added since `earlier`, a copy of this same profile. Ids stay as they are.
    /// The costs of calls are left out, since a maximum cannot be taken away.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(earlier);
        rest.by_site = match (&self.by_site, &earlier.by_site) {
            (Some(now), Some(then)) => Some(Arc::new(now.since(then))),
            (now, _) => now.clone().filter(|_| earlier.stack_count() == 0),
        };
        rest.duration = self.duration.saturating_sub(earlier.duration);
        rest.accounting = self.accounting.since(&earlier.accounting);
        rest.call_costs.clear();
        rest
    }

    /// Adds the stacks of `other`, for each pair of its metric's index and ours.
    pub(crate) fn graft(&mut self, other: &Self, columns: &[(usize, usize)]) {
        let mut factors = Vec::new();
        for &(from, to) in columns {
            factors.push(
                match (other.metrics()[from].unit, self.metrics()[to].unit) {
                    (Unit::Count, Unit::Millionths) => Unit::MILLION,
                    (Unit::Millionths, Unit::Count) => {
                        self.allow_fractions(to);
                        1
                    }
                    _ => 1,
                },
            );
        }
        let frames = other.portable_frames().into_iter();
        let frames: Vec<FrameId> = frames.map(|frame| self.intern(frame)).collect();
        let mut places: Vec<NodeId> = Vec::with_capacity(other.nodes().len());
        for node in other.nodes() {
            let place = match other.parent_and_frame(node) {
                Some((parent, frame)) => self.child(places[parent.index()], frames[frame.index()]),
                None => node,
            };
            places.push(place);
            for (&(from, to), &factor) in columns.iter().zip(&factors) {
                self.add(place, to, other.values(node)[from].saturating_mul(factor));
            }
        }
    }
}
