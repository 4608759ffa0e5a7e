//! The consumer's work: puts equal stacks in one bucket, whichever transport they came by.

use kflame_profile::Frame;
use rustc_hash::FxHashMap;

use super::FrameNamer;
use crate::bpf::Plain;
use crate::bpf::types::{limit, name_record, record_kind, row, stack_header};

const SINGLE_USE_SLOTS: u32 = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    pub hook: u32,
    pub cut: bool,
    /// Frame numbers, innermost first, without the hooked function.
    pub frames: Vec<u32>,
}

/// What has arrived since it was last taken. Frames and buckets are numbered as they appear.
#[derive(Default)]
pub(crate) struct News {
    pub frames: Vec<Frame>,
    pub buckets: Vec<Stack>,
    /// Kernel counters, with the bucket that each counts for.
    pub counters: Vec<(u32, usize)>,
    /// Hits that came as records, by bucket.
    pub hits: FxHashMap<usize, u64>,
}

pub(crate) struct Buckets {
    namer: FrameNamer,
    frame_numbers: FxHashMap<Frame, u32>,
    by_row: FxHashMap<Box<[u8]>, u32>,
    /// By `name_slot`: the name's id, and its frame.
    by_name_id: FxHashMap<u32, (u32, u32)>,
    buckets: FxHashMap<Stack, usize>,
    /// Kept between records, so that a known stack allocates nothing.
    stack: Stack,
    news: News,
}

impl Buckets {
    pub fn new(namer: FrameNamer) -> Self {
        Self {
            namer,
            frame_numbers: FxHashMap::default(),
            by_row: FxHashMap::default(),
            by_name_id: FxHashMap::default(),
            buckets: FxHashMap::default(),
            stack: Stack::default(),
            news: News::default(),
        }
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    pub fn record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = stack_header::split_from(bytes) else {
            return;
        };
        if header.kind == record_kind::RECORD_NAME.0 {
            if let Some((record, _)) = name_record::split_from(bytes) {
                let frame = self.row_frame(record.row.as_bytes());
                self.by_name_id
                    .insert(name_slot(record.id), (record.id, frame));
            }
            return;
        }

        let mut stack = std::mem::take(&mut self.stack);
        (stack.hook, stack.cut) = (header.hook, header.cut != 0);
        stack.frames.clear();
        if header.kind == record_kind::RECORD_ROWS.0 {
            let rows = body
                .chunks_exact(size_of::<row>())
                .take(header.frames.into());
            stack.frames.extend(rows.map(|row| self.row_frame(row)));
        } else {
            let ids = body.as_chunks().0.iter().take(header.frames.into());
            let frames = ids.map(|&id| self.named_frame(u32::from_ne_bytes(id)));
            stack.frames.extend(frames);
        }
        let bucket = self.bucket(&stack);
        self.stack = stack;
        if header.counter == limit::NO_COUNTER.0 {
            *self.news.hits.entry(bucket).or_default() += 1;
        } else {
            self.news.counters.push((header.counter, bucket));
        }
    }

    fn bucket(&mut self, stack: &Stack) -> usize {
        if let Some(&known) = self.buckets.get(stack) {
            return known;
        }
        let bucket = self.buckets.len();
        self.buckets.insert(stack.clone(), bucket);
        self.news.buckets.push(stack.clone());
        bucket
    }

    fn named_frame(&mut self, id: u32) -> u32 {
        let known = self.by_name_id.get(&name_slot(id));
        let known = known.filter(|it| it.0 == id).map(|it| it.1);
        known.unwrap_or_else(|| self.number(Frame::kernel("[unknown]")))
    }

    fn row_frame(&mut self, row: &[u8]) -> u32 {
        let (address, text) = row.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
        let used = &row[..row.len().min(address.len() + text.len())];
        if let Some(&known) = self.by_row.get(used) {
            return known;
        }
        let text = String::from_utf8_lossy(text);
        let frame = self.namer.frame(u64::from_ne_bytes(*address), &text);
        let number = self.number(frame);
        self.by_row.insert(used.into(), number);
        number
    }

    fn number(&mut self, frame: Frame) -> u32 {
        let next = self.frame_numbers.len() as u32;
        *self.frame_numbers.entry(frame).or_insert_with_key(|frame| {
            self.news.frames.push(frame.clone());
            next
        })
    }
}

/// Single-use names never stop coming, so each takes the place of one that is long done with.
fn name_slot(id: u32) -> u32 {
    match id & limit::SINGLE_USE_NAME.0 {
        0 => id,
        flag => flag | (id % SINGLE_USE_SLOTS),
    }
}
