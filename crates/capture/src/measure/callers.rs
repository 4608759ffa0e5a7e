//! Counts the stacks that reach a set of functions and tracepoints.

use kflame_filter::Expression;
use kflame_kernel::{Kernel, Site, Target};
use kflame_profile::{Accounting, Profile};

use crate::attach::try_backend;
use crate::bpf::RingThread;
use crate::error::Error;
use crate::options::{Backend, HookOptions, Progress, Silent, StackOptions, Transport};
use crate::session::losses::Remedies;
use crate::session::{Measure, Probes, Session};
use crate::sites::{HitPrograms, Hooked, Selection, Splits};
use crate::stacks::{Consumer, LoadedStacks, StackSetup, Tally, one_in};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernel_callers.bpf.o"));
const USER_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/callers.bpf.o"));

/// In every kernel, and never reached by a machine at work.
const QUIET_FUNCTION: &str = "kernel_restart";
const QUIET_TRACEPOINT: &str = "tp:oom:mark_victim";

#[derive(Clone, Debug, Default)]
pub struct CallersOptions {
    pub hooks: HookOptions,
    pub stacks: StackOptions,
    /// Split the profile by these values, outermost first.
    pub by: Vec<Expression>,
    /// Sum this in the profile's second metric.
    pub weight: Option<Expression>,
    /// `None` is `Counts`, or `Rows` where the kernel hides its addresses.
    pub transport: Option<Transport>,
    pub ring_bytes: Option<u32>,
}

/// It fills the profile's first metric.
pub struct Callers {
    hooked: Hooked,
    tally: Tally,
    transport: Transport,
}

impl Callers {
    pub fn start(
        kernel: &Kernel,
        sites: &[Site],
        options: &CallersOptions,
        progress: &mut dyn Progress,
    ) -> Result<Session<Self>, Error> {
        let (selection, loaded, transport) = load(kernel, sites, options, progress)?;
        let mut namer = loaded.namer(kernel, options.stacks.offsets)?;
        let tally = Tally::new(namer.hooked(&selection.sites), options.weight.is_some());
        let splits = Splits::new(&selection.bounds, &options.by, 0)?;
        let consumer = Consumer::new(&loaded, namer, splits)?;
        let LoadedStacks {
            mut probes, areas, ..
        } = loaded;
        let consumer = RingThread::start(&probes.object, consumer)?;
        let (programs, hooks) = (programs(&selection), &options.hooks);
        let callers = Self {
            hooked: Hooked::attach(kernel, &mut probes, areas, &programs, hooks, progress)?,
            tally,
            transport,
        };
        Session::start(probes, consumer, callers, progress)
    }
}

fn programs(selection: &Selection) -> HitPrograms<'_> {
    HitPrograms {
        selection,
        takes_stacks: true,
    }
}

fn load(
    kernel: &Kernel,
    sites: &[Site],
    options: &CallersOptions,
    progress: &mut dyn Progress,
) -> Result<(Selection, LoadedStacks, Transport), Error> {
    let CallersOptions {
        hooks, stacks, by, ..
    } = options;
    let mut query = Splits::query(hooks.filter.as_ref(), by);
    query.operands.extend(options.weight.clone());
    let selection = Selection::alike(kernel, sites, &query, progress)?;
    let elf = if stacks.user { USER_OBJECT } else { OBJECT };
    let mut setup = StackSetup::new(kernel, elf, &hooks.scope)?;
    setup.hook(&programs(&selection))?;
    setup.settings.weighs = options.weight.is_some().into();
    setup.columns += usize::from(options.weight.is_some());
    setup.settings.measure_below = one_in(hooks.every);
    let transport = setup.count_stacks(stacks, options.transport, options.ring_bytes, progress)?;
    Ok((selection, setup.load()?, transport))
}

impl Measure for Callers {
    type Consumer = Consumer;

    fn account(&mut self, probes: &Probes, consumer: &RingThread<Consumer>) -> Accounting {
        let news = consumer.reader().buckets.take_news();
        self.tally.update(news, &self.hooked.areas);
        let hits = self.tally.hits_by_hook();
        Accounting {
            transport: self.transport.to_string(),
            ..self.hooked.accounting(probes, hits, hits.iter().sum())
        }
    }

    fn add_to(&mut self, profile: &mut Profile) {
        self.tally.add_to(profile, self.hooked.every);
    }

    fn finish(&mut self, _: &Probes, consumer: &mut Consumer, _: &mut Accounting) -> Vec<String> {
        consumer.final_warnings(&self.hooked.areas)
    }

    fn losses(&self, probes: &Probes) -> Vec<String> {
        let (ring_size, depth) = (true, true);
        self.hooked.losses(probes, Remedies { ring_size, depth })
    }
}

pub struct BackendReport {
    pub backend: Backend,
    /// If it attaches, what speaks against it. If not, why not.
    pub result: Result<Option<String>, String>,
}

/// Attaches the programs of a default run with each backend, but never has them count.
pub fn probe_backends(kernel: &Kernel) -> Vec<BackendReport> {
    let backends = [
        (Backend::Fentry, QUIET_FUNCTION),
        (Backend::Kprobe, QUIET_FUNCTION),
        (Backend::KprobeMulti, QUIET_FUNCTION),
        (Backend::Tracepoint, QUIET_TRACEPOINT),
    ];
    let report = |(backend, target)| BackendReport {
        backend,
        result: probe(kernel, backend, target)
            .map_err(|it| it.lines().next().unwrap_or_default().into()),
    };
    backends.map(report).into()
}

fn probe(kernel: &Kernel, backend: Backend, target: &str) -> Result<Option<String>, String> {
    let target = target.parse::<Target>().map_err(|it| it.to_string())?;
    let sites = kernel
        .resolve(&[target])
        .map_err(|it| it.to_string())?
        .sites;
    let mut options = CallersOptions::default();
    options.stacks.depth = 8;
    let (selection, loaded, _) =
        load(kernel, &sites, &options, &mut Silent).map_err(|it| it.to_string())?;
    try_backend(
        kernel,
        &loaded.probes.object,
        &programs(&selection),
        backend,
    )
}
