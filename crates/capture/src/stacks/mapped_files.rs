//! The files that user stacks run through, and their symbols, within one budget for the run.

use std::path::Path;
use std::sync::Arc;

use kflame_objects::{DEBUG_FOLDER, Object, Symbol};
use kflame_profile::text::{counted, grouped, printable};
use libbpf_rs::{MapCore, MapHandle};
use rustc_hash::FxHashMap;

use super::file_reader::{FileReader, Gap, PATIENCE, Reading};
use super::object_files;
use crate::bpf::types::{file_identity, object_record, user_limit};
use crate::bpf::{Loaded, Plain};
use crate::error::{During, Error};

const BUDGET_BYTES: usize = 512 << 20;
/// How often one file is looked for, and how often its symbols are read.
const MOST_ATTEMPTS: u32 = 64;
const MOST_READS: u32 = 4;
const MAX_OBJECTS: usize = user_limit::MAX_OBJECTS.0 as usize;
const MOST_NAMES_SHOWN: usize = 5;

enum Symbols {
    Held(Box<Object>),
    /// To make room. They are read again when needed.
    Dropped,
    Lacking(Gap),
}

struct MappedFile {
    /// Where it was last seen.
    record: Box<object_record>,
    symbols: Symbols,
    attempts: u32,
    reads: u32,
    last_used: u64,
    /// Why a frame in it was left without a name, if one was.
    shown_gap: Option<Gap>,
}

/// Makes the programs report a file anew, under a new number, when a stack next runs through it.
type Forget = Box<dyn Fn(&file_identity) + Send>;

pub(crate) struct MappedFiles {
    files: Vec<MappedFile>,
    by_identity: FxHashMap<Box<[u8]>, usize>,
    by_object: FxHashMap<u32, usize>,
    reader: FileReader,
    forget: Forget,
    budget: usize,
    /// The files whose symbols are held, and their bytes.
    held: Vec<(usize, usize)>,
    uses: u64,
}

impl MappedFiles {
    pub fn new(programs: &Loaded) -> Result<Self, Error> {
        // Programs that are built without user stacks have no such map, and report no file.
        let known = programs
            .find_map("user_objects")
            .map(|map| MapHandle::try_from(&map));
        let known = known.transpose().during("open a BPF map")?;
        let forget = move |file: &file_identity| {
            if let Some(known) = &known {
                let _ = known.delete(file.as_bytes());
            }
        };
        let read = |record: &object_record| {
            let file = object_files::open(record).ok_or(Gap::Gone)?;
            Object::read(&file, Path::new(DEBUG_FOLDER)).map_err(|_| Gap::Unsound)
        };
        let reader = FileReader::new(Arc::new(read), PATIENCE);
        Ok(Self::with(reader, Box::new(forget), BUDGET_BYTES))
    }

    fn with(reader: FileReader, forget: Forget, budget: usize) -> Self {
        Self {
            files: Vec::new(),
            by_identity: FxHashMap::default(),
            by_object: FxHashMap::default(),
            reader,
            forget,
            budget,
            held: Vec::new(),
            uses: 0,
        }
    }

    /// Reads the file at once, while its process may still live.
    pub(super) fn add(&mut self, record: &object_record) {
        let identity = record.identity.as_bytes().into();
        let index = *self.by_identity.entry(identity).or_insert_with(|| {
            self.files.push(MappedFile {
                record: Box::new(*record),
                symbols: Symbols::Dropped,
                attempts: 0,
                reads: 0,
                last_used: 0,
                shown_gap: None,
            });
            self.files.len() - 1
        });
        self.by_object.insert(record.object, index);
        let file = &mut self.files[index];
        *file.record = *record;
        if !matches!(file.symbols, Symbols::Held(_)) {
            self.read(index);
        }
    }

    /// The file's name, and the function at that offset. `None` if the object is no file.
    pub(super) fn look_up(&mut self, object: u32, offset: u64) -> Option<(String, Option<Symbol>)> {
        let index = *self.by_object.get(&object)?;
        if let Symbols::Dropped = self.files[index].symbols {
            self.read(index);
        }
        self.touch(index);
        let file = &mut self.files[index];
        let symbol = match &file.symbols {
            Symbols::Held(symbols) => symbols.symbol_at(offset),
            Symbols::Dropped => None,
            Symbols::Lacking(gap) => {
                file.shown_gap = Some(*gap);
                None
            }
        };
        Some((file.name(), symbol))
    }

    /// Once a stalled file system answers, the stacks that come later get their names.
    pub(super) fn take_late_answers(&mut self) {
        let late = self.reader.take_late();
        if late.is_empty() {
            return;
        }
        let is_slow = |&it: &usize| matches!(self.files[it].symbols, Symbols::Lacking(Gap::Slow));
        let waiting: Vec<_> = (0..self.files.len()).filter(is_slow).collect();
        for (record, reading) in late {
            let index = self.by_object[&record.object];
            if waiting.contains(&index) {
                self.accept(index, reading);
            }
        }
        waiting.into_iter().for_each(|index| self.ask_again(index));
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let causes = [
            (
                Gap::Gone,
                "deleted, changed or unmounted before kflame could open them",
            ),
            (Gap::Unsound, "not ELF, damaged, or too large"),
            (Gap::Slow, "their file system took too long"),
            (Gap::NoRoom, "no room for their symbols; narrow the run"),
        ];
        let (mut total, mut lines) = (0, String::new());
        for (gap, cause) in causes {
            let files = self.files.iter().filter(|it| it.shown_gap == Some(gap));
            let mut names: Vec<_> = files.map(MappedFile::name).collect();
            total += names.len() as u64;
            names.sort();
            names.dedup();
            if names.len() > MOST_NAMES_SHOWN {
                names.splice(MOST_NAMES_SHOWN.., ["...".into()]);
            }
            if !names.is_empty() {
                lines += &format!("\n  {}: {cause}", printable(&names.join(", ")));
            }
        }
        let mut warnings = Vec::new();
        if total > 0 {
            warnings.push(format!(
                "some user frames are [unknown], for want of the symbols of {}{lines}",
                counted(total, "file")
            ));
        }
        if self.by_object.len() >= MAX_OBJECTS {
            warnings.push(format!(
                "user stacks end at [unknown] in all files after the first {}\n  \
                 narrow the run with --pid, --cgroup or --only-command",
                grouped(MAX_OBJECTS as u64)
            ));
        }
        warnings
    }

    fn read(&mut self, index: usize) {
        let file = &mut self.files[index];
        file.attempts += 1;
        let reading = match file.reads < MOST_READS {
            true => self.reader.read(&file.record),
            false => Err(Gap::NoRoom),
        };
        // The next process to run it may live longer, or have it where it can be found.
        if matches!(reading, Err(Gap::Gone)) {
            self.ask_again(index);
        }
        self.accept(index, reading);
    }

    /// Each time uses up a number, and half of those are kept for new files.
    fn ask_again(&self, index: usize) {
        let file = &self.files[index];
        if file.attempts < MOST_ATTEMPTS && self.by_object.len() < MAX_OBJECTS / 2 {
            (self.forget)(&file.record.identity);
        }
    }

    fn accept(&mut self, index: usize, reading: Reading) {
        self.files[index].symbols = match reading {
            Ok(symbols) => {
                self.make_room(symbols.bytes_held());
                self.held.push((index, symbols.bytes_held()));
                self.files[index].reads += 1;
                Symbols::Held(Box::new(symbols))
            }
            Err(gap) => Symbols::Lacking(gap),
        };
        self.touch(index);
    }

    /// Drops the symbols that have gone unused for longest.
    fn make_room(&mut self, wanted: usize) {
        let mut total = wanted + self.held.iter().map(|it| it.1).sum::<usize>();
        if total <= self.budget {
            return;
        }
        let files = &mut self.files;
        self.held.sort_by_key(|it| files[it.0].last_used);
        self.held.retain(|&(index, bytes)| {
            let fits = total <= self.budget;
            if !fits {
                files[index].symbols = Symbols::Dropped;
                total -= bytes;
            }
            fits
        });
    }

    fn touch(&mut self, index: usize) {
        self.uses += 1;
        self.files[index].last_used = self.uses;
    }
}

impl MappedFile {
    fn name(&self) -> String {
        let name = object_files::names(&self.record).next();
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests;
