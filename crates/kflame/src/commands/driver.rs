//! `kflame driver`: where a driver's time goes, running and asleep.

use std::process::ExitCode;

use anyhow::ensure;
use kflame_kernel::{Kernel, Site};
use kflame_profile::Profile;
use kflame_profile::text::{counted, grouped};

use crate::args::{
    DriverArgs, HookArgs, Orient, OutputArgs, RunArgs, ScopeArgs, StackArgs, TimingArgs,
};
use crate::console;
use crate::run::{Extras, Recording};
use crate::timed::Timed;

#[derive(clap::Args)]
pub struct Args {
    /// A module, a driver in sysfs, or a device such as /dev/tpm0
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
    let options = args.timing.options(hooks, &args.stack)?;
    let mut profile = Profile::new(options.metrics());
    profile.title = super::title("Time in", &args.names, &options.hooks);
    let recording = Recording::prepare_with(
        profile,
        &args.output,
        Orient::Callees,
        &args.run,
        args.scope.pid,
        Extras {
            table: false,
            timeline: args.timing.timeline.as_deref(),
        },
    )?;

    let kernel = Kernel::open()?;
    kernel.preflight()?;
    let sites = args.sites(&kernel)?;
    recording.record(
        |progress| Timed::start(&kernel, &sites, &options, None, progress),
        Vec::new,
    )
}

impl Args {
    /// Each function once, though two names may stand for the same driver.
    fn sites(&self, kernel: &Kernel) -> anyhow::Result<Vec<Site>> {
        let mut sites = Vec::new();
        for name in &self.names {
            let driver = match self.hooks.follow_reload && name.ends_with(".ko") {
                true => kernel.driver_in_file(name.as_ref(), &self.driver.options())?,
                false => kernel.driver(name, &self.driver.options())?,
            };
            console::say(&format!(
                "{}: {}, of which {} can be hooked; source: {}",
                driver.name,
                counted(driver.functions.len() as u64, "function"),
                grouped(driver.sites.len() as u64),
                driver.source
            ));
            driver.notes.iter().for_each(|note| console::note(note));
            for site in driver.sites {
                if !sites.contains(&site) {
                    sites.push(site);
                }
            }
        }
        ensure!(
            !sites.is_empty(),
            "no function of `{}` can be hooked\n  \
             `kflame list --driver NAME` shows what was found, and --include adds to it",
            self.names.join("`, `")
        );
        Ok(sites)
    }
}
