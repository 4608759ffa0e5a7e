//! Reads what the programs have summed for each stack, and the spans that are open.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use kflame_profile::{Frame, Histogram};
use rustc_hash::FxHashMap;

use super::setup::slot_bytes;
use super::{SpanOptions, SpanPart};
use crate::bpf::Mapping;
use crate::bpf::types::{column, span, span_settings};
use crate::error::Error;
use crate::stacks::{CpuAreas, Histograms, LoadedStacks, News};

/// The tags below it are those of a slot that is free, or that a program is at work on.
const FIRST_TAG: u64 = 2;

#[derive(Default)]
pub struct SpanReport {
    /// By hook
    pub names: Vec<String>,
    /// Both only grow.
    pub frames: Vec<Frame>,
    pub stacks: Vec<SpanStack>,
    /// Of all spans that have ended, unless there is a `by` and so each stack has its own.
    pub histogram: Histogram,
    pub unmatched: u64,
    pub begun_twice: u64,
}

pub struct SpanStack {
    pub hook: usize,
    pub part: SpanPart,
    /// The hooked function, unless the hook is a tracepoint
    pub hooked: Option<Frame>,
    /// Indexes into the report's frames, innermost first
    pub callers: Vec<u32>,
    pub cut: bool,
    /// The same for the values of `by`, outermost first
    pub labels: Vec<u32>,
    pub numbers: Vec<u64>,
    pub figures: SpanFigures,
}

#[derive(Clone, Default)]
pub struct SpanFigures {
    pub hits: u64,
    /// The next four are over these.
    pub ended: u64,
    pub wall_ns: u64,
    pub longest_ns: u64,
    pub weight: u64,
    pub histogram: Histogram,
    /// The next two are over these.
    pub open: u64,
    pub open_ns: u64,
    pub open_weight: u64,
    /// For a holder's stack, the waiting that it has caused. For a waiter's, its waiting for which
    /// no holder was seen.
    pub blame_ns: u64,
}

pub(super) struct Reporter {
    pub report: SpanReport,
    pub histograms: Histograms,
    table: Mapping,
    settings: span_settings,
    least_age_ns: u64,
    /// By hook
    hooks: Vec<(Option<Frame>, SpanPart)>,
    stack_by_counter: FxHashMap<u32, usize>,
}

impl Reporter {
    pub fn new(
        loaded: &LoadedStacks,
        settings: span_settings,
        options: &SpanOptions,
        hooked: Vec<Option<Frame>>,
        parts: Vec<SpanPart>,
    ) -> Result<Self, Error> {
        Ok(Self {
            report: SpanReport::default(),
            histograms: Histograms::new(&loaded.probes.object)?,
            table: loaded.probes.object.mapping("open_spans")?,
            settings,
            least_age_ns: options.older_than.unwrap_or_default().as_nanos() as u64,
            hooks: hooked.into_iter().zip(parts).collect(),
            stack_by_counter: FxHashMap::default(),
        })
    }

    /// Gives each hook's hits.
    pub fn update(&mut self, news: News, areas: &CpuAreas, now_ns: u64) -> Vec<u64> {
        self.report.frames.extend(news.frames);
        self.stack_by_counter.extend(news.counters);
        for stack in news.buckets {
            let (hooked, part) = self.hooks[stack.hook as usize].clone();
            self.report.stacks.push(SpanStack {
                hook: stack.hook as usize,
                part,
                hooked,
                callers: stack.frames,
                cut: stack.cut,
                labels: stack.labels,
                numbers: stack.numbers,
                figures: SpanFigures::default(),
            });
        }
        for stack in &mut self.report.stacks {
            stack.figures = SpanFigures::default();
        }
        self.read_columns(areas);
        self.read_histograms();
        self.read_table(now_ns);
        let (stats, mut hits) = (areas.stats(), vec![0; self.hooks.len()]);
        (self.report.unmatched, self.report.begun_twice) =
            (stats.unmatched_ends, stats.begun_twice);
        for stack in &self.report.stacks {
            hits[stack.hook] += stack.figures.hits;
        }
        hits
    }

    fn read_columns(&mut self, areas: &CpuAreas) {
        for (&counter, &stack) in &self.stack_by_counter {
            let (figures, total) = (&mut self.report.stacks[stack].figures, |it| {
                areas.total(counter, it)
            });
            figures.hits += total(column::COLUMN_HITS);
            if self.settings.sums != 0 {
                figures.ended += total(column::COLUMN_ENDED);
                figures.wall_ns += total(column::COLUMN_WALL);
                figures.weight = figures.weight.saturating_add(total(column::COLUMN_WEIGHT));
                let longest = areas.column(counter, column::COLUMN_LONGEST);
                figures.longest_ns = longest.fold(figures.longest_ns, u64::max);
            }
            if self.settings.blames != 0 {
                figures.blame_ns += total(column::COLUMN_BLAME);
            }
        }
    }

    fn read_histograms(&mut self) {
        self.report.histogram = Histogram::default();
        for (key, count) in self.histograms.counts() {
            let histogram = match self.stack_by_counter.get(&key.owner) {
                _ if self.settings.histograms_by_counter == 0 => &mut self.report.histogram,
                Some(&stack) => &mut self.report.stacks[stack].figures.histogram,
                None => continue,
            };
            histogram.add_to_bucket(key.bucket, count);
        }
    }

    fn read_table(&mut self, now_ns: u64) {
        let bytes = slot_bytes(&self.settings);
        for start in (0..bytes << self.settings.slot_bits).step_by(bytes) {
            let word = |field| self.table.u64(start + field).load(Acquire);
            let tag = word(offset_of!(span, tag));
            if tag < FIRST_TAG {
                continue;
            }
            let counter = self
                .table
                .u32(start + offset_of!(span, counter))
                .load(Relaxed);
            let age_ns = now_ns.saturating_sub(word(offset_of!(span, start_ns)));
            let weight = word(offset_of!(span, weight));
            if word(offset_of!(span, tag)) == tag
                && age_ns >= self.least_age_ns
                && let Some(&stack) = self.stack_by_counter.get(&counter)
            {
                let figures = &mut self.report.stacks[stack].figures;
                figures.open += 1;
                figures.open_ns = figures.open_ns.saturating_add(age_ns);
                figures.open_weight = figures.open_weight.saturating_add(weight);
            }
        }
    }
}
