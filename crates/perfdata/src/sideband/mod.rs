//! The recorded machine at one moment: its tasks, and what lay at each address.

mod images;
mod spans;

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use images::{Image, ImageId, ImageKind, Inode};
use images::{KERNEL, Mapped, is_module};
pub use spans::Mapping;
use spans::Spans;

use crate::Error;
use crate::error::Limit;
use crate::records::{BuildId, BuildIdEntry, Features, Link, Mode, Record, kind};

const MAPPINGS: Limit = Limit(1 << 24, "mappings at one time");
const TASKS: Limit = Limit(1 << 23, "tasks");
const NAME_BYTES: Limit = Limit(256 << 20, "bytes of file names");
/// The kernel keeps 15.
const LONGEST_TASK_NAME: usize = 64;

/// Where the kernel proper lay.
#[derive(Clone, Debug)]
pub(crate) struct KernelText {
    pub image: ImageId,
    /// A symbol such as `_text`, and its address, which tell how far the kernel was moved at boot.
    pub reference: Option<(String, u64)>,
    pub end: u64,
}

/// Feed it the records in time order.
#[derive(Default)]
pub struct Machine {
    images: Vec<Rc<Image>>,
    image_ids: FxHashMap<Rc<Image>, ImageId>,
    build_ids: FxHashMap<Box<[u8]>, BuildId>,
    /// By tid. A task is kept after its exit record, because it runs on for a while.
    task_names: FxHashMap<u32, Rc<str>>,
    /// By pid. A child shares its parent's until either maps something.
    processes: FxHashMap<u32, Rc<Spans>>,
    kernel: Spans,
    generated: Spans,
    kernel_text: Option<KernelText>,
    last_version: u64,
    user_mappings: usize,
    name_bytes: usize,
}

impl Machine {
    /// One that knows the build ids in a recording's header.
    pub fn new(features: &Features) -> Self {
        let mut machine = Self::default();
        features.build_ids().for_each(|it| machine.add_build_id(it));
        machine
    }

    /// Tells whether the record was sound. One of a kind that changes nothing always is.
    pub fn apply(&mut self, record: &Record) -> Result<bool, Error> {
        let applied = match record.kind {
            kind::MMAP | kind::MMAP2 => self.map(record),
            kind::COMM => self.rename(record),
            kind::FORK => self.fork(record),
            kind::KSYMBOL => self.announce(record),
            kind::BUILD_ID => BuildIdEntry::parse(record).map(|it| self.add_build_id(it)),
            _ => return Ok(true),
        };
        MAPPINGS.check((self.user_mappings + self.kernel.len() + self.generated.len()) as u64)?;
        TASKS.check(self.task_names.len().max(self.processes.len()) as u64)?;
        NAME_BYTES.check(self.name_bytes as u64)?;
        Ok(applied.is_some())
    }

    fn add_build_id(&mut self, entry: BuildIdEntry) {
        let path = match entry.mode {
            _ if entry.id.is_empty() => return,
            Mode::Other => return,
            Mode::Kernel if !is_module(entry.path) => KERNEL,
            _ => entry.path,
        };
        if self.build_ids.insert(path.into(), entry.id).is_none() {
            self.name_bytes += path.len() + size_of::<Image>();
        }
    }

    pub fn image(&self, id: ImageId) -> &Image {
        &self.images[id.0]
    }

    pub fn build_id(&self, id: ImageId) -> Option<&BuildId> {
        let image = self.image(id);
        let path = match image.kind {
            ImageKind::Kernel => KERNEL,
            _ => &image.path,
        };
        image.build_id.as_ref().or_else(|| self.build_ids.get(path))
    }

    pub(crate) fn kernel_text(&self) -> Option<&KernelText> {
        self.kernel_text.as_ref()
    }

    pub(crate) fn kernel_build_id(&self) -> Option<&BuildId> {
        match &self.kernel_text {
            Some(text) => self.build_id(text.image),
            None => self.build_ids.get(KERNEL),
        }
    }

    /// Each module that was ever mapped, by name.
    pub fn module_build_ids(&self) -> impl Iterator<Item = (String, Option<&BuildId>)> {
        let ids = (0..self.images.len()).map(ImageId);
        let modules = ids.filter(|&id| self.image(id).kind == ImageKind::Module);
        modules.map(|id| (self.image(id).name(), self.build_id(id)))
    }

    pub fn task_name(&self, tid: u32) -> Option<&str> {
        let name = self.task_names.get(&tid).map(|it| &**it);
        name.or((tid == 0).then_some("swapper"))
    }

    pub fn mapping_at(&self, mode: Mode, pid: u32, address: u64) -> Option<&Mapping> {
        match mode {
            Mode::Kernel => self
                .generated
                .at(address)
                .or_else(|| self.kernel.at(address)),
            Mode::User => self.processes.get(&pid)?.at(address),
            Mode::Other => None,
        }
    }

    /// A return address can lie just past the mapping that holds its call.
    pub(crate) fn mapping_of(&self, pid: u32, link: Link) -> Option<&Mapping> {
        let call = link.callee.and(link.address.checked_sub(1));
        (call.and_then(|call| self.mapping_at(link.mode, pid, call)))
            .or_else(|| self.mapping_at(link.mode, pid, link.address))
    }

    /// While this stays the same, so does every mapping that the process can see.
    pub(crate) fn version(&self, pid: u32) -> [u64; 2] {
        let user = self.processes.get(&pid).map_or(0, |it| it.version);
        [self.kernel.version, user]
    }

    fn intern(&mut self, image: Image) -> ImageId {
        *self
            .image_ids
            .entry(image.into())
            .or_insert_with_key(|image| {
                self.name_bytes += image.path.len() + size_of::<Image>();
                self.images.push(image.clone());
                ImageId(self.images.len() - 1)
            })
    }

    fn map(&mut self, record: &Record) -> Option<()> {
        let mapped = Mapped::parse(record)?;
        let (mode, kind) = (record.mode(), mapped.image.kind);
        let reference = mapped.image.path.strip_prefix(KERNEL);
        let reference = reference.map(|name| String::from_utf8_lossy(name).into_owned());
        // The kernel's other mappings are second views of its entry code.
        if mode == Mode::Other || kind == ImageKind::Kernel && reference.is_none() {
            return Some(());
        }
        let mapping = Mapping {
            start: mapped.start,
            bytes: mapped.bytes,
            offset: mapped.offset,
            image: self.intern(mapped.image),
        };
        self.last_version += 1;
        if mode == Mode::User {
            // As in perf, exec drops nothing: samples in the rest of the call still have the old
            // program's stack.
            let shared = self.processes.entry(mapped.pid).or_default();
            if Rc::strong_count(shared) == 1 {
                self.user_mappings -= shared.len();
            }
            let spans = Rc::make_mut(shared);
            spans.insert(mapping);
            spans.version = self.last_version;
            self.user_mappings += spans.len();
            return Some(());
        }
        if let Some(name) = reference {
            self.kernel_text = Some(KernelText {
                image: mapping.image,
                reference: (mapping.offset != 0).then_some((name, mapping.offset)),
                end: mapping.start.saturating_add(mapping.bytes),
            });
        }
        // Where addresses are hidden, perf says that everything lies at 0.
        if mapping.start != 0 {
            self.kernel.insert(mapping);
        }
        self.kernel.version = self.last_version;
        Some(())
    }

    fn rename(&mut self, record: &Record) -> Option<()> {
        let mut body = record.body;
        let (_pid, tid) = (body.u32()?, body.u32()?);
        body.rest = &body.rest[..body.rest.len().min(LONGEST_TASK_NAME)];
        self.task_names.insert(tid, body.text().into());
        Some(())
    }

    fn fork(&mut self, record: &Record) -> Option<()> {
        /// perf made the record up for a running process, whose mappings it lists next.
        const ALREADY_RUNNING: u16 = 1 << 13;
        let mut body = record.body;
        let (pid, parent_pid) = (body.u32()?, body.u32()?);
        let (tid, parent_tid) = (body.u32()?, body.u32()?);
        match self.task_names.get(&parent_tid).cloned() {
            Some(name) => self.task_names.insert(tid, name),
            None => self.task_names.remove(&tid),
        };
        if pid != parent_pid && pid == tid {
            let inherited = self.processes.get(&parent_pid);
            let inherited = inherited.filter(|_| record.misc & ALREADY_RUNNING == 0);
            let old = self
                .processes
                .insert(pid, inherited.cloned().unwrap_or_default());
            self.user_mappings -= old.and_then(Rc::into_inner).map_or(0, |it| it.len());
        }
        Some(())
    }

    fn announce(&mut self, record: &Record) -> Option<()> {
        const UNREGISTER: u16 = 1;
        let mut body = record.body;
        let (start, bytes) = (body.u64()?, body.u32()?.into());
        let (_kind, flags) = (body.u16()?, body.u16()?);
        if flags & UNREGISTER != 0 {
            self.generated.remove(start);
        } else {
            let image = self.intern(Image {
                kind: ImageKind::Generated,
                path: body.until_nul().into(),
                inode: None,
                build_id: None,
            });
            self.generated.insert(Mapping {
                start,
                bytes,
                offset: 0,
                image,
            });
        }
        self.last_version += 1;
        self.kernel.version = self.last_version;
        Some(())
    }
}
