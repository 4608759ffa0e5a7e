//! Fits the user's expressions to each site, and leaves out the sites that they do not fit.

use kflame_filter::{Bound, Compiler, Insn, Probe, Query};
use kflame_kernel::{Kernel, Site};

use crate::error::Error;
use crate::hook::{Code, Programs, Refusal, Role};
use crate::options::Progress;

const MISFITS_NAMED: usize = 12;

/// The sites to hook. A site's index is its hook number.
pub(crate) struct Selection {
    pub sites: Vec<Site>,
    pub bounds: Vec<Bound>,
    /// Set if both the entry and the return of each function are hooked.
    pub timed: Option<Timed>,
    pub takes_stacks: bool,
    saves_arguments: bool,
}

pub(crate) struct Timed {
    /// Code that tells a hard interrupt from a softirq, where the kernel allows that.
    pub in_hard_interrupt: Option<Vec<Insn>>,
}

impl Selection {
    /// A site that was asked for by name must fit, unless it is a clone of one that does.
    pub fn new(
        kernel: &Kernel,
        sites: &[Site],
        query: &Query,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let compiler = Compiler::new(kernel);
        let mut fitting = Self {
            sites: Vec::new(),
            bounds: Vec::new(),
            timed: None,
            takes_stacks: false,
            saves_arguments: false,
        };
        let mut misfits = Vec::new();
        for site in sites {
            match compiler.bind(query, site) {
                Ok(bound) => {
                    fitting.sites.push(site.clone());
                    fitting.bounds.push(bound);
                }
                Err(error) => misfits.push((site, error)),
            }
        }

        let is_spare = |site: &Site| site.by_glob() || fitting.has_original_of(site);
        let fatal = misfits.iter().position(|(site, _)| !is_spare(site));
        if let Some(index) = fatal.or(fitting.sites.is_empty().then_some(0))
            && index < misfits.len()
        {
            return Err(misfits.swap_remove(index).1.into());
        }
        if !misfits.is_empty() {
            let (left_out, all) = (misfits.len(), sites.len());
            let mut note = format!(
                "the expression does not fit {left_out} of {all} sites, which are not hooked:"
            );
            for (site, error) in misfits.iter().take(MISFITS_NAMED) {
                note += &format!("\n  {site}: {}", error.summary());
            }
            if let Some(more @ 1..) = left_out.checked_sub(MISFITS_NAMED) {
                note +=
                    &format!("\n  and {more} more; `targets` in --summary lists those that are");
            }
            progress.note(&note);
        }
        if let Some(note) = fitting.doubt_note(kernel) {
            progress.note(&note);
        }
        let needs_saving = |it: &Bound| it.at_return() && it.reads_arguments();
        fitting.saves_arguments = fitting.bounds.iter().any(needs_saving);
        Ok(fitting)
    }

    /// The room that the values of any one hit need.
    pub fn value_bytes(&self) -> usize {
        let sizes = self.bounds.iter().map(|bound| bound.layout().bytes());
        sizes.max().unwrap_or(0)
    }

    /// Whether a return kprobe would need the arguments that its function was called with.
    pub fn saves_arguments(&self) -> bool {
        self.saves_arguments
    }

    fn doubt_note(&self, kernel: &Kernel) -> Option<String> {
        let mut doubted = (self.sites.iter().zip(&self.bounds)).filter(|(site, bound)| {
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

    fn has_original_of(&self, site: &Site) -> bool {
        let original = site.name().split_once('.').map(|(base, _)| base);
        self.sites
            .iter()
            .any(|it| Some(it.name()) == original && it.module() == site.module())
    }
}

impl Programs for Selection {
    fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn template(&self, hook: usize, role: Role) -> Option<&'static str> {
        let (bound, is_timed) = (&self.bounds[hook], self.timed.is_some());
        let Site::Tracepoint(tracepoint) = &self.sites[hook] else {
            return match (role, bound.at_return()) {
                (Role::Fentry, false) | (Role::Fexit, true) => Some("kflame_fentry"),
                (Role::Entry, false) => Some("kflame_kprobe"),
                (Role::Entry, true) if self.saves_arguments => Some("kflame_save"),
                (Role::Return, true) => Some("kflame_return"),
                (Role::Session, true) => Some("kflame_session"),
                (Role::Fexit, _) if is_timed => Some("kflame_fexit"),
                (Role::Return, _) if is_timed => Some("kflame_leave"),
                (Role::Session, _) if is_timed => Some("kflame_timed"),
                _ => None,
            };
        };
        let is_syscall = tracepoint.category == "syscalls";
        let is_raw = !is_syscall && !bound.reads_record();
        let is_exit = tracepoint.name.starts_with("sys_exit");
        match role {
            Role::RawTracepoint if is_raw => Some("kflame_raw_tp"),
            Role::Iterator if is_raw => Some("kflame_iter"),
            Role::SyscallEntry if is_syscall && !is_exit => Some("kflame_sysenter"),
            Role::SyscallExit if is_syscall && is_exit => Some("kflame_sysexit"),
            Role::TraceEvent if !bound.reads_arguments() => Some("kflame_event"),
            _ => None,
        }
    }

    fn code(&self, hook: usize, role: Role) -> Result<Code, Refusal> {
        let bound = &self.bounds[hook];
        let code = match (role, bound.at_return()) {
            (Role::Fexit | Role::Return, false) | (Role::Entry, true) => return Ok(Code::default()),
            (Role::Fentry, _) => Code::new(bound, Probe::Fentry)?,
            (Role::Fexit, true) => Code::new(bound, Probe::Fexit)?,
            (Role::Entry | Role::Session, false) => Code::new(bound, Probe::Kprobe)?,
            (Role::Return | Role::Session, true) => {
                Code::new(bound, Probe::Saved)?.filtering_late()
            }
            (Role::RawTracepoint, _) => Code::new(bound, Probe::RawTracepoint)?,
            (Role::Iterator, _) => Code::new(bound, Probe::TracepointIterator)?,
            (Role::SyscallEntry | Role::SyscallExit, _) => {
                Code::new(bound, Probe::TraceEvent)?.filtering_late()
            }
            (Role::TraceEvent, _) => Code::new(bound, Probe::TraceEvent)?,
        };
        Ok(match &self.timed {
            Some(timed) => code.with_late_filter(timed.in_hard_interrupt.clone()),
            None => code,
        })
    }

    fn unwind(&self) -> bool {
        self.takes_stacks
    }

    fn have_parts(&self) -> bool {
        let is_part = |site: &Site| matches!(site, Site::Function(it) if it.is_part());
        self.timed.is_none() && self.sites.len() > 1 && self.sites.iter().any(is_part)
    }
}
