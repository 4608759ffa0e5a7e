use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::BufRead;
use std::time::Duration;

use kflame_profile::text::counted;
use kflame_profile::{FrameId, Metric, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::messages::Sample;
use super::tables::{Tables, missing};
use super::{CUT_LABEL, damaged, frames, notes, units};
use crate::limits::{self, Bounded};
use crate::{Opened, ReadError};

pub fn read(input: &mut dyn BufRead, is_cut: &Cell<bool>) -> Result<Opened, ReadError> {
    let tables = Tables::read(input)?;
    is_cut.set(is_cut.get() || tables.is_cut);
    // kflame writes its samples last. Most other programs end with their names, which a cut takes.
    match join(&tables) {
        Err(ReadError::DamagedPprof(_)) if is_cut.get() => Err(ReadError::CutOff),
        Ok(opened) if is_cut.get() && opened.profile.stack_count() == 0 => Err(ReadError::CutOff),
        result => result,
    }
}

fn join(tables: &Tables) -> Result<Opened, ReadError> {
    if !tables.string(0)?.is_empty() {
        return Err(damaged("its first string is not the empty one"));
    }
    let mut notes = Vec::new();
    let comments: BTreeSet<u64> = tables.comments.iter().copied().collect();
    for index in comments {
        notes.extend(tables.string(index)?.strip_prefix(notes::PREFIX));
    }
    limits::PPROF_NOTES.check(notes.len())?;
    let mut reader = Reader {
        tables,
        tree: Bounded::new(),
        is_ours: !notes.is_empty(),
        factors: Vec::new(),
        locations: FxHashMap::default(),
        steps: 0,
        negative_values: 0,
        has_overflowed: false,
    };
    let mut warnings = Vec::new();
    reader.read_metrics()?;
    notes::apply(&notes, &mut reader.tree.profile, &mut warnings)?;
    for sample in tables.samples() {
        reader.add(&sample?)?;
    }

    if reader.negative_values > 0 {
        warnings.push(format!(
            "left out {}; to compare two profiles, give both to `kflame diff`",
            counted(reader.negative_values, "negative value")
        ));
    }
    if reader.has_overflowed {
        warnings.push(crate::OVERFLOW_WARNING.into());
    }
    let mut profile = reader.tree.profile;
    profile.set_sites_aside();
    profile.duration = Duration::from_nanos(tables.duration_nanos.try_into().unwrap_or(0));
    Ok(Opened {
        profile,
        warnings,
        names_its_metrics: !tables.sample_types.is_empty(),
    })
}

struct Reader<'a> {
    tables: &'a Tables,
    tree: Bounded,
    is_ours: bool,
    /// What the values of each metric are multiplied by.
    factors: Vec<u64>,
    /// The frames of each location that was met, outermost first.
    locations: FxHashMap<u64, Box<[FrameId]>>,
    steps: usize,
    negative_values: u64,
    has_overflowed: bool,
}

impl Reader<'_> {
    fn read_metrics(&mut self) -> Result<(), ReadError> {
        let mut metrics = Vec::new();
        for sample_type in &self.tables.sample_types {
            let name = self.tables.string(sample_type.name)?;
            let unit = self.tables.string(sample_type.unit)?;
            self.tree.reserve_text(name.len() + unit.len())?;
            let (unit, factor) = units::parse(unit);
            metrics.push(Metric::new(name, unit));
            self.factors.push(factor);
        }
        if metrics.is_empty() {
            metrics.push(Metric::count("count"));
        }
        let default = self.tables.string(self.tables.default_sample_type)?;
        let shown = metrics.iter().position(|it| it.name == default);
        let shown = shown
            .filter(|_| !default.is_empty())
            .unwrap_or(metrics.len() - 1);
        self.tree.profile = Profile::new(metrics);
        self.tree.profile.shown_metric = shown;
        Ok(())
    }

    fn add(&mut self, sample: &Sample) -> Result<(), ReadError> {
        if sample.values.len() != self.factors.len() || sample.values.is_empty() {
            return Err(damaged(format!(
                "a sample has {} for {}",
                counted(sample.values.len() as u64, "value"),
                counted(self.factors.len() as u64, "sample type")
            )));
        }
        let node = self.node(sample)?;
        for (metric, (&value, &factor)) in sample.values.iter().zip(&self.factors).enumerate() {
            let Ok(value) = u64::try_from(value) else {
                self.negative_values += 1;
                continue;
            };
            let total = self.tree.profile.total(metric);
            let sum = value
                .checked_mul(factor)
                .and_then(|it| it.checked_add(total));
            self.has_overflowed |= sum.is_none();
            self.tree
                .profile
                .add(node, metric, value.saturating_mul(factor));
        }
        Ok(())
    }

    fn node(&mut self, sample: &Sample) -> Result<NodeId, ReadError> {
        let mut node = NodeId::ROOT;
        for label in &sample.labels {
            let label = (
                self.tables.string(label.key)?,
                self.tables.string(label.text)?,
            );
            if self.is_ours && label == CUT_LABEL {
                node = NodeId::CUT_ROOT;
            }
        }
        let mut depth = 0;
        for &id in sample.location_ids.iter().rev() {
            let frames = match self.locations.get(&id) {
                Some(frames) => frames,
                None => {
                    let frames = self.frames_of(id)?;
                    &*self.locations.entry(id).or_insert(frames)
                }
            };
            depth += frames.len();
            limits::DEPTH.check(depth)?;
            for &frame in frames {
                node = self.tree.child(node, frame)?;
            }
        }
        self.steps += depth;
        limits::PPROF_STEPS.check(self.steps)?;
        Ok(node)
    }

    fn frames_of(&mut self, id: u64) -> Result<Box<[FrameId]>, ReadError> {
        let location = self.tables.locations.get(&id);
        let location = location.ok_or_else(|| missing("location", id))?;
        let mut ids = Vec::new();
        for line in (0..location.lines.len().max(1)).rev() {
            let frame = frames::read(self.tables, location, line, self.is_ours, &mut self.tree)?;
            ids.extend(frame.map(|it| self.tree.intern(it)).transpose()?);
        }
        Ok(ids.into())
    }
}
