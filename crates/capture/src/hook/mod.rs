//! Attaches a program to each site, by whichever backend really works.

mod attach;
pub(crate) mod link;
mod modules;
mod probe;
mod prologue;
mod refusal;
mod waiting;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kflame_kernel::{Kernel, Site};

use crate::bpf::Loaded;
use crate::error::Error;
use crate::options::{Backend, HookOptions, Progress};
use crate::selection::Selection;
use attach::Attacher;
pub(crate) use attach::TEMPLATES;
use link::Attachments;
use modules::Unpinned;
pub use probe::probe_backends;
use refusal::Refusal;

/// fentry is the cheapest for each hit, but the slowest to attach and to detach.
const MOST_FUNCTIONS_BY_FENTRY: usize = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const BATCHES_TIMED_FOR_ESTIMATE: usize = 8;

/// The attached programs. A site's index in the list is its hook number. Dropping detaches.
pub(crate) struct Hooks {
    attachments: Attachments,
    unpinned: Unpinned,
    /// For each site; `None` if a glob chose it and it would not attach.
    backends: Vec<Option<Backend>>,
}

/// One attempt to attach everything.
struct Plan<'a> {
    attacher: Attacher<'a>,
    sites: &'a [Site],
    force: bool,
    progress: &'a mut dyn Progress,
    backends: Vec<Option<Backend>>,
    done: usize,
    refusals: BTreeMap<usize, Vec<(Backend, Refusal)>>,
}

impl Hooks {
    pub fn attach(
        kernel: &Kernel,
        object: &Loaded,
        selection: &Selection,
        options: &HookOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let sites = &selection.sites;
        let (functions, tracepoints): (Vec<usize>, Vec<usize>) =
            (0..sites.len()).partition(|&hook| matches!(sites[hook], Site::Function(_)));
        let mut plan = Plan {
            attacher: Attacher::new(kernel, object, selection),
            sites,
            force: options.force,
            progress,
            backends: vec![None; sites.len()],
            done: 0,
            refusals: BTreeMap::new(),
        };
        if options.follow_reload {
            plan.attacher.follow_reloads()?;
        }
        let forced = options
            .follow_reload
            .then_some(Backend::Kprobe)
            .or(options.backend);
        // arm64's trampolines push a frame record for the caller.
        let frame_pointers =
            cfg!(target_arch = "x86_64") && kernel.btf()?.unwinds_by_frame_pointers();
        for backend in function_backends(forced, functions.len(), frame_pointers) {
            plan.try_backend(backend, &functions)?;
        }
        plan.try_backend(Backend::Tracepoint, &tracepoints)?;
        plan.report_refusals(kernel, options.backend.is_some())?;
        if let Some(note) = modules::pin_note(sites, &plan.backends, options.offers_follow_reload) {
            plan.progress.note(&note);
        }
        if let Some(note) = doubt_note(kernel, selection) {
            plan.progress.note(&note);
        }
        if frame_pointers && plan.backends.contains(&Some(Backend::Fentry)) {
            plan.progress.note(
                "this kernel unwinds by frame pointers, so fentry's stacks lack the immediate caller; \
                 --backend kprobe has it",
            );
        }
        Ok(Self {
            unpinned: Unpinned::watch(
                if options.follow_reload { &[] } else { sites },
                &plan.backends,
                options.offers_follow_reload,
            ),
            attachments: plan.attacher.finish(),
            backends: plan.backends,
        })
    }

    pub fn is_attached(&self, hook: usize) -> bool {
        self.backends[hook].is_some()
    }

    /// Such as `fentry`, or `fentry+kprobe`.
    pub fn backend_names(&self) -> String {
        let names: Vec<_> = self.site_counts().keys().map(Backend::to_string).collect();
        names.join("+")
    }

    /// Such as `2 functions by fentry, 1 tracepoint`.
    pub fn description(&self) -> String {
        let phrase = |(backend, count): (Backend, usize)| {
            let plural = if count == 1 { "" } else { "s" };
            match backend {
                Backend::Tracepoint => format!("{count} tracepoint{plural}"),
                _ => format!("{count} function{plural} by {backend}"),
            }
        };
        let phrases: Vec<_> = self.site_counts().into_iter().map(phrase).collect();
        phrases.join(", ")
    }

    /// Calls for which the kernel did not run a program, if it counts them for every hook.
    pub fn missed(&self) -> Option<u64> {
        self.attachments.missed()
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        self.unpinned.take_warnings()
    }

    fn site_counts(&self) -> BTreeMap<Backend, usize> {
        let mut counts = BTreeMap::new();
        for &backend in self.backends.iter().flatten() {
            *counts.entry(backend).or_default() += 1;
        }
        counts
    }
}

fn function_backends(
    forced: Option<Backend>,
    functions: usize,
    frame_pointers: bool,
) -> Vec<Backend> {
    match forced {
        Some(backend) => vec![backend],
        None if functions <= MOST_FUNCTIONS_BY_FENTRY && !frame_pointers => {
            vec![Backend::Fentry, Backend::KprobeMulti, Backend::Kprobe]
        }
        None => vec![Backend::KprobeMulti, Backend::Kprobe, Backend::Fentry],
    }
}

impl Plan<'_> {
    fn try_backend(&mut self, backend: Backend, hooks: &[usize]) -> Result<(), Error> {
        let unattached = |&hook: &usize| self.backends[hook].is_none();
        let hooks: Vec<usize> = hooks.iter().copied().filter(unattached).collect();
        let batches = match backend {
            Backend::KprobeMulti => self.attacher.batches(&hooks),
            _ => hooks.iter().map(|&hook| vec![hook]).collect(),
        };
        let (started, mut attached) = (Instant::now(), 0);
        for (tried, batch) in batches.iter().enumerate() {
            let done_before = self.done;
            self.try_batch(backend, batch)?;
            if self.done == done_before {
                continue;
            }
            attached += 1;
            if attached == BATCHES_TIMED_FOR_ESTIMATE && !self.force {
                // Detaching waits for the kernel as long as attaching does.
                let estimate = started.elapsed() * 2 * batches.len() as u32 / (tried as u32 + 1);
                if estimate > LONGEST_WAIT {
                    let sites = hooks.len();
                    return Err(Error::TooSlow { sites, estimate });
                }
            }
        }
        Ok(())
    }

    /// One bad function fails a whole batch, so a failed batch is halved until it stands alone.
    fn try_batch(&mut self, backend: Backend, hooks: &[usize]) -> Result<(), Error> {
        match self.attacher.attach(backend, hooks) {
            Err(refusal) if hooks.len() > 1 && !refusal.whole_backend => {
                let (low, high) = hooks.split_at(hooks.len() / 2);
                self.try_batch(backend, low)?;
                self.try_batch(backend, high)
            }
            result => self.record(backend, hooks, result),
        }
    }

    fn record(
        &mut self,
        backend: Backend,
        hooks: &[usize],
        result: Result<(), Refusal>,
    ) -> Result<(), Error> {
        for &hook in hooks {
            if let Err(refusal) = &result {
                let refusals = self.refusals.entry(hook).or_default();
                refusals.push((backend, refusal.clone()));
            } else {
                self.refusals.remove(&hook);
                self.backends[hook] = Some(backend);
                self.done += 1;
            }
        }
        self.progress.attaching(self.done, self.sites.len());
        match self.progress.cancelled() {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    /// A site that was asked for by name must attach. A glob needs only one of its own to.
    fn report_refusals(&mut self, kernel: &Kernel, forced: bool) -> Result<(), Error> {
        let mut refused = self.refusals.iter();
        let Some((&first, why)) = refused.clone().next() else {
            return Ok(());
        };
        let fatal = refused.find(|&(&hook, _)| self.done == 0 || !self.sites[hook].by_glob());
        if let Some((&hook, refusals)) = fatal {
            return Err(explain(kernel, &self.sites[hook], refusals, forced));
        }
        let (backend, refusal) = &why[0];
        self.progress.note(&format!(
            "skipped {} of {} matches that would not attach, such as `{}` ({backend}: {})",
            self.refusals.len(),
            self.sites.len(),
            self.sites[first],
            refusal.reason
        ));
        Ok(())
    }
}

fn doubt_note(kernel: &Kernel, selection: &Selection) -> Option<String> {
    let mut doubted = (selection.sites.iter().zip(&selection.bounds)).filter(|(site, bound)| {
        (bound.reads_arguments() || bound.at_return())
            && matches!(site, Site::Function(it) if kernel.doubts_prototype(it))
    });
    let (first, _) = doubted.next()?;
    let others = match doubted.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "BTF may give `{first}`{others} the prototype of another function of that name; \
         compare `kflame list -v` with the source"
    ))
}

fn explain(kernel: &Kernel, site: &Site, refusals: &[(Backend, Refusal)], forced: bool) -> Error {
    let lines: Vec<_> = refusals
        .iter()
        .map(|(backend, refusal)| format!("  {backend}: {}", refusal.reason))
        .collect();
    let lines = lines.join("\n");
    let (cause, next_step) = match site {
        Site::Function(_) if !forced && refusals.iter().all(|(_, it)| it.whole_backend) => {
            return Error::NoFunctionHooks {
                site: site.to_string(),
                reasons: lines,
            };
        }
        Site::Function(function) if kernel.is_traceable(function) == Some(false) => (
            "the kernel was built with no hook in this function, or has freed it",
            "hook one of its callers or callees; `kflame list` shows what can be hooked",
        ),
        Site::Function(_) if forced => (
            "that backend will not attach",
            "leave --backend out, and kflame takes one that does",
        ),
        _ => (
            "the kernel refuses it",
            "`kflame doctor` shows what this kernel allows",
        ),
    };
    Error::Hook {
        site: site.to_string(),
        reasons: format!("{cause}\n{lines}\n  {next_step}"),
    }
}
