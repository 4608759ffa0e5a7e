//! A trace as a profile and a timeline, with its samples joined to it.

use std::fs::File;
use std::io::BufWriter;

use crate::decode::{TraceKind, kind_of};
use crate::follow::{Graph, Joined, Now, Samples, Timeline, follow};
use crate::recording::Error;
use anyhow::{Context, bail};
use kflame_profile::Profile;

use super::{Report, Source};

pub struct Traced {
    pub profile: Profile,
    pub report: Report,
}

pub fn is_trace_metric(name: &str) -> bool {
    Graph::METRICS.contains(&name)
}

/// `None` if only the recording's samples can be shown, or are wanted.
pub fn read_profile(
    source: &Source,
    metric: Option<&str>,
    timeline: Option<&File>,
    progress: &mut dyn FnMut(f64),
) -> anyhow::Result<Option<Traced>> {
    let opened = source.recording();
    let opened = opened.and_then(|(it, names)| Ok((kind_of(&it)?, it, names)));
    let (kind, recording, names) = match opened {
        Err(Error::NoTrace | Error::Unsupported(_)) if timeline.is_none() => return Ok(None),
        opened => opened?,
    };
    let is_asked_for = metric.is_some_and(is_trace_metric) || timeline.is_some();
    if kind == TraceKind::BranchStacks && !is_asked_for {
        return Ok(None);
    }
    if kind != TraceKind::Pt && metric == Some("time") {
        bail!(
            "only Intel PT tells the time between branches\n  use --metric instructions or calls"
        );
    }

    let no_room = || {
        format!(
            "cannot keep the timeline in {}",
            std::env::temp_dir().display()
        )
    };
    let spans = timeline.map(|it| Timeline::new(&recording, BufWriter::new(it)));
    let spans = spans.transpose().with_context(no_room)?;
    let mut followers = ((Graph::new(&recording), Samples::new(&recording)), spans);
    let mut now = Now::new(&recording, names);
    let stats = match follow(&mut now, true, &mut followers, progress) {
        Err(error) if !is_asked_for && !recording.index.samples.is_empty() => {
            log::warn!("cannot follow the trace: {error}");
            return Ok(None);
        }
        stats => stats?,
    };
    let ((graph, samples), spans) = followers;
    if spans.as_ref().is_some_and(|it| !it.has_times()) {
        log::info!("note: the trace has no times, so the timeline shows each instruction as 1 ns");
    }
    (spans.map(|it| it.finish(&now)).transpose()).with_context(no_room)?;

    let mut profile = graph.finish(&now);
    let recorded = source.samples()?.profile;
    let joined = samples.map(|it| add_samples(it, &mut now, &recorded, &mut profile));
    let report = Report::new(now, &stats, joined)?;
    report.add_losses(&mut profile.accounting);
    profile.duration = report.duration;
    profile.title = recorded.title;
    Ok(Some(Traced { profile, report }))
}

/// They have the metrics and the accounting that they would have without the trace.
fn add_samples(
    samples: Samples,
    now: &mut Now,
    recorded: &Profile,
    profile: &mut Profile,
) -> Joined {
    let first = profile.metrics().len();
    for metric in recorded.metrics() {
        profile.add_metric(metric.clone());
    }
    profile.shown_metric = first + recorded.shown_metric;
    profile.accounting = recorded.accounting.clone();
    // Every event but a dummy has `samples`, and then `period`.
    let mut pairs = (first..profile.metrics().len()).step_by(2);
    let events = now.functions.recording.header.events.attributes().iter();
    let metrics = Vec::from_iter(events.map(|it| (!it.is_dummy()).then(|| pairs.next())?));
    samples.finish(now, profile, |profile, node, sample| {
        if let Some(metric) = metrics[sample.event] {
            profile.add(node, metric, 1);
            profile.add(node, metric + 1, sample.period);
        }
    })
}
