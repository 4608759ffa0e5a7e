//! `errors`: which function an error was born in, and on which line.

mod cause;
mod flow;
mod line;
mod machine;
mod table;
#[cfg(test)]
mod tests;
mod watched;

use anyhow::anyhow;
use kflame_capture::{
    Capture, Errors, ErrorsOptions, FailedCall, Failure, HookOptions, Progress, Root, Session,
    Watched,
};
use kflame_kernel::{Function, Kernel, Site, errno};
use kflame_objects::inlines::DebugFiles;
use kflame_profile::{CUT_MARK, Frame, Profile};
use rustc_hash::FxHashMap;

use self::cause::Causes;
use crate::Findings;
use crate::machine_code::MachineCode;

pub struct ErrorSearch {
    pub hooks: HookOptions,
    /// With none, system calls and netlink requests.
    pub targets: Vec<Site>,
    /// With none, all.
    pub errnos: Vec<i64>,
    pub finds_lines: bool,
    pub debug_files: Option<DebugFiles>,
    pub json: bool,
}

/// A failure, as far as it is told from others.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Path {
    /// From the root to the origin: each watched function, and its result.
    calls: Vec<(usize, i16)>,
    /// The origin may lie further in.
    is_cut: bool,
    /// The instruction of the root that decided it
    place: Option<u64>,
}

pub struct Origins {
    errors: Session<Errors>,
    search: ErrorSearch,
    causes: Causes,
    /// The addresses of the hooked branches
    branches: Vec<u64>,
    known: FxHashMap<Failure, Path>,
    /// Each with when it last came, and its count.
    paths: FxHashMap<Path, (u64, u64)>,
    left_out: u64,
    arrivals: u64,
}

/// Past this many, failures that have been explained are forgotten.
const MOST_KNOWN: usize = 10_000;

/// These call a map's code under bpf_disable_instrumentation, where the kernel skips every kprobe.
const SKIP_HOOKS: [&str; 6] = [
    "bpf_map_update_value",
    "bpf_map_copy_value",
    "map_delete_elem",
    "map_lookup_and_delete_elem",
    "generic_map_delete_batch",
    "__sys_bpf",
];

/// `EINVAL`, or `NULL`.
fn errno_name(result: i16) -> String {
    match errno::name(-i64::from(result)) {
        Some(name) => name.into(),
        None if result == 0 => "NULL".into(),
        None => result.unsigned_abs().to_string(),
    }
}

fn frame_of(function: &Function) -> Frame {
    Frame {
        module: function.module.clone(),
        namesake: function.address,
        ..Frame::kernel(&function.name)
    }
}

impl Origins {
    pub fn start(
        kernel: &Kernel,
        search: ErrorSearch,
        progress: &mut dyn Progress,
    ) -> anyhow::Result<Self> {
        let watched = watched::choose(kernel, &search.targets, search.finds_lines, progress)?;
        let code = MachineCode::of(kernel);
        let mut branches = Vec::new();
        match &code {
            Ok(code) if search.finds_lines => {
                let targets = watched.iter().filter(|it| it.root != Root::No);
                branches.extend(targets.flat_map(|it| line::branches(code, &it.function)));
            }
            Err(why) if search.finds_lines => {
                return Err(anyhow!(
                    "cannot find the line: {why}\n  leave out --line, and hook each `return` as `file.c:LINE` with `kflame callers`"
                ));
            }
            Err(why) => progress.note(&format!(
                "{why}, so the last callee that failed alike is taken for the cause"
            )),
            Ok(_) => {}
        }
        let options = ErrorsOptions {
            hooks: search.hooks.clone(),
            watched,
            branches,
        };
        Ok(Self {
            errors: Errors::start(kernel, &options, progress)?,
            search,
            branches: options
                .branches
                .iter()
                .map(|it| it.address + u64::from(it.offset))
                .collect(),
            causes: Causes::new(options.watched, code.ok(), kernel.symbols_shared()?),
            known: FxHashMap::default(),
            paths: FxHashMap::default(),
            left_out: 0,
            arrivals: 0,
        })
    }

    fn explain(&self, failure: &Failure) -> Path {
        let calls: Vec<_> =
            std::iter::successors(Some(&failure.root), |it| self.causes.of(it)).collect();
        let branches = failure
            .branches
            .iter()
            .filter_map(|&(index, flags)| Some((*self.branches.get(index)?, flags)));
        let code = self.causes.code().filter(|_| self.search.finds_lines);
        let start = self.watched(failure.root.function).function.address;
        let hides_callees = |it: &FailedCall| {
            let name = &self.watched(it.function).function.name;
            SKIP_HOOKS.iter().any(|start| name.starts_with(start))
        };
        Path {
            is_cut: (calls.last()).is_some_and(|it| it.is_cut || hides_callees(it)),
            calls: calls.iter().map(|it| (it.function, it.result)).collect(),
            place: code.and_then(|code| line::deciding(code, start, &Vec::from_iter(branches))),
        }
    }

    fn watched(&self, function: usize) -> &Watched {
        &self.causes.watched[function]
    }

    /// The root's frame has the offset of the place, which may lie in its cold part.
    fn frames(&self, path: &Path) -> Vec<Frame> {
        let mut frames: Vec<_> = path
            .calls
            .iter()
            .map(|it| frame_of(&self.watched(it.0).function))
            .collect();
        if let Some((place, code)) = path.place.zip(self.causes.code())
            && let Some(symbol) = code.symbols.containing(place)
        {
            let is_same = symbol.address == frames[0].namesake;
            let name = if is_same {
                frames[0].name.clone()
            } else {
                symbol.name.into()
            };
            frames[0] = Frame {
                name,
                ..symbol.frame(place)
            };
        }
        frames
    }

    /// After the last `collect`.
    pub fn findings(&mut self, _: &Profile) -> Findings {
        let mut paths: Vec<_> = self.paths.iter().collect();
        paths.sort_unstable_by_key(|it| it.1);
        let row = |(path, &(_, count)): (&Path, _)| table::Row {
            calls: (path.calls.iter())
                .map(|&(it, result)| (self.watched(it).function.clone(), result))
                .collect(),
            is_cut: path.is_cut,
            count,
            place: path.place.map(|_| self.frames(path).swap_remove(0)),
        };
        let mut rows: Vec<_> = paths.into_iter().map(row).collect();
        if let Some(files) = &mut self.search.debug_files {
            for place in rows.iter_mut().filter_map(|it| it.place.as_mut()) {
                place.source = files.line_of(place);
            }
        }
        table::findings(&rows, self.search.json, self.search.finds_lines)
    }
}

impl Capture for Origins {
    fn attached(&self) -> String {
        self.errors.attached()
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.errors.collect(profile);
        for (failure, count) in self.errors.take_failures() {
            let (result, errnos) = (failure.root.result, &self.search.errnos);
            if !errnos.is_empty() && !errnos.contains(&-i64::from(result)) {
                self.left_out += count;
                continue;
            }
            let path = self
                .known
                .get(&failure)
                .cloned()
                .unwrap_or_else(|| self.explain(&failure));
            let frames = [Frame::marker(errno_name(result))]
                .into_iter()
                .chain(self.frames(&path));
            let frames = frames.chain(path.is_cut.then(|| Frame::marker(CUT_MARK)));
            let frames: Vec<_> = frames.map(|it| profile.intern(it)).collect();
            let node = profile.stack(&frames, false);
            profile.add(node, 0, count);
            self.arrivals += 1;
            let (last, total) = self.paths.entry(path.clone()).or_default();
            (*last, *total) = (self.arrivals, *total + count);
            if self.known.len() >= MOST_KNOWN {
                self.known.clear();
            }
            self.known.insert(failure, path);
        }
        let accounting = &mut profile.accounting;
        accounting.left_out = self.left_out;
        accounting.hits = accounting.hits.saturating_sub(self.left_out);
        accounting.counted = accounting.counted.saturating_sub(self.left_out);
    }

    fn stop(&mut self) {
        self.errors.stop();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.errors.take_warnings()
    }

    fn losses(&self) -> Vec<String> {
        self.errors.losses()
    }
}
