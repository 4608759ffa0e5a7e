//! `kflame bpf top`

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use kflame_analysis::Findings;
use kflame_bpfprog::top::{Flame, Watcher};
use kflame_capture::{Capture, Progress};
use kflame_kernel::Kernel;
use kflame_profile::text::{counted, elapsed};
use kflame_profile::{Metric, Profile};
use kflame_views::terminal::LiveText;

use super::Rate;
use crate::args::{OutputArgs, RunArgs, When};
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};
use crate::{console, exit};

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
    let (output, samples) = (&args.output, args.takes_samples()?);
    let mut profile = Profile::new(vec![Metric::count("samples")]);
    let hertz = samples.then(|| args.rate.hertz());
    if let Some(hertz) = hertz {
        profile.title = format!("Samples of BPF programs and their callees, at {hertz} Hz");
    }
    let takes_stdout = output.output.iter().any(|it| it.as_os_str() == "-")
        || samples && output.output.is_empty() && output.serve.is_none();
    let extras = Extras {
        table: !takes_stdout,
        only_text: true,
        without_hits: !samples,
        ..Extras::default()
    };
    let mut recording = Recording::prepare(profile, output, &args.run, None, extras)?;
    let (kernel, mut offsets, end) = (Kernel::open()?, args.offsets, recording.ender());
    recording.add_inlines(&kernel, Innermost::Sampled, &mut offsets)?;
    // A live table would overwrite what COMMAND prints.
    let is_live =
        !takes_stdout && !args.json && !args.run.has_command() && console::can_draw(io::stdout());
    let on_q = console::can_draw(io::stdin()).then_some(end);
    let attach = |_: &mut dyn Progress| {
        let flame = hertz.map(|hertz| Flame::start(kernel.symbols_shared()?, hertz, offsets));
        Ok(Top {
            watcher: Watcher::start(flame.transpose()?)?,
            key: if on_q.is_some() { "q" } else { "Ctrl-C" },
            screen: is_live.then(|| LiveText::open(on_q)).transpose()?,
            interval: output.interval,
            started: Instant::now(),
        })
    };
    let findings = |top: &mut Top, _: &Profile| {
        let (mut findings, table) = (Findings::default(), top.watcher.table(args.json));
        match takes_stdout {
            true => findings.lines.push(table),
            false => findings.table = table,
        }
        findings.lines.extend(top.watcher.remarks());
        findings
    };
    recording.record(attach, findings, Vec::new)
}

impl Args {
    fn takes_samples(&self) -> anyhow::Result<bool> {
        let output = &self.output;
        if !output.output.is_empty() || output.serve.is_some() || output.format.is_some() {
            return Ok(true);
        }
        let needs_samples = [
            ("-F", self.rate.frequency.is_some()),
            ("--offsets", self.offsets),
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
            None => Ok(false),
        }
    }
}

struct Top {
    watcher: Watcher,
    /// The key that ends the run.
    key: &'static str,
    screen: Option<LiveText>,
    interval: Duration,
    started: Instant,
}

impl Capture for Top {
    fn attached(&self) -> String {
        self.watcher.attached()
    }

    fn collect(&mut self, profile: &mut Profile) {
        self.watcher.collect(profile);
        if let Some(screen) = &mut self.screen {
            let (table, rows) = self.watcher.recent_table();
            screen.replace(&format!(
                "{} in the last {}; {} gives the totals of {}\n{table}",
                counted(rows as u64, "program"),
                elapsed(self.interval),
                self.key,
                elapsed(self.started.elapsed()),
            ));
        }
    }

    fn stop(&mut self) {
        self.screen = None;
        self.watcher.stop();
    }

    fn losses(&self) -> Vec<String> {
        self.watcher.losses()
    }
}
