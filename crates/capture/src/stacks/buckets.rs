//! The consumer's work: puts equal stacks in one bucket, whichever transport they came by.

use kflame_filter::Layout;
use kflame_profile::{CUT_MARK, Frame, FrameKind};
use rustc_hash::FxHashMap;

use super::user::UserStacks;
use super::{MappedFiles, Names};
use crate::bpf::types::{limit, record_kind, row, stack_header};
use crate::bpf::{Plain, until_nul};

const QUEUED: &str = "[workqueue]";
const UNKNOWN_QUEUER: &str = "[unknown queuer]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    pub hook: u32,
    pub cut: bool,
    /// Frame numbers, innermost first, without the hooked function.
    pub frames: Vec<u32>,
    /// The frame that stands for the value of `--by`.
    pub label: Option<u32>,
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
    names: Names,
    frames_taken: usize,
    /// For each hook, how to read the value that splits the profile.
    splits: Option<Vec<Layout>>,
    value_bytes: usize,
    buckets: FxHashMap<Stack, usize>,
    /// The frames of those who queued work, innermost first and ending in the task's name.
    origins: FxHashMap<u32, Vec<u32>>,
    user_stacks: UserStacks,
    /// Kept between records, so that a known stack allocates nothing.
    stack: Stack,
    news: News,
}

impl Buckets {
    pub fn new(
        names: Names,
        files: MappedFiles,
        splits: Option<Vec<Layout>>,
        value_bytes: usize,
    ) -> Self {
        Self {
            names,
            frames_taken: 0,
            splits,
            value_bytes,
            buckets: FxHashMap::default(),
            origins: FxHashMap::default(),
            user_stacks: UserStacks::new(files),
            stack: Stack::default(),
            news: News::default(),
        }
    }

    pub fn take_news(&mut self) -> News {
        let frames = self.names.frames();
        self.news.frames = frames[self.frames_taken..].to_vec();
        self.frames_taken = frames.len();
        std::mem::take(&mut self.news)
    }

    /// Call it now and then, whether or not records arrive.
    pub fn tick(&mut self) {
        self.user_stacks.files.take_late_answers();
    }

    /// Which user frames were left without names, and why.
    pub fn warnings(&self) -> Vec<String> {
        self.user_stacks.files.warnings()
    }

    pub fn record(&mut self, bytes: &[u8]) {
        let Some((header, body)) = stack_header::split_from(bytes) else {
            return;
        };
        match record_kind(header.kind) {
            record_kind::RECORD_NAME => return self.names.read_record(bytes),
            record_kind::RECORD_OBJECT => return self.user_stacks.read_object(bytes),
            record_kind::RECORD_USER_STACK => {
                return self.user_stacks.read_stack(bytes, &mut self.names);
            }
            _ => {}
        }
        let Some((value, body)) = body.split_at_checked(self.value_bytes) else {
            return;
        };

        let label = self.label(header.hook, value);
        let stack = &mut self.stack;
        (stack.hook, stack.cut, stack.label) = (header.hook, header.cut != 0, label);
        stack.frames.clear();
        if header.kind == record_kind::RECORD_ROWS.0 {
            let rows = body
                .chunks_exact(size_of::<row>())
                .take(header.frames.into());
            stack.frames.extend(rows.map(|row| self.names.of_row(row)));
        } else {
            stack.frames.extend(self.names.of_ids(body, header.frames));
        }
        self.add_user_stack(header.origin);
        if header.hook == limit::QUEUER_HOOK.0 {
            return self.note_queuer(header.counter, value);
        }
        self.add_origin(header.origin);
        let bucket = self.bucket();
        if header.counter == limit::NO_COUNTER.0 {
            *self.news.hits.entry(bucket).or_default() += 1;
        } else {
            self.news.counters.push((header.counter, bucket));
        }
    }

    fn note_queuer(&mut self, counter: u32, value: &[u8]) {
        let task = Frame {
            kind: FrameKind::User,
            ..Frame::kernel(String::from_utf8_lossy(until_nul(value)))
        };
        self.mark_cut();
        self.stack.frames.push(self.names.number(task));
        self.origins.insert(counter + 1, self.stack.frames.clone());
    }

    fn add_user_stack(&mut self, origin: u32) {
        let Some(user) = self.user_stacks.get(origin) else {
            return;
        };
        if std::mem::replace(&mut self.stack.cut, user.cut) {
            self.stack.frames.push(self.names.number(marker(CUT_MARK)));
        }
        self.stack.frames.extend(&user.frames);
    }

    /// Hangs the stack of some work under the stack that queued it.
    fn add_origin(&mut self, origin: u32) {
        if origin == limit::LOST_QUEUER.0 {
            let frames = || vec![self.names.number(marker(UNKNOWN_QUEUER))];
            self.origins.entry(origin).or_insert_with(frames);
        }
        if self.origins.contains_key(&origin) {
            self.mark_cut();
            self.stack.frames.push(self.names.number(marker(QUEUED)));
            self.stack.frames.extend(&self.origins[&origin]);
        }
    }

    /// A cut that more frames will follow needs a frame of its own.
    fn mark_cut(&mut self) {
        if std::mem::take(&mut self.stack.cut) {
            self.stack.frames.push(self.names.number(marker(CUT_MARK)));
        }
    }

    fn label(&mut self, hook: u32, value: &[u8]) -> Option<u32> {
        let layout = self.splits.as_ref()?.get(hook as usize)?;
        let (name, value) = (layout.names().first()?, layout.decode(value).pop()?);
        Some(
            self.names
                .number(marker(format!("{name}={}", value.label()))),
        )
    }

    fn bucket(&mut self) -> usize {
        if let Some(&known) = self.buckets.get(&self.stack) {
            return known;
        }
        let bucket = self.buckets.len();
        self.buckets.insert(self.stack.clone(), bucket);
        self.news.buckets.push(self.stack.clone());
        bucket
    }
}

pub(crate) fn marker(name: impl Into<String>) -> Frame {
    Frame {
        kind: FrameKind::Label,
        ..Frame::kernel(name)
    }
}
