//! What a run says about its numbers, while it goes and when it ends.

use std::time::Duration;

use kflame_profile::text::{counted, elapsed, grouped};
use kflame_profile::{Accounting, Profile};

use crate::console;

/// The status line, which remembers its last figures to give the current rate.
#[derive(Default)]
pub struct Status {
    hits: u64,
    at: Duration,
}

impl Status {
    /// The most important parts come first, since a narrow terminal drops the last.
    pub fn next(&mut self, profile: &Profile) -> Vec<String> {
        let accounting = &profile.accounting;
        let seconds = profile.duration.saturating_sub(self.at).as_secs_f64();
        let rate = accounting.hits.saturating_sub(self.hits) as f64 / seconds;
        (self.hits, self.at) = (accounting.hits, profile.duration);

        let mut parts = vec![elapsed(profile.duration), counted(accounting.hits, "hit")];
        parts.extend(shortfalls(accounting));
        parts.push(format!("{}/s", grouped(rate.round() as u64)));
        parts.push(counted(profile.stack_count() as u64, "stack"));
        parts.extend(remembered_share(accounting));
        parts
    }
}

/// Prints the totals, and a warning for each way in which they fall short.
pub fn closing(
    accounting: &Accounting,
    duration: Duration,
    stacks: Option<usize>,
    similar: impl FnOnce() -> Vec<String>,
    losses: &[String],
) {
    let time = elapsed(duration);
    if accounting.hits == 0 {
        console::say(&format!(
            "no hits in {time}: nothing that was counted reached the target"
        ));
        console::suggest(&similar());
    } else {
        let mut parts = vec![format!("{} in {time}", counted(accounting.hits, "hit"))];
        if accounting.every > 1 {
            let (measured, every) = (grouped(accounting.counted), grouped(accounting.every));
            parts.push(match stacks {
                Some(_) => format!("{measured} measured and scaled by {every}"),
                None => format!("{measured} shown, at random one in {every}"),
            });
        }
        parts.extend(stacks.map(|count| counted(count as u64, "stack")));
        parts.extend(remembered_share(accounting));
        parts.extend(shortfalls(accounting));
        console::say(&parts.join(", "));
    }
    for warning in losses.iter().chain(&warnings(accounting)) {
        console::warn(warning);
    }
}

/// Drops what is attached, and says why that keeps the user waiting.
pub fn detach<T>(attached: T) {
    console::status(&[
        "detaching".into(),
        "which can take a while with many hooks".into(),
    ]);
    drop(attached);
    console::clear_status();
}

fn shortfalls(accounting: &Accounting) -> impl Iterator<Item = String> {
    accounting
        .shortfalls()
        .map(|(name, count)| format!("{} {name}", grouped(count)))
}

fn remembered_share(accounting: &Accounting) -> Option<String> {
    let percent = accounting
        .remembered
        .saturating_mul(100)
        .checked_div(accounting.counted)?;
    (accounting.remembered > 0).then(|| format!("{}% remembered", percent.min(100)))
}

fn warnings(accounting: &Accounting) -> Vec<String> {
    let mut warnings = Vec::new();
    if accounting.unaccounted > 0 {
        warnings.push(format!(
            "the result lacks {} for no known cause\n  this is a bug in kflame: please report it",
            counted(accounting.unaccounted, "hit")
        ));
    }
    if accounting.failed_reads > 0 {
        warnings.push(format!(
            "an expression met {}: such a comparison is false, and such a value unreadable\n  \
             test a pointer before following it, as in `p && p->field == 1`",
            counted(accounting.failed_reads, "failed read")
        ));
    }
    if accounting.audit_mismatches > 0 || accounting.suspect > 0 {
        warnings.push(format!(
            "the kernel's unwinder disagreed with kflame's in {} and took over, which leaves {} suspect\n  \
             this is a bug in kflame: please report it, and meanwhile use `--unwind kernel`",
            counted(accounting.audit_mismatches, "audit"),
            counted(accounting.suspect, "hit")
        ));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use kflame_profile::Metric;

    use super::*;

    #[test]
    fn the_status_gives_the_rate_since_the_last_one() {
        let mut profile = Profile::new(vec![Metric::count("hits")]);
        let mut status = Status {
            hits: 1000,
            at: Duration::from_secs(1),
        };
        profile.duration = Duration::from_secs(3);
        profile.accounting = Accounting {
            hits: 5000,
            counted: 4990,
            lost: 10,
            remembered: 4900,
            ..Accounting::default()
        };
        assert_eq!(
            status.next(&profile).join(", "),
            "3.0 s, 5,000 hits, 10 lost, 2,000/s, 0 stacks, 98% remembered"
        );
    }

    #[test]
    fn each_shortfall_has_a_warning() {
        let exact = Accounting {
            missed: Some(0),
            ..Accounting::default()
        };
        assert!(warnings(&exact).is_empty());
        let short = Accounting {
            unaccounted: 1,
            audit_mismatches: 3,
            suspect: 4,
            ..exact
        };
        let text = warnings(&short).join("\n");
        for expected in ["lacks 1 hit", "3 audits", "4 hits suspect"] {
            assert!(text.contains(expected), "{text}");
        }
    }
}
