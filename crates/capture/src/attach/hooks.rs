//! The programs of one request, once they are attached.

use std::collections::BTreeMap;

use kflame_kernel::{Kernel, Site};

use super::attacher::{Attacher, Request};
use super::attachments::{Attachments, Misses};
use super::kinds::Flaw;
use super::modules::{self, Unpinned};
use super::plan::Plan;
use super::programs::Programs;
use crate::bpf::Loaded;
use crate::error::{During, Error};
use crate::options::{Backend, HookOptions, Progress};

/// A site's index in the list is its hook number. Dropping detaches.
pub(crate) struct Hooks {
    attachments: Attachments,
    unpinned: Unpinned,
    /// For each site; `None` if a glob chose it and it would not attach.
    backends: Vec<Option<Backend>>,
    flaws: Vec<(Backend, Flaw)>,
    is_forced: bool,
    /// Hooks miss calls while they are being attached, too. Those do not count.
    misses_at_start: Misses,
}

impl Hooks {
    pub fn attach(
        kernel: &Kernel,
        object: &Loaded,
        programs: &dyn Programs,
        options: &HookOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let sites = programs.sites();
        let is_unreached =
            |it: &&Site| it.is_inside() && options.backend.is_some_and(|it| it != Backend::Kprobe);
        if let Some(site) = sites.iter().find(is_unreached) {
            return Err(Error::Hook {
                site: site.to_string(),
                reasons: "only a kprobe can go inside a function\n  leave --backend out".into(),
            });
        }
        let request = Request {
            kernel,
            programs,
            backend: options
                .follow_reload
                .then_some(Backend::Kprobe)
                .or(options.backend),
            follow_reload: options.follow_reload,
        };
        let mut attacher = Attacher::new(&request, object);
        if options.follow_reload {
            let definitions = attacher.attachments.definitions(kernel);
            definitions.during("define the kprobes of --follow-reload")?;
        }
        let mut plan = Plan::carry_out(attacher, options.force, progress)?;
        plan.report_refusals(kernel, options.backend.is_some())?;
        let mut hooks = Self {
            unpinned: Unpinned::watch(
                if options.follow_reload { &[] } else { sites },
                &plan.backends,
                options.offers_follow_reload,
            ),
            attachments: plan.attacher.attachments,
            backends: plan.backends,
            flaws: plan.flaws,
            is_forced: options.backend.is_some(),
            misses_at_start: Misses::default(),
        };
        if let Some(note) = modules::pin_note(sites, &hooks.backends, options.offers_follow_reload)
        {
            progress.note(&note);
        }
        hooks.count_misses_from_now();
        Ok(hooks)
    }

    pub fn is_attached(&self, hook: usize) -> bool {
        self.backends[hook].is_some()
    }

    /// The one that most sites have.
    pub fn main_backend(&self) -> Option<Backend> {
        let counts = self.site_counts().into_iter();
        counts
            .max_by_key(|&(_, count)| count)
            .map(|(backend, _)| backend)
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
        Some(self.misses()?.calls())
    }

    /// Those of the missed calls that found no return slot free.
    pub fn missed_for_slots(&self) -> u64 {
        self.misses().map_or(0, Misses::without_slot)
    }

    fn misses(&self) -> Option<Misses> {
        Some(self.attachments.misses()?.since(self.misses_at_start))
    }

    pub fn count_misses_from_now(&mut self) {
        self.misses_at_start = self.attachments.misses().unwrap_or_default();
    }

    /// How these hooks lose calls that others would see, and on a second line the way out.
    pub fn inexactness(&self) -> Option<String> {
        let (backend, flaw) = self.flaws.first()?;
        let way_out = match self.is_forced && *backend != Backend::Tracepoint {
            true => "leave --backend out, and kflame takes an exact hook",
            false => {
                "an exact hook would not attach; `kflame doctor` shows what this kernel allows"
            }
        };
        Some(format!(
            "the {backend} hook is not exact here: {flaw}\n  {way_out}"
        ))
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
