//! Says what a result lacks, by its true cause, with advice that fits the run.

use kflame_profile::text::counted;

use crate::bpf::types::{loss, stats, timing_limit};

/// Which flags the command has that would help.
#[derive(Clone, Copy)]
pub(crate) struct Remedies {
    pub ring_size: bool,
    /// It takes stacks.
    pub depth: bool,
}

pub(crate) fn lacks(count: u64, noun: &str, cause: &str, advice: &str) -> Option<String> {
    (count > 0).then(|| {
        format!(
            "the result lacks {} {cause}\n  {advice}",
            counted(count, noun)
        )
    })
}

/// `a`, `a, or b`, `a, b, or c`, of the steps whose conditions hold.
pub(crate) fn any_of(steps: &[(&str, bool)]) -> String {
    let steps: Vec<_> = steps.iter().filter(|it| it.1).map(|it| it.0).collect();
    match steps.split_last() {
        Some((last, rest @ [_, ..])) => format!("{}, or {last}", rest.join(", ")),
        _ => steps.concat(),
    }
}

/// `fewer` says how to have fewer hits.
pub(crate) fn of_hits(stats: &stats, remedies: Remedies, fewer: &str) -> Vec<String> {
    let lower_depth = ("lower --depth", remedies.depth);
    let too_deep = format!(
        "beneath {} other hooked calls",
        timing_limit::MAX_OPEN_CALLS.0
    );
    let fewer_functions = ("hook fewer functions", true);
    let causes = [
        (
            loss::LOSS_RING,
            "that found the ring full",
            any_of(&[
                ("raise --ring-size", remedies.ring_size),
                lower_depth,
                (fewer, true),
            ]),
        ),
        (
            loss::LOSS_UNWINDER,
            "for which the kernel's unwinder was in use, or failed",
            "stop other tools that take stacks".into(),
        ),
        (
            loss::LOSS_SPANS,
            "that found the table of what is open full",
            "raise --max-open, or narrow the run with --pid, --cgroup or --where".into(),
        ),
        (
            loss::LOSS_STACKS,
            "whose stacks came after all the counters were taken",
            "lower --depth, split by fewer values, or narrow the run".into(),
        ),
        (
            loss::LOSS_KEY,
            "whose keys could not be read",
            "leave them out with --where".into(),
        ),
        (
            loss::LOSS_TREE,
            "that found the call tree full",
            any_of(&[lower_depth, fewer_functions]),
        ),
        (loss::LOSS_DEPTH, &too_deep, any_of(&[fewer_functions])),
        (
            loss::LOSS_TASKS,
            "made while too many other tasks were inside hooked functions",
            "narrow the run with --pid, --cgroup or --where".into(),
        ),
    ];
    let warning = |(cause, words, advice): (loss, &str, String)| {
        lacks(stats.lost[cause.0 as usize], "hit", words, &advice)
    };
    causes.into_iter().filter_map(warning).collect()
}

pub(crate) fn of_weights(stats: &stats) -> Option<String> {
    (stats.negative_weights > 0).then(|| {
        format!(
            "the weight of {} was negative, and counts as 0\n  leave those out with --where",
            counted(stats.negative_weights, "hit")
        )
    })
}

/// `inexactness` is that of the hooks, if they have any.
pub(crate) fn of_misses(missed: u64, inexactness: Option<String>) -> Option<String> {
    let cause = inexactness.unwrap_or_else(|| {
        "they came from an interrupt that broke into a running probe, from a probe itself, \
         or while a task on that CPU was reading or writing a BPF map\n  \
         leave out functions that interrupts or probes call, and stop other BPF tools"
            .into()
    });
    (missed > 0).then(|| format!("the hooks missed {}: {cause}", counted(missed, "call")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_count_and_only_advice_that_applies() {
        let mut stats = stats::default();
        let remedies = Remedies {
            ring_size: false,
            depth: true,
        };
        assert!(of_hits(&stats, remedies, "raise --every").is_empty());
        stats.lost[loss::LOSS_RING.0 as usize] = 1;
        stats.lost[loss::LOSS_DEPTH.0 as usize] = 2;
        assert_eq!(
            of_hits(&stats, remedies, "raise --every"),
            [
                "the result lacks 1 hit that found the ring full\n  lower --depth, or raise --every",
                "the result lacks 2 hits beneath 48 other hooked calls\n  hook fewer functions"
            ]
        );
    }
}
