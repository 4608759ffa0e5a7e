//! Fits the user's expressions to each site, and leaves out the sites that they do not fit.

use kflame_filter::{Bound, Compiler, Insn, Query};
use kflame_kernel::{Kernel, Site};

use crate::error::Error;
use crate::options::Progress;

const MISFITS_NAMED: usize = 12;

/// The sites to hook. A site's index is its hook number.
pub(crate) struct Selection {
    pub sites: Vec<Site>,
    pub bounds: Vec<Bound>,
    /// Set if both the entry and the return of each function are hooked.
    pub timed: Option<Timed>,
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
        Ok(fitting)
    }

    /// The room that the values of any one hit need.
    pub fn value_bytes(&self) -> usize {
        let sizes = self.bounds.iter().map(|bound| bound.layout().bytes());
        sizes.max().unwrap_or(0)
    }

    /// Whether a return kprobe would need the arguments that its function was called with.
    pub fn saves_arguments(&self) -> bool {
        self.bounds
            .iter()
            .any(|it| it.at_return() && it.reads_arguments())
    }

    fn has_original_of(&self, site: &Site) -> bool {
        let original = site.name().split_once('.').map(|(base, _)| base);
        self.sites
            .iter()
            .any(|it| Some(it.name()) == original && it.module() == site.module())
    }
}
