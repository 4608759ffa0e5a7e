//! What pprof has no field for, as JSON in a comment. pprof hides comments that start with `#`.

use kflame_profile::{Accounting, Comparison, Orientation, Profile};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{ReadError, limits};

pub const PREFIX: &str = "#kflame ";

/// Goes up only when an older reader would misread a file. New keys need no new version.
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct MetricName {
    name: String,
    event: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Orientation", rename_all = "lowercase")]
enum OrientationName {
    Callers,
    Callees,
}

#[derive(Serialize, Deserialize)]
struct SavedOrientation(#[serde(with = "OrientationName")] Orientation);

/// Each part is read alone, so that one which has changed its shape does not take the rest along.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    version: u64,
    title: Option<Box<RawValue>>,
    orientation: Option<Box<RawValue>>,
    metrics: Option<Box<RawValue>>,
    accounting: Option<Box<RawValue>>,
    call_costs: Option<Box<RawValue>>,
    driver: Option<Box<RawValue>>,
    kernels: Option<Box<RawValue>>,
    comparison: Option<Box<RawValue>>,
}

pub fn comment(profile: &Profile) -> String {
    let metrics = profile.metrics().iter().map(|metric| MetricName {
        name: metric.name.clone(),
        event: metric.event.clone(),
    });
    let notes: Value = json!({
        "version": VERSION,
        "title": profile.title,
        "orientation": SavedOrientation(profile.orientation),
        "metrics": metrics.collect::<Vec<_>>(),
        "accounting": profile.accounting,
        "call_costs": profile.call_costs,
        "driver": profile.driver,
        "kernels": profile.kernels,
        "comparison": profile.comparison,
    });
    format!("{PREFIX}{notes}")
}

/// Fills in a profile that has its metrics and no stacks yet. A file that Google's pprof merged
/// has the notes of each run.
pub fn apply(
    notes: &[&str],
    profile: &mut Profile,
    warnings: &mut Vec<String>,
) -> Result<(), ReadError> {
    let objects = |json: &&str| memchr::memchr_iter(b'{', json.as_bytes()).count();
    limits::PPROF_ENTRIES.check(notes.iter().map(objects).sum())?;
    let Some((first, others)) = notes.split_first() else {
        return Ok(());
    };
    apply_one(first, profile, warnings);
    for json in others {
        let mut other = Profile::new(Vec::new());
        apply_one(json, &mut other, warnings);
        profile.merge(&other);
    }
    if !others.is_empty() && profile.comparison.take().is_some() {
        warnings.push("comparisons were merged in it, so its sides are shown as metrics".into());
    }
    Ok(())
}

fn apply_one(json: &str, profile: &mut Profile, warnings: &mut Vec<String>) {
    let mut warn = |warning: String| {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    };
    let Ok(parts) = serde_json::from_str::<Parts>(json) else {
        profile.accounting.damaged_files = 1;
        return warn(
            "kflame's notes in it cannot be read, so any loss in the run is unknown".into(),
        );
    };
    if parts.version > VERSION {
        warn(format!(
            "a newer kflame saved it (format {}, and this one knows {VERSION}), so parts of it may \
             be missing; update kflame",
            parts.version
        ));
    }
    macro_rules! part {
        ($name:ident) => {
            parts.$name.and_then(|raw| {
                let name = stringify!($name);
                let complain =
                    |_: &_| warn(format!("its `{name}` cannot be read, and is left out"));
                serde_json::from_str(raw.get()).inspect_err(complain).ok()
            })
        };
    }
    profile.title = part!(title).unwrap_or_default();
    let has_accounting = parts.accounting.is_some();
    profile.accounting = part!(accounting).unwrap_or_else(|| Accounting {
        damaged_files: has_accounting.into(),
        ..Accounting::default()
    });
    profile.call_costs = part!(call_costs).unwrap_or_default();
    profile.driver = part!(driver).unwrap_or_default();
    profile.kernels = part!(kernels).unwrap_or_default();
    if let Some(SavedOrientation(orientation)) = part!(orientation) {
        profile.orientation = orientation;
    }
    let names: Vec<MetricName> = part!(metrics).unwrap_or_default();
    let count = profile.metrics().len();
    if names.len() == count {
        for (index, MetricName { name, event }) in names.into_iter().enumerate() {
            let metric = profile.metric_mut(index);
            (metric.name, metric.event) = (name, event);
        }
    }
    let comparison: Option<Comparison> = part!(comparison);
    profile.comparison = comparison
        .filter(|it| 2 * it.scales.len() == count && it.scales.iter().all(|&scale| scale >= 0.0));
}
