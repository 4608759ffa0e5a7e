//! `kflame bpf top`: how often each program runs and for how long, and where that time goes.

mod flame;
mod screen;
mod table;
mod watch;
mod watcher;

use std::process::ExitCode;

use kflame_profile::{Metric, Profile};

use self::screen::Screen;
use self::watcher::Watcher;
use super::Rate;
use crate::args::{Orient, OutputArgs, RunArgs, When};
use crate::run::{Extras, Findings, Lifetime, Recording, Source};
use crate::{console, exit, output};

#[derive(clap::Args)]
#[command(mut_arg("output", |it| it.help(
    "Also sample, and write a flame graph of the programs and their callees: a .svg, .html, .pb.gz \
     or .folded file, or `-` for folded text; repeatable"
)))]
pub struct Args {
    /// Print one JSON object for each program, at the end
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    rate: Rate,

    /// Keep call sites apart, as `name+0x25`
    #[arg(long)]
    offsets: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let output = &args.output;
    if !output.output.is_empty() || output.serve.is_some() || output.format.is_some() {
        return count_and_sample(args);
    }
    let needs_samples = [
        ("-F", args.rate.frequency.is_some()),
        ("--offsets", args.offsets),
        ("--summary", output.summary.is_some()),
        ("--metric", output.metric.is_some()),
        ("--orient", output.orient.is_some()),
        ("--vmlinux", output.vmlinux.is_some()),
        ("--inlines", output.inlines == When::Always),
    ];
    match needs_samples.iter().find(|it| it.1) {
        Some((flag, _)) => Err(exit::Kind::Usage.error(format!(
            "{flag} is for the flame graph\n  add -o FILE or --serve"
        ))),
        None => count(args),
    }
}

impl Args {
    /// A live table would overwrite what COMMAND prints.
    fn screen(&self, has_stdout: bool) -> Option<Screen> {
        let is_wanted = has_stdout && !self.json && !self.run.has_command();
        is_wanted.then(|| Screen::open(self.output.interval))?
    }
}

fn count(args: &Args) -> anyhow::Result<ExitCode> {
    let lifetime = Lifetime::prepare(&args.run, None)?;
    let mut watcher = Watcher::start(None, args.screen(true))?;
    console::say(&format!("attached to {}", watcher.attached));
    let mut running = lifetime.start(true)?;
    running.wait();
    watcher.stop();
    running.ask_command_to_end();
    let printed = output::print(&watcher.table(args.json));
    let code = running.finish();
    watcher.remarks().iter().for_each(|it| console::say(it));
    printed.map(|()| code)
}

fn count_and_sample(args: &Args) -> anyhow::Result<ExitCode> {
    let output = &args.output;
    let hertz = args.rate.hertz();
    let mut profile = Profile::new(vec![Metric::count("samples")]);
    profile.title = format!("Samples of BPF programs and their callees, at {hertz} Hz");
    let takes_stdout = output.output.iter().any(|it| it.as_os_str() == "-")
        || output.output.is_empty() && output.serve.is_none();
    let extras = Extras {
        table: !takes_stdout,
        only_text: true,
        ..Extras::default()
    };
    let mut recording =
        Recording::prepare_with(profile, output, Orient::Callees, &args.run, None, extras)?;
    let mut offsets = args.offsets;
    let kernel = kflame_kernel::Kernel::open()?;
    recording.add_inlines(&kernel, crate::inlines::Innermost::Sampled, &mut offsets)?;
    let attach = |_: &mut dyn kflame_capture::Progress| {
        let flame = flame::Flame::start(kernel.symbols_shared()?, hertz, offsets)?;
        Ok(Sampling {
            watcher: Watcher::start(Some(flame), args.screen(!takes_stdout))?,
            as_json: args.json,
            takes_stdout,
            lost: 0,
        })
    };
    recording.record(attach, Vec::new)
}

struct Sampling {
    watcher: Watcher,
    as_json: bool,
    takes_stdout: bool,
    lost: u64,
}

impl Source for Sampling {
    fn losses(&self) -> Vec<String> {
        let lost = kflame_profile::text::counted(self.lost, "sample");
        let warning = format!("the result lacks {lost} that found the ring full\n  lower -F");
        Vec::from_iter((self.lost > 0).then_some(warning))
    }

    fn attached(&self) -> String {
        self.watcher.attached.clone()
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.watcher.add_samples_to(profile);
        self.lost = profile.accounting.lost;
    }

    fn stop(&mut self) {
        self.watcher.stop();
    }

    fn findings(&mut self, _: &Profile) -> Findings {
        let mut findings = Findings::default();
        let table = self.watcher.table(self.as_json);
        match self.takes_stdout {
            true => findings.lines.push(table),
            false => findings.table = table,
        }
        findings.lines.extend(self.watcher.remarks());
        findings
    }
}
