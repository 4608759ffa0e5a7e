//! What is said of a recording as a whole: its title, its accounting and the warnings.

use std::time::Duration;

use kflame_profile::Metric;
use kflame_profile::text::counted;
use rustc_hash::FxHashMap;

use super::Converter;
use crate::records::{Damage, Events, Features, Header, feature, field};
use crate::sideband::Machine;
use crate::{Error, Opened, RecordedKernel};

const LONGEST_TITLE: usize = 120;

impl Converter {
    pub(super) fn finish(
        mut self,
        header: &Header,
        damage: Option<Damage>,
    ) -> Result<Opened, Error> {
        if header.events.attributes().is_empty() {
            return Err(Error::CutHeader);
        }
        self.add_metrics(&header.events);
        self.name_metrics(&header.events);
        let mut warnings = self.warnings(&header.events, damage);
        self.profile.accounting.objects_without_symbols =
            self.stacks.namer.objects_without_symbols();
        warnings.extend(self.stacks.namer.finish(&self.machine)?);

        let mut profile = self.profile;
        if profile.metrics().is_empty() {
            profile.add_metric(Metric::count("samples"));
        }
        let mut samples = self.metrics.into_iter().flatten();
        profile.shown_metric = samples.find(|&it| profile.total(it) > 0).unwrap_or(0);
        profile.title = title(&header.features);
        profile.duration = Duration::from_nanos(self.times.map_or(0, |(first, last)| last - first));
        let accounting = &mut profile.accounting;
        accounting.backend = "perf".into();
        accounting.damaged_files = (damage.is_some() || self.unreadable_others > 0).into();
        accounting.left_out = self.losses.filtered;
        accounting.lost = self.losses.lost().saturating_add(self.unreadable_samples);
        accounting.hits = accounting.counted.saturating_add(accounting.lost);
        Ok(Opened {
            profile,
            warnings,
            kernel: recorded_kernel(&self.machine, &header.features),
        })
    }

    /// Two events of one name stay apart, as `cycles` and `cycles#2`.
    fn name_metrics(&mut self, events: &Events) {
        let mut uses: FxHashMap<String, usize> = FxHashMap::default();
        for (event, &samples) in events.attributes().iter().zip(&self.metrics) {
            let Some(samples) = samples else { continue };
            let name = match uses
                .entry(event.name())
                .and_modify(|it| *it += 1)
                .or_insert(1)
            {
                1 => event.name(),
                number => format!("{}#{number}", event.name()),
            };
            self.profile.metric_mut(samples).event = Some(name.clone());
            self.profile.metric_mut(samples + 1).event = Some(name);
        }
    }

    fn warnings(&self, events: &Events, damage: Option<Damage>) -> Vec<String> {
        let mut warnings = Vec::new();
        let count = self.profile.accounting.counted;
        if let Some(damage) = damage {
            warnings.push(format!(
                "{damage}\n  {} could be read",
                counted(count, "sample")
            ));
        } else if count == 0 {
            warnings.push("the recording holds no samples".into());
        }
        if self.unreadable_samples > 0 {
            let samples = counted(self.unreadable_samples, "damaged sample");
            warnings.push(format!("{samples} counted as lost"));
        }
        if self.unreadable_others > 0 {
            let records = counted(self.unreadable_others, "damaged record");
            warnings.push(format!("{records} skipped, so some names may be wrong"));
        }
        if self.unmatched > 0 {
            warnings.push(format!(
                "the recording lacks the deferred user stack of {}, counted without user callers",
                counted(self.unmatched, "sample")
            ));
        }

        let has_samples =
            |metric: &Option<usize>| metric.is_some_and(|it| self.profile.total(it) > 0);
        let sampled = events.attributes().iter().zip(&self.metrics);
        let sampled = Vec::from_iter(sampled.filter(|it| has_samples(it.1)).map(|it| it.0));
        let any = |field| sampled.iter().any(|event| event.has(field));
        let notes = [
            (
                count > 0 && !any(field::CALLCHAIN),
                "the recording has no call chains, so each stack is one function\n  \
                 record with `perf record -g`",
            ),
            (
                any(field::STACK_USER),
                "the recording has copies of user stacks (--call-graph dwarf), which are not \
                 unwound, so user callers are missing\n  \
                 record with `perf record -g`, or fold the output of `perf script`",
            ),
            (
                self.has_trace,
                "the recording holds a hardware trace too; only its samples are shown",
            ),
        ];
        warnings.extend(notes.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        warnings
    }
}

fn recorded_kernel(machine: &Machine, features: &Features) -> RecordedKernel {
    let mut kernel = RecordedKernel {
        release: features.text(feature::OS_RELEASE).unwrap_or_default(),
        build_id: machine.kernel_build_id().map(|it| it.as_bytes().into()),
        ..RecordedKernel::default()
    };
    for (name, id) in machine.module_build_ids() {
        let id = id.map(|it| it.as_bytes().to_vec());
        let known = kernel.module_build_ids.entry(name).or_insert(id.clone());
        known.take_if(|known| Some(&*known) != id.as_ref());
    }
    kernel
}

/// The command that made the recording.
fn title(features: &Features) -> String {
    let is_ours = features
        .command_line()
        .nth(1)
        .is_some_and(|it| it == "branches");
    let mut title = String::from(if is_ours { "kflame" } else { "perf" });
    for word in features.command_line().skip(1).take(LONGEST_TITLE) {
        title = format!("{title} {word}");
        if title.len() > LONGEST_TITLE {
            title.truncate(title.floor_char_boundary(LONGEST_TITLE));
            return title + "...";
        }
    }
    if title == "perf" {
        title += " record";
    }
    title
}
