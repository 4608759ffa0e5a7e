//! `kflame driver`: where a driver's time goes, running and asleep.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::ensure;
use kflame_analysis::Timed;
use kflame_kernel::{Driver, DriverOptions, Kernel, Site, printable};
use kflame_profile::Profile;
use kflame_profile::text::{counted, grouped};

use crate::args::{DriverArgs, HookArgs, OutputArgs, RunArgs, ScopeArgs, StackArgs, TimingArgs};
use crate::console;
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

#[derive(clap::Args)]
pub struct Args {
    /// A module, a driver in sysfs, or a device such as /dev/tpm0; with --follow-reload, also a .ko file
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,

    #[command(flatten)]
    driver: DriverArgs,
    #[command(flatten)]
    timing: TimingArgs,
    #[command(flatten)]
    stack: StackArgs<127>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    hooks: HookArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let hooks = args.hooks.options(&args.scope)?;
    let mut options = args.timing.options(hooks, &args.stack)?;
    let mut profile = Profile::new(options.metrics());
    profile.title = super::title("Time in", &args.names, &options.hooks);
    let extras = Extras {
        timeline: args.timing.slow.timeline.as_deref(),
        ..Extras::default()
    };
    let mut recording =
        Recording::prepare(profile, &args.output, &args.run, args.scope.pid, extras)?;

    let kernel = super::traceable_kernel()?;
    let drivers = args.drivers(&kernel)?;
    let sites = args.sites(&drivers)?;
    drivers.iter().for_each(|it| recording.mark_driver(it));
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
    let code = recording.record(
        |progress| Timed::start(&kernel, &sites, &options, None, progress),
        Timed::findings,
        Vec::new,
    )?;
    if args.hooks.follow_reload
        && let Ok(kernel) = Kernel::open()
    {
        let options = args.driver_options();
        let warnings = drivers
            .iter()
            .filter_map(|it| kernel.rebuild_warning(it, &options));
        warnings.for_each(|warning| console::warn(&warning));
    }
    Ok(code)
}

impl Args {
    fn driver_options(&self) -> DriverOptions {
        self.driver.options(self.output.vmlinux.as_deref())
    }

    fn drivers(&self, kernel: &Kernel) -> anyhow::Result<Vec<Driver>> {
        let mut drivers = Vec::new();
        for name in &self.names {
            let driver = match self.hooks.follow_reload {
                true => kernel.driver_or_await(name, &self.driver_options())?,
                false => kernel.driver(name, &self.driver_options())?,
            };
            console::say(&format!(
                "{}: {}, of which {} can be hooked; source: {}",
                printable(&driver.name),
                counted(driver.functions.len() as u64, "function"),
                grouped(driver.sites.len() as u64),
                driver.source
            ));
            driver.notes.iter().for_each(|note| console::note(note));
            drivers.push(driver);
        }
        Ok(drivers)
    }

    /// Each function once, though two names, or a name and a file, may stand for the same driver.
    fn sites(&self, drivers: &[Driver]) -> anyhow::Result<Vec<Site>> {
        let mut seen = HashSet::new();
        let all = drivers.iter().flat_map(|driver| &driver.sites);
        let sites: Vec<_> = all
            .filter(|it| seen.insert((it.name(), it.to_string())))
            .cloned()
            .collect();
        ensure!(
            !sites.is_empty(),
            "no function of `{}` can be hooked\n  \
             `kflame list --driver NAME` shows what was found, and --include adds to it",
            self.names.join("`, `")
        );
        Ok(sites)
    }
}
