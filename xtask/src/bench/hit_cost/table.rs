//! The results: printing them, and checking that they can be believed.

use anyhow::{Result, ensure};

use super::Place;
use super::case::Case;
use super::stats::Stats;
use super::tracer::{Kind, Tracer};
use super::workload::Timing;
use crate::bench::peer;
use crate::process::Run;

pub struct Row {
    pub tracer: Tracer,
    pub failure: Option<String>,
    rounds: u64,
    /// To a round in each pass: in the fastest batch, and in all.
    added: Vec<[f64; 2]>,
    stats: Stats,
}

impl Row {
    pub fn new(tracer: Tracer) -> Self {
        Self {
            tracer,
            failure: None,
            rounds: 0,
            added: Vec::new(),
            stats: Stats::default(),
        }
    }

    pub fn add(&mut self, timing: &Timing, untraced: &Timing, stats: Stats) {
        self.rounds += timing.sent;
        self.added.push(timing.added_to(untraced).into());
        self.stats.counted += stats.counted;
        self.stats.lost += stats.lost;
        self.stats.remembered += stats.remembered;
        self.stats.backend = stats.backend;
    }
}

pub struct Table {
    pub case: Case,
    pub place: Place,
    pub baseline: Timing,
    pub rows: Vec<Row>,
}

impl Table {
    fn hits(&self, row: &Row) -> u64 {
        match self.case.round_is_one_hit() {
            true => row.rounds,
            false => row.stats.counted + row.stats.lost,
        }
    }

    /// A tracer that drops hits looks cheaper than it is.
    fn counted_enough(&self, row: &Row) -> bool {
        let (counted, hits) = (row.stats.counted, self.hits(row));
        let is_enough = match row.tracer.kind() {
            Kind::Floor => counted == 0,
            Kind::Bpftrace if self.case.round_is_one_hit() => {
                let least = hits as f64 * self.case.share_a_peer_must_count();
                counted <= hits && counted as f64 >= least
            }
            Kind::Bpftrace => counted > 0,
            _ => counted == hits,
        };
        row.failure.is_none() && hits > 0 && is_enough
    }

    /// For each hit, in the fastest batch and in all. Each is the median of the passes.
    fn added(&self, row: &Row) -> (f64, f64) {
        let hits_per_round = self.hits(row) as f64 / row.rounds as f64;
        let median = |column: usize| {
            let mut passes = Vec::from_iter(row.added.iter().map(|it| it[column]));
            passes.sort_by(f64::total_cmp);
            passes.get(passes.len() / 2).unwrap_or(&f64::NAN) / hits_per_round
        };
        (median(0), median(1))
    }

    /// A guest's fastest batch is merely the one with no audit; this machine's has the least noise.
    fn cost(&self, row: &Row) -> f64 {
        match (self.place, self.added(row)) {
            (Place::Guest, (_, mean)) => mean,
            (Place::Native, (fastest, _)) => fastest,
        }
    }

    fn peers(&self, depth: u8) -> impl Iterator<Item = &Row> {
        let rows = self.rows.iter();
        rows.filter(move |row| row.tracer.is_exact_peer() && row.tracer.depth == depth)
    }

    fn cheapest_peer(&self, depth: u8) -> Option<f64> {
        let peers = self.peers(depth).filter(|row| self.counted_enough(row));
        peers.map(|row| self.cost(row)).reduce(f64::min)
    }

    pub fn print(&self) -> Result<()> {
        print_heading(&self.case.title(self.place), &self.baseline)?;
        for row in &self.rows {
            if let Some(failure) = &row.failure {
                print_failure(&row.tracer.to_string(), failure);
                continue;
            }
            let peer = self
                .cheapest_peer(row.tracer.depth)
                .filter(|_| self.counted_enough(row));
            let figures = figures(self.added(row), self.cost(row), peer);
            println!("{:<42} {figures}  {}", row.tracer, self.describe_hits(row));
        }
        let column = match self.place {
            Place::Guest => "mean",
            Place::Native => "fastest",
        };
        println!(
            "\nratio: `{column}` over that of bpftrace's cheapest exact hook at the same depth\n"
        );
        Ok(())
    }

    fn describe_hits(&self, row: &Row) -> String {
        let (stats, hits) = (&row.stats, self.hits(row));
        let counted = match stats.counted == hits {
            true => format!("all {hits}"),
            false => format!("{} OF {hits}, {} lost", stats.counted, stats.lost),
        };
        let share = 100.0 * stats.remembered as f64 / hits as f64;
        match row.tracer.kind() {
            Kind::Floor => stats.backend.clone(),
            Kind::Bpftrace | Kind::Perf => counted,
            Kind::Kflame | Kind::Options => {
                format!("{counted}, {share:.1}% remembered, {}", stats.backend)
            }
        }
    }

    /// Fails unless each ratio of kflame as it comes stands on full counts, and no hit went unaccounted for.
    pub fn check(&self) -> Result<()> {
        for row in &self.rows {
            let (tracer, stats, hits) = (&row.tracer, &row.stats, self.hits(row));
            let is_accounted = match tracer.kind() {
                Kind::Bpftrace | Kind::Perf => continue,
                Kind::Floor | Kind::Kflame => self.counted_enough(row),
                Kind::Options => stats.counted + stats.lost == hits,
            };
            ensure!(row.failure.is_none(), "`{tracer}` did not run");
            ensure!(
                is_accounted,
                "`{tracer}` counted {} hits of {hits}",
                stats.counted
            );
            ensure!(
                self.peers(tracer.depth).count() == 0 || self.cheapest_peer(tracer.depth).is_some(),
                "bpftrace counted enough hits with none of its hooks, so there is nothing to compare with"
            );
        }
        Ok(())
    }
}

/// Says what was measured and where, and names the columns.
pub fn print_heading(title: &str, baseline: &Timing) -> Result<()> {
    let release = peer::running_release();
    let peer = peer::bpftrace().arg("--version").read()?;
    println!("\n{title}\nLinux {release}, {}", peer.trim());
    let (fastest, mean) = (baseline.fastest(), baseline.mean());
    println!("An untraced round of the workload takes {fastest:.0} (mean {mean:.0}).\n");
    println!("{:<42} {:>8} {:>8} {:>6}", "", "fastest", "mean", "ratio");
    Ok(())
}

/// A row's columns: what is added in the fastest batch and in all, and `cost` over the peer's.
pub fn figures((fastest, mean): (f64, f64), cost: f64, peer: Option<f64>) -> String {
    let ratio = match peer {
        Some(peer) if cost > 0.0 && peer > 0.0 => format!("{:.3}", cost / peer),
        Some(_) => "NOISE".into(),
        None => "-".into(),
    };
    format!("{fastest:>8.0} {mean:>8.0} {ratio:>6}")
}

pub fn print_failure(name: &str, failure: &str) {
    println!(
        "{name:<42} failed:\n    {}",
        failure.replace('\n', "\n    ")
    );
}
