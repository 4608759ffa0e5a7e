//! Fits the user's expressions to each site, and leaves out the sites that they do not fit.

use kflame_filter::{Bound, Compiler, Query};
use kflame_kernel::{Kernel, Site};

use crate::error::Error;
use crate::options::Progress;

const MISFITS_NAMED: usize = 12;

/// The sites to hook. A site's index is its hook number.
#[derive(Default)]
pub(crate) struct Selection {
    pub sites: Vec<Site>,
    pub bounds: Vec<Bound>,
    /// For each site, its place among those that were wanted.
    pub places: Vec<usize>,
    /// Whether a return kprobe would need the arguments that its function was called with.
    pub saves_arguments: bool,
}

impl Selection {
    /// A site that was asked for by name must fit, unless it is a clone of one that does.
    pub fn new<'a>(
        kernel: &Kernel,
        wanted: impl IntoIterator<Item = (&'a Site, &'a Query)>,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let compiler = Compiler::new(kernel);
        let mut fitting = Self::default();
        let mut misfits = Vec::new();
        for (place, (site, query)) in wanted.into_iter().enumerate() {
            match compiler.bind(query, site) {
                Ok(bound) => {
                    fitting.sites.push(site.clone());
                    fitting.bounds.push(bound);
                    fitting.places.push(place);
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
            let (left_out, all) = (misfits.len(), misfits.len() + fitting.sites.len());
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

    /// With the same query on all sites.
    pub fn alike(
        kernel: &Kernel,
        sites: &[Site],
        query: &Query,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        Self::new(kernel, sites.iter().map(|site| (site, query)), progress)
    }

    /// The room that the values of any one hit need.
    pub fn value_bytes(&self) -> usize {
        let sizes = self.bounds.iter().map(|bound| bound.layout().bytes());
        sizes.max().unwrap_or(0)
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

#[cfg(test)]
mod tests {
    use kflame_filter::Values;
    use kflame_kernel::Function;

    use super::*;
    use crate::options::Silent;

    #[test]
    fn each_site_can_have_its_own_expressions() {
        let site = |name: &str| {
            Site::Function(Function {
                name: name.into(),
                module: None,
                address: 0,
                namesake: None,
                offset: 0,
                unique_name: true,
                by_glob: false,
            })
        };
        let query = |text: &str| Query {
            values: Values::These(vec![text.parse().unwrap()]),
            value_bytes: 16,
            ..Query::default()
        };
        let (sites, queries) = (
            ["vfs_read", "vfs_write"].map(site),
            ["$cpu", "$retval"].map(query),
        );
        let kernel = Kernel::open().unwrap();
        let selection = Selection::new(&kernel, sites.iter().zip(&queries), &mut Silent).unwrap();
        let at_return: Vec<_> = selection.bounds.iter().map(Bound::at_return).collect();
        assert_eq!(at_return, [false, true]);
    }
}
