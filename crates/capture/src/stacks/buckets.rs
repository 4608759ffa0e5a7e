//! The consumer's work: puts equal stacks in one bucket, whichever transport they came by.

use kflame_kernel::machinery;
use kflame_profile::{CUT_MARK, Frame};
use rustc_hash::FxHashMap;

use super::origins::{self, Origin, Origins};
use super::user::UserStacks;
use super::{MappedFiles, Names};
use crate::bpf::Plain;
use crate::bpf::types::{limit, record_kind, row, stack_header};
use crate::sites::Splits;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    pub hook: u32,
    pub cut: bool,
    /// Frame numbers, innermost first, without the hooked function.
    pub frames: Vec<u32>,
    /// The frames that stand for the values of `--by`, outermost first.
    pub labels: Vec<u32>,
    /// The values that the measure has asked for itself.
    pub numbers: Vec<u64>,
}

/// What has arrived since it was last taken. Frames and buckets are numbered as they appear.
#[derive(Default)]
pub(crate) struct News {
    pub frames: Vec<Frame>,
    pub buckets: Vec<Stack>,
    /// Kernel counters, with the bucket that each counts for.
    pub counters: Vec<(u32, usize)>,
    /// Hits that came as records, and their weight, by bucket.
    pub hits: FxHashMap<usize, u64>,
    pub weights: FxHashMap<usize, u64>,
    /// The frames of queuers and wakers, by [`origins::key`].
    pub origins: Vec<(u32, Vec<u32>)>,
}

pub(crate) struct Buckets {
    names: Names,
    frames_taken: usize,
    splits: Splits,
    value_bytes: usize,
    buckets: FxHashMap<Stack, usize>,
    origins: Origins,
    user_stacks: UserStacks,
    /// Kept between records, so that a known stack allocates nothing.
    stack: Stack,
    news: News,
}

impl Buckets {
    pub fn new(names: Names, files: MappedFiles, splits: Splits, value_bytes: usize) -> Self {
        Self {
            names,
            frames_taken: 0,
            splits,
            value_bytes,
            buckets: FxHashMap::default(),
            origins: Origins::default(),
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

        let stack = &mut self.stack;
        (stack.hook, stack.cut) = (header.hook, header.cut != 0);
        stack.frames.clear();
        if header.kind == record_kind::RECORD_ROWS.0 {
            let rows = body
                .chunks_exact(size_of::<row>())
                .take(header.frames.into());
            stack.frames.extend(rows.map(|row| self.names.of_row(row)));
        } else {
            stack.frames.extend(self.names.of_ids(body, header.frames));
        }
        if header.hook == limit::QUEUER_HOOK.0 {
            return self.note_queuer(&header, value);
        }
        self.add_user_stack(header.origin);
        let queuer = self.add_origin(header.origin);
        let (numbers, labels) = self.splits.read(header.hook, value, queuer.as_deref());
        let labels = labels
            .into_iter()
            .map(|it| self.names.number(Frame::marker(it)));
        (self.stack.numbers, self.stack.labels) = (numbers, labels.collect());
        let bucket = self.bucket();
        if header.counter == limit::NO_COUNTER.0 {
            *self.news.hits.entry(bucket).or_default() += 1;
            if header.weight > 0 {
                let weight = self.news.weights.entry(bucket).or_default();
                *weight = weight.saturating_add(header.weight);
            }
        } else {
            self.news.counters.push((header.counter, bucket));
        }
    }

    fn note_queuer(&mut self, header: &stack_header, value: &[u8]) {
        let (own_name, is_interrupt) = origins::name_in(value);
        if is_interrupt {
            self.drop_bystander();
        }
        self.add_user_stack(header.origin);
        let name = self.add_origin(header.origin).unwrap_or_else(|| {
            self.mark_cut();
            self.stack.frames.push(self.names.number(own_name.clone()));
            own_name.name
        });
        let frames = self.stack.frames.clone();
        self.news.origins.push((header.counter + 1, frames.clone()));
        self.origins.add(header.counter, Origin { frames, name });
    }

    /// Leaves out the frames of whatever an interrupt has broken into.
    fn drop_bystander(&mut self) {
        let is_entry =
            |&it: &u32| machinery::starts_interrupt(&self.names.frames()[it as usize].name);
        if let Some(entry) = self.stack.frames.iter().position(is_entry) {
            self.stack.frames.truncate(entry + 1);
            self.stack.cut = false;
        }
    }

    fn add_user_stack(&mut self, origin: u32) {
        let Some(user) = self.user_stacks.get(origin) else {
            return;
        };
        if std::mem::replace(&mut self.stack.cut, user.cut) {
            self.stack
                .frames
                .push(self.names.number(Frame::marker(CUT_MARK)));
        }
        self.stack.frames.extend(&user.frames);
    }

    /// Hangs the stack of some deferred work under the stack that queued it, and names the queuer.
    fn add_origin(&mut self, origin: u32) -> Option<String> {
        let (mark, queuer) = self.origins.get(origin, &mut self.names)?;
        let Origin { frames, name } = queuer.clone();
        self.drop_bystander();
        self.mark_cut();
        self.stack.frames.push(mark);
        self.stack.frames.extend(frames);
        Some(name)
    }

    /// A cut that more frames will follow needs a frame of its own.
    fn mark_cut(&mut self) {
        if std::mem::take(&mut self.stack.cut) {
            self.stack
                .frames
                .push(self.names.number(Frame::marker(CUT_MARK)));
        }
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
