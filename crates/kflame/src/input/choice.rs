//! Which metric of each file is shown, so that the files can be added up or compared.

use kflame_branch::convert::is_trace_metric;
use kflame_formats::BCC;
use kflame_profile::{Metric, Profile, Unit, are_event_modifiers};

use super::Input;
use crate::{console, exit};

/// `--metric` and `--event`, and the metric that they have stood for so far.
pub struct Choice<'a> {
    metric: Option<&'a str>,
    event: Option<&'a str>,
    /// With the name of the first file that had it.
    settled: Option<(Metric, String)>,
    /// A file that has it is BCC's.
    has_bcc: bool,
}

impl<'a> Choice<'a> {
    pub fn new(metric: Option<&'a str>, event: Option<&'a str>) -> Self {
        Self {
            metric,
            event,
            settled: None,
            has_bcc: false,
        }
    }

    /// Sets the file's shown metric, and makes it like that of the files before it.
    pub fn apply(&mut self, input: &mut Input) -> anyhow::Result<()> {
        let Input { name, profile, .. } = input;
        if !input.names_its_metrics {
            return self.name_counts(profile);
        }
        self.has_bcc |= profile.accounting.backend == BCC;
        let index = self.find(profile, name)?;
        profile.shown_metric = index;
        let found = profile.metrics()[index].clone();
        let (settled, first) = self
            .settled
            .get_or_insert_with(|| (found.clone(), name.clone()));
        if found.is_like(settled) {
            return Ok(());
        }
        let (from, to) = (found.event.as_deref(), settled.event.as_deref());
        let shared = shared_metrics(from, to, self.event.is_some());
        let relabelled = Metric {
            event: settled.event.clone(),
            ..found.clone()
        };
        if shared.contains(&&*found.name) && relabelled.is_like(settled) {
            console::note(&format!(
                "{name} has {found}, which kflame takes as the {settled} of {first}"
            ));
            for index in 0..profile.metrics().len() {
                let metric = profile.metric_mut(index);
                if metric.event == found.event && shared.contains(&&*metric.name) {
                    metric.event.clone_from(&settled.event);
                }
            }
            return Ok(());
        }
        Err(exit::Kind::Failure.error(format!(
            "{first} shows {settled} and {name} {found}, which do not add up\n  \
             choose what both have with --metric or --event"
        )))
    }

    /// The counts of folded text are taken for what the other files show.
    pub fn name_counts(&self, profile: &mut Profile) -> anyhow::Result<()> {
        let Some((settled, first)) = self
            .settled
            .as_ref()
            .filter(|_| profile.comparison.is_none())
        else {
            return Ok(());
        };
        let metric = profile.metric_mut(0);
        let unit = match (metric.unit, settled.unit) {
            (Unit::Millionths, Unit::Nanoseconds | Unit::Bytes) => {
                return Err(exit::Kind::Failure.error(format!(
                    "the folded text has counts with fractions, but {first} shows {settled} in \
                     whole nanoseconds or bytes\n  \
                     scale the counts to that unit, or choose another --metric"
                )));
            }
            (Unit::Millionths, _) | (_, Unit::Millionths) => metric.unit,
            (_, unit) => unit,
        };
        *metric = Metric {
            unit,
            ..settled.clone()
        };
        if unit == Unit::Nanoseconds {
            let is_bcc = self.has_bcc || profile.accounting.backend == BCC;
            let (factor, name) = if is_bcc {
                (1000, "microseconds, as BCC prints them")
            } else {
                (1, "nanoseconds")
            };
            console::note(&format!(
                "counts without a unit are taken as the {settled} of {first}, in {name}"
            ));
            for (node, value) in Vec::from_iter(profile.stacks(0)) {
                profile.set(node, 0, value.saturating_mul(factor));
            }
        }
        Ok(())
    }

    fn find(&self, profile: &Profile, name: &str) -> anyhow::Result<usize> {
        let metrics = profile.metrics();
        let usual = &metrics[profile.shown_metric];
        let settled = self.settled.as_ref().map(|(metric, _)| metric);
        if let Some(index) = metrics
            .iter()
            .position(|it| settled.is_some_and(|settled| it.is_like(settled)))
        {
            return Ok(index);
        }
        let events = distinct(metrics.iter().filter_map(|it| it.event.as_deref()));
        let event = match self.event {
            None => usual.event.as_deref(),
            Some(wanted) => Some(find_event(&events, wanted, name)?),
        };
        let of_samples = event.filter(|_| !self.metric.is_some_and(is_trace_metric));
        if let (Some(event), None, 2..) = (of_samples, self.event, events.len()) {
            console::note(&format!(
                "{name} has the events {}; this is {event}, and --event picks another",
                events.join(", ")
            ));
        }
        let wanted = self.metric.unwrap_or(&usual.name);
        // The metrics of a branch trace belong to none of the events beside it.
        let fits = |it: &Metric| it.event.is_none() || it.event.as_deref() == event;
        let found = metrics.iter().position(|it| it.name == wanted && fits(it));
        found.ok_or_else(|| {
            let names = distinct(metrics.iter().map(|it| &*it.name)).join(", ");
            exit::Kind::Usage.error(format!(
                "{name} has no metric `{wanted}`\n  it has: {names}"
            ))
        })
    }
}

/// The metrics that add up between two events of different names.
fn shared_metrics(a: Option<&str>, b: Option<&str>, is_chosen: bool) -> &'static [&'static str] {
    let events = [a, b].map(|it| it.map(without_modifiers));
    let is_clock = |event: &Option<&str>| matches!(event, Some("cpu-clock" | "task-clock"));
    // Machines sample by whichever of these they have.
    let follows_time = |event| is_clock(event) || matches!(event, None | Some("cycles"));
    let both_follow_time = events.iter().all(follows_time);
    let is_one_event = events[0] == events[1] && (is_chosen || both_follow_time);
    if is_one_event || events.iter().all(is_clock) {
        &["samples", "period"]
    } else if both_follow_time {
        &["samples"]
    } else {
        &[]
    }
}

/// `cycles` for `cycles:pp` and `cpu/cycles/u`. A tracepoint keeps both parts of its name.
fn without_modifiers(event: &str) -> &str {
    let name = match event.rsplit_once(':') {
        Some((name, modifiers)) if are_event_modifiers(modifiers) => name,
        _ => event,
    };
    match name.split('/').nth(1).unwrap_or(name) {
        "cpu-cycles" => "cycles",
        name => name,
    }
}

/// `cycles` also finds `cycles:ppp` and `cpu/cycles/u`, if there is only one such.
fn find_event<'a>(events: &[&'a str], wanted: &str, name: &str) -> anyhow::Result<&'a str> {
    let is_near = |event: &&&str| event.split([':', '/']).any(|part| part == wanted);
    let near: Vec<_> = events.iter().filter(is_near).collect();
    let exact = events.iter().find(|&&event| event == wanted);
    let found = exact.or(near.first().copied().filter(|_| near.len() == 1));
    found.copied().ok_or_else(|| {
        exit::Kind::Usage.error(match events {
            [] => format!("{name} holds no perf events\n  --metric picks what to show"),
            _ => format!(
                "{name} has no one event `{wanted}`\n  it has: {}",
                events.join(", ")
            ),
        })
    })
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|&name| seen.insert(name)).collect()
}
