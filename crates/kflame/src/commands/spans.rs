//! What `leaks` and `locks` share: spans whose hooks are fixed.

use std::process::ExitCode;

use kflame_analysis::{SpanRun, Spanned, Subject, Table};
use kflame_capture::{HookOptions, SpanKind, SpanOptions};
use kflame_kernel::{DriverOptions, Kernel};
use kflame_profile::Profile;

use crate::args::{self, OutputArgs, RunArgs, ScopeArgs, SplitArgs, StackArgs};
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Keep only the stacks that pass through this driver; repeatable
    #[arg(long = "driver", value_name = "NAME")]
    drivers: Vec<String>,

    /// Let --driver name a module that is not loaded yet, or its .ko file
    #[arg(long)]
    follow_reload: bool,

    /// Count only hits for which this is true, such as '$comm == "fio"'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,

    #[command(flatten)]
    split: SplitArgs,
    #[command(flatten)]
    stack: StackArgs<32>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn options(&self, kind: SpanKind, most_open: u32) -> anyhow::Result<SpanOptions> {
        let (by, stacks) = self.split.options(self.stack.options())?;
        Ok(SpanOptions {
            kind,
            // No hook is on a module, so none has to wait for one.
            hooks: HookOptions {
                scope: self.scope.scope(),
                filter: self.filter.as_deref().map(args::expression).transpose()?,
                ..HookOptions::default()
            },
            stacks,
            by,
            most_open,
            older_than: None,
            slower_than: None,
        })
    }

    /// `profile` is empty, with its title and its default orientation.
    pub fn record<S: Subject>(
        &self,
        run: &RunArgs,
        mut profile: Profile,
        subject: S,
        mut options: SpanOptions,
        table: Option<Table>,
    ) -> anyhow::Result<ExitCode> {
        let start = if self.drivers.is_empty() { "" } else { " in" };
        profile.title = super::title(
            &format!("{}{start}", profile.title),
            &self.drivers,
            &options.hooks,
        );
        let extras = Extras {
            table: table.is_some(),
            only_text: matches!(table, Some(Table::Json)),
            ..Extras::default()
        };
        let mut recording = Recording::prepare(profile, &self.output, run, self.scope.pid, extras)?;
        let mut kernel = super::traceable_kernel()?;
        if self.drivers.is_empty() {
            kernel = kernel.with_kallsyms_from(kflame_capture::open_kallsyms);
        }
        let drivers = self.drivers.iter().map(|it| self.driver(&kernel, it));
        let drivers: Vec<_> = drivers.collect::<Result<_, _>>()?;
        drivers.iter().for_each(|it| recording.mark_driver(it));
        recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
        let run = SpanRun {
            subject,
            options,
            drivers,
            table,
        };
        recording.record(
            |progress| Spanned::start(&kernel, run, progress),
            Spanned::findings,
            Vec::new,
        )
    }

    fn driver(
        &self,
        kernel: &Kernel,
        name: &str,
    ) -> Result<kflame_kernel::Driver, kflame_kernel::Error> {
        let options = DriverOptions {
            vmlinux: self.output.vmlinux.clone(),
            ..DriverOptions::default()
        };
        match self.follow_reload {
            true => kernel.driver_or_await(name, &options),
            false => kernel.driver(name, &options),
        }
    }
}
