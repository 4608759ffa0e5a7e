//! What a hit costs when the filter rejects it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::workload::{Timing, Workload};
use super::{Place, stats, table};

/// `subject == constant`, with one constant that no packet has and one that all have.
#[derive(PartialEq)]
struct Filter {
    subject: &'static str,
    rejecting: &'static str,
    matching: &'static str,
    is_record_field: bool,
}

const FILTERS: &[Filter] = &[
    Filter {
        subject: "skb->dev->ifindex",
        rejecting: "77",
        matching: "1",
        is_record_field: false,
    },
    Filter {
        subject: "skb->dev->name",
        rejecting: "\"eth9\"",
        matching: "\"lo\"",
        is_record_field: false,
    },
    Filter {
        subject: "len",
        rejecting: "77",
        // The payload, and the UDP, IP and Ethernet headers.
        matching: "74",
        is_record_field: true,
    },
];

#[derive(Clone, Copy)]
enum Tool {
    Kflame(&'static [&'static str]),
    /// The probe, and what turns kflame's subject into bpftrace's: a text and its replacement.
    Bpftrace(&'static str, &'static str, &'static str),
}

impl Tool {
    /// bpftrace comes first, and then kflame as it comes.
    fn all(place: Place, filter: &Filter) -> &'static [Self] {
        const TRACEPOINT: &str = "tracepoint:net:net_dev_queue";
        match place {
            _ if filter.is_record_field => &[
                Self::Bpftrace(TRACEPOINT, "len", "args->len"),
                Self::Kflame(&["tp:net_dev_queue"]),
            ],
            Place::Guest => &[
                Self::Bpftrace("kprobe:loopback_xmit", "skb", "((struct sk_buff *)arg0)"),
                Self::Bpftrace("kfunc:loopback_xmit", "skb", "args->skb"),
                Self::Kflame(&["loopback_xmit"]),
                Self::Kflame(&["loopback_xmit", "--backend", "fentry"]),
            ],
            Place::Native => &[
                Self::Bpftrace(TRACEPOINT, "skb", "((struct sk_buff *)args->skbaddr)"),
                Self::Kflame(&["tp:net_dev_queue"]),
            ],
        }
    }

    fn name(self) -> String {
        match self {
            Self::Kflame(args) => format!("kflame {}", args.join(" ")),
            Self::Bpftrace(probe, ..) => format!("bpftrace {probe}"),
        }
    }
}

struct Row {
    filter: &'static Filter,
    tool: Tool,
    timing: Timing,
    failure: Option<String>,
}

impl Row {
    /// Adds one run. The first also shows that the filter is live, since a dead one costs nothing.
    fn measure(&mut self, place: Place, programs: &Path, workload: &mut Workload) -> Result<()> {
        if self.timing.sent == 0 {
            eprintln!("measuring {} on {}", self.tool.name(), self.filter.subject);
            let (timing, counted) = self.trace(self.filter.matching, place, programs, workload)?;
            let sent = timing.sent;
            ensure!(
                counted == sent,
                "a matching filter counted {counted} hits of {sent}"
            );
        }
        let (timing, counted) = self.trace(self.filter.rejecting, place, programs, workload)?;
        ensure!(counted == 0, "a rejecting filter counted {counted} hits");
        self.timing.add(timing);
        Ok(())
    }

    fn trace(
        &self,
        constant: &str,
        place: Place,
        programs: &Path,
        workload: &mut Workload,
    ) -> Result<(Timing, u64)> {
        let condition = format!("{} == {constant}", self.filter.subject);
        let pid = workload.pid().to_string();
        let (timing, stats) = match self.tool {
            Tool::Kflame(target) => {
                let mut args = [target, &["-n", "8", "--where", &condition]].concat();
                if place == Place::Native {
                    args.extend(["--pid", &pid]);
                }
                stats::kflame(programs, &args, workload)?
            }
            Tool::Bpftrace(probe, ours, theirs) => {
                let mut condition = condition.replacen(ours, theirs, 1);
                if place == Place::Native {
                    condition = format!("pid == {pid} && {condition}");
                }
                let program = format!("{probe} /{condition}/ {{ @[kstack(8)] = count() }}");
                stats::bpftrace(&program, workload)?
            }
        };
        Ok((timing, stats.counted))
    }

    fn is_peer(&self) -> bool {
        matches!(self.tool, Tool::Bpftrace(..))
    }
}

pub fn measure(place: Place, programs: &Path, workload: &mut Workload) -> Result<()> {
    let mut rows = Vec::new();
    for filter in FILTERS {
        rows.extend(Tool::all(place, filter).iter().map(|&tool| Row {
            filter,
            tool,
            timing: Timing::default(),
            failure: None,
        }));
    }
    let mut baseline = Timing::default();
    for _ in 0..place.passes() {
        baseline.add(workload.run()?);
        for row in rows.iter_mut().filter(|row| row.failure.is_none()) {
            let result = row.measure(place, programs, workload);
            row.failure = result.err().map(|error| format!("{error:#}"));
        }
    }
    print(place, &baseline, &rows)?;
    for row in rows.iter().filter(|row| !row.is_peer()) {
        let (name, subject) = (row.tool.name(), row.filter.subject);
        ensure!(row.failure.is_none(), "`{name}` failed on {subject}");
        ensure!(
            cheapest_peer(&rows, row.filter).is_some(),
            "bpftrace failed on {subject} with every hook, so there is nothing to compare with"
        );
    }
    Ok(())
}

fn cheapest_peer(rows: &[Row], filter: &Filter) -> Option<f64> {
    rows.iter()
        .filter(|row| row.is_peer() && row.filter == filter && row.failure.is_none())
        .map(|row| row.timing.fastest())
        .reduce(f64::min)
}

fn print(place: Place, baseline: &Timing, rows: &[Row]) -> Result<()> {
    let title = match place {
        Place::Guest => "Guest instructions added to each hit that the filter rejects",
        Place::Native => "Nanoseconds added to each hit that the filter rejects",
    };
    table::print_heading(title, baseline)?;
    for group in rows.chunk_by(|a, b| a.filter == b.filter) {
        let filter = group[0].filter;
        println!("{} == {}", filter.subject, filter.rejecting);
        let peer = cheapest_peer(group, filter).map(|peer| peer - baseline.fastest());
        for row in group {
            let name = format!("  {}", row.tool.name());
            if let Some(failure) = &row.failure {
                table::print_failure(&name, failure);
                continue;
            }
            let added = row.timing.added_to(baseline);
            println!("{name:<42} {}", table::figures(added, added.0, peer));
        }
    }
    println!(
        "\nratio: `fastest` over that of bpftrace's cheapest hook\n\
         Each figure's filter counted every packet when given a matching constant.\n"
    );
    Ok(())
}
