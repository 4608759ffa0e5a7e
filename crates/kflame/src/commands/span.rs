//! `kflame span`: how long from one hook to another, for the same request, and who began it.

use std::process::ExitCode;
use std::slice;

use kflame_analysis::{Requests, SpanRun, Spanned, Subject, Table};
use kflame_capture::{SpanHook, SpanKind, SpanOptions, SpanPart};
use kflame_kernel::Target;
use kflame_profile::{Orientation, Profile};

use super::sites;
use crate::args::{
    self, HookArgs, OutputArgs, RunArgs, ScopeArgs, SpanArgs, SplitArgs, StackArgs, TimelineArgs,
    WeightArgs,
};
use crate::exit;
use crate::inlines::Innermost;
use crate::run::{Extras, Recording};

const MOST_OPEN: u32 = 1 << 16;

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help(super::ALSO_WRITE)))]
pub struct Args {
    /// Where a span begins: any target of `kflame callers`
    begin: Target,

    /// Where it ends
    end: Target,

    /// What joins the two, such as 'rq' or 'dev,sector'. With `$retval`, the hook is at the return
    #[arg(long, value_name = "EXPR,...", allow_hyphen_values = true)]
    key: String,

    /// The same values, as END has them [default: those of --key]
    #[arg(long, value_name = "EXPR,...", allow_hyphen_values = true)]
    end_key: Option<String>,

    /// End a span only where this is true. --where and the scope apply to BEGIN
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    end_where: Option<String>,

    /// After the table, draw each row's histogram
    #[arg(long)]
    histogram: bool,

    /// Print one JSON object for each row, with its histogram
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    split: SplitArgs,
    #[command(flatten)]
    weight: WeightArgs,
    #[command(flatten)]
    open: SpanArgs,
    #[command(flatten)]
    slow: TimelineArgs,
    #[command(flatten)]
    stack: StackArgs<32>,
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
    let name = format!("{} -> {}", args.begin, args.end);
    let mut options = args.options(&name)?;
    let key = args::expression_list(&args.key)?;
    let end_key = args::expression_list(args.end_key.as_ref().unwrap_or(&args.key))?;
    if key.len() != end_key.len() {
        let (one, other) = (key.len(), end_key.len());
        return Err(exit::Kind::Usage.error(format!(
            "--key has {one} and --end-key has {other} values\n  give both the same values, in the same order"
        )));
    }
    let end_filter = args
        .end_where
        .as_deref()
        .map(args::expression)
        .transpose()?;
    let sides = [
        (
            &args.begin,
            SpanPart::Begins,
            options.hooks.filter.clone(),
            args.weight.expression()?,
            key,
        ),
        (&args.end, SpanPart::Ends, end_filter, None, end_key),
    ];
    let mut subject = Requests {
        name,
        hooks: Vec::new(),
        unit: args.weight.unit(),
    };
    let mut profile = Profile::new(subject.metrics());
    profile.title = super::title("Spans", &[&subject.name], &options.hooks);
    profile.orientation = Orientation::Callers;
    let extras = Extras {
        table: true,
        only_text: args.json,
        timeline: args.slow.timeline.as_deref(),
        ..Extras::default()
    };
    let mut recording =
        Recording::prepare(profile, &args.output, &args.run, args.scope.pid, extras)?;
    if !recording.shows_stacks() {
        (options.stacks.depth, options.stacks.user) = (1, false);
    }

    let kernel = sites::kernel_for(&[args.begin.clone(), args.end.clone()])?;
    for (target, part, filter, weight, key) in sides {
        for site in sites::places(
            &kernel,
            slice::from_ref(target),
            &options.hooks,
            args.output.vmlinux.as_deref(),
        )? {
            let (filter, weight, key) = (filter.clone(), weight.clone(), key.clone());
            subject.hooks.push(SpanHook {
                site,
                part,
                filter,
                weight,
                key,
            });
        }
    }
    recording.add_inlines(&kernel, Innermost::Calling, &mut options.stacks.offsets)?;
    let table = Some(Table::new(args.json, args.histogram.then(|| "wall".into())));
    let run = SpanRun {
        subject,
        options,
        drivers: Vec::new(),
        table,
    };
    recording.record(
        |progress| Spanned::start(&kernel, run, progress),
        Spanned::findings,
        Vec::new,
    )
}

impl Args {
    fn options(&self, name: &str) -> anyhow::Result<SpanOptions> {
        let (by, stacks) = self.split.options(self.stack.options())?;
        Ok(SpanOptions {
            kind: SpanKind::Requests,
            hooks: self.hooks.options(&self.scope)?,
            stacks,
            by,
            most_open: self.open.max_open.unwrap_or(MOST_OPEN),
            older_than: self.open.older_than,
            slower_than: self.slow.slower_than.map(|it| (it, name.into())),
        })
    }
}
