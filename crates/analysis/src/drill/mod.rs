//! `cost --drill`: time a function and its callees, descend into the costliest, and repeat.

mod code;
mod rounds;
mod sampling;
mod split;

use std::time::Duration;

use anyhow::{Context, anyhow};
use kflame_capture::{Capture, Progress, Timing, TimingOptions};
use kflame_formats::json_line;
use kflame_kernel::{Function, FunctionTarget, Kernel, Site, Target};
use kflame_profile::Profile;
use kflame_profile::text::{counted, percent, printable};
use serde_json::json;

use self::code::Callees;
use self::rounds::{Outcome, Round, Rounds};
use self::sampling::Sighting;
use self::split::{Name, Split};

/// Well within the depth to which hooked calls can nest.
const MAX_STEPS: usize = 24;

/// Tells a drill whether the run goes on.
pub trait Clock: Progress {
    /// Gives false as soon as the run has ended.
    fn sleep(&self, time: Duration) -> bool;
}

pub struct Drill<'a> {
    pub kernel: &'a Kernel,
    pub options: TimingOptions,
    pub metric_index: usize,
    /// The shortest round.
    pub round: Duration,
    pub steps: Vec<Step>,
}

pub struct Step {
    name: String,
    /// Of the step before it.
    share: f64,
    /// The share that none of its callees accounts for, once they have been measured.
    own_share: Option<f64>,
}

/// The measurement of a path's last function.
struct Probe<'a> {
    drill: &'a Drill<'a>,
    path: &'a [Function],
    /// The steps that a sampled stack shows.
    on_stack: Vec<Function>,
    hooked: Vec<Function>,
    clock: &'a mut dyn Clock,
}

impl Rounds for Probe<'_> {
    /// Measures for as many rounds as it takes for the path to cost something.
    fn time(&mut self) -> anyhow::Result<Round> {
        let (drill, path, clock) = (self.drill, self.path, &mut *self.clock);
        let sites: Vec<_> = self.hooked.iter().cloned().map(Site::Function).collect();
        log::info!(
            "step {}: hooking {}",
            path.len(),
            counted(sites.len() as u64, "function")
        );
        let mut timing = match Timing::start(drill.kernel, &sites, &drill.options, clock) {
            Err(_) if clock.cancelled() => return Ok(Round::NoCalls),
            started => started?,
        };
        log::info!("step {}: attached to {}", path.len(), timing.attached());
        // A call that was under way at the start shows its callees, but no cost of its own.
        timing.draw_only_roots(|frame| path.iter().any(|step| step.name == frame.name));
        let mut profile = Profile::new(drill.options.metrics());
        let mut is_long_enough = false;
        while clock.sleep(drill.round) {
            is_long_enough = true;
            timing.collect(&mut profile);
            if split::of(&profile, drill.metric_index, path).total > 0 {
                break;
            }
        }
        timing.stop();
        timing.collect(&mut profile);
        for warning in timing.take_warnings() {
            log::warn!("{warning}");
        }
        // Hooking a callee such as `ktime_get`, which every timer interrupt calls, always gives some.
        for loss in timing.losses() {
            log::info!("note: {loss}");
        }
        Ok(match is_long_enough {
            true => Round::of(&profile, drill.metric_index, path),
            false => Round::NoCalls,
        })
    }

    fn sample(&mut self, most_rounds: usize) -> anyhow::Result<Sighting> {
        self.drill.sample(&self.on_stack, most_rounds, self.clock)
    }

    fn hook(&mut self, callees: &[Name]) -> bool {
        let before = self.hooked.len();
        for function in callees.iter().flat_map(|name| self.drill.hookable(name)) {
            if self.hooked.iter().all(|it| it.address != function.address) {
                self.hooked.push(Function {
                    by_glob: true,
                    ..function
                });
            }
        }
        self.hooked.len() > before
    }
}

impl Drill<'_> {
    /// Adds to `steps`, and tells why it stopped. It is an error if the run ends first.
    pub fn descend(&mut self, root: Function, clock: &mut dyn Clock) -> anyhow::Result<String> {
        let mut next = (root.to_string(), 1.0);
        let mut path = vec![root];
        loop {
            let (shown, share) = next;
            let measured = self.measure(&path, clock);
            let own_share = measured.as_ref().ok();
            let own_share = own_share.map(|split| split.own as f64 / split.total as f64);
            if own_share.is_some() || !self.steps.is_empty() {
                self.steps.push(Step {
                    name: shown.clone(),
                    share,
                    own_share,
                });
            }
            let split = measured?;
            let Some((name, cost)) = split.costliest() else {
                return Ok(format!(
                    "`{shown}` costs more by itself than any callee that can be hooked"
                ));
            };
            let callee = self.hookable(name).into_iter().next();
            let label = callee
                .as_ref()
                .map_or(name.to_string(), Function::to_string);
            next = (label, *cost as f64 / split.total as f64);
            let reason = match callee {
                Some(function) if self.is_wait(&function) && !self.is_wait(&path[0]) => {
                    format!("`{shown}` waits in `{function}`; beneath that is only the scheduler")
                }
                Some(function) if path.len() < MAX_STEPS => {
                    path.push(function);
                    continue;
                }
                Some(_) => format!("stopped after {MAX_STEPS} steps"),
                None => format!("`{}` cannot be hooked, so the path ends there", next.0),
            };
            self.steps.push(Step {
                name: next.0,
                share: next.1,
                own_share: None,
            });
            return Ok(reason);
        }
    }

    /// Splits the cost of the path's last function.
    fn measure(&self, path: &[Function], clock: &mut dyn Clock) -> anyhow::Result<Split> {
        let last = path.last().context("the path is empty")?;
        let found = self.callees(last)?;
        let mut on_stack = Vec::new();
        for (step, next) in path.iter().zip(&path[1..]) {
            if !self.callees(step)?.may_jump_to(next.address) {
                on_stack.push(step.clone());
            }
        }
        on_stack.push(last.clone());
        let mut probe = Probe {
            drill: self,
            path,
            on_stack,
            hooked: path.to_vec(),
            clock,
        };
        let direct = found.direct.iter().map(|it| Name {
            name: it.name.into(),
            module: it.module.map(Into::into),
            address: it.address,
        });
        probe.hook(&direct.collect::<Vec<_>>());

        match rounds::settle(&mut probe, found.indirect)? {
            Outcome::Measured { split, thorough } => {
                if !thorough && split.costliest().is_none() {
                    log::warn!(
                        "`{last}` calls through pointers, and too few samples showed where to: \
                         its `self` may hold such callees\n  make the work busier, or raise --round"
                    );
                }
                Ok(split)
            }
            Outcome::RunEnded => Err(anyhow!(
                "the run ended before the cost of `{last}` and its callees was measured\n  \
                 keep the work going for longer, or lower --round; a call counts only if it starts during a step"
            )),
            Outcome::NoCost => Err(anyhow!(
                "`{}` stayed at 0 in the calls of `{last}` that were seen before the run ended\n  \
                 choose another --metric, or other work; without --drill, `kflame cost` shows what they cost",
                self.metric_name()
            )),
            Outcome::Unsettled => Err(anyhow!(
                "cannot tell what `{last}` costs by itself: every round showed new callees\n  \
                 raise --round, or name its callees to `kflame cost`"
            )),
        }
    }

    fn callees(&self, function: &Function) -> anyhow::Result<Callees<'_>> {
        code::callees(self.kernel.symbols()?, function.address).map_err(|error| {
            let cause = match error.kind() {
                std::io::ErrorKind::PermissionDenied => {
                    "that needs root with CAP_SYS_RAWIO, and no lockdown".into()
                }
                _ => kflame_profile::text::cause(&error),
            };
            anyhow!(
                "cannot read the code of `{}` from /proc/kcore: {cause}\n  \
                 name its callees to `kflame cost`, or try `kflame driver`",
                function.name,
            )
        })
    }

    /// The kernel keeps its sleeping and locking functions together, to leave them out of `wchan`.
    fn is_wait(&self, function: &Function) -> bool {
        let address = |name| Some(self.kernel.symbols().ok()?.named(name).next()?.address);
        let bounds = address("__sched_text_start").zip(address("__sched_text_end"));
        bounds.is_some_and(|(start, end)| (start..end).contains(&function.address))
    }

    /// Resolving refuses whatever is unsafe to hook.
    fn hookable(&self, wanted: &Name) -> Vec<Function> {
        let target = Target::Function(FunctionTarget {
            offset: None,
            module: Some(wanted.module.clone().unwrap_or_else(|| "vmlinux".into())),
            name: wanted.name.clone(),
            namesake: None,
        });
        let sites = self.kernel.resolve(&[target]).unwrap_or_default().sites;
        let functions = sites.into_iter().filter_map(|site| match site {
            Site::Function(function) if wanted.is(&function) => Some(function),
            _ => None,
        });
        functions
            .filter(|it| self.kernel.is_traceable(it) != Some(false))
            .collect()
    }

    fn metric_name(&self) -> String {
        self.options.metrics().swap_remove(self.metric_index).name
    }

    /// The path, as a table or as JSON Lines.
    pub fn text(&self, as_json: bool) -> String {
        let metric = self.metric_name();
        let mut text = match as_json {
            true => String::new(),
            false => format!("of caller  of whole    self  path by {metric}\n"),
        };
        let mut whole = 1.0;
        for (depth, step) in self.steps.iter().enumerate() {
            whole *= step.share;
            let function = &step.name;
            text += &if as_json {
                json_line(json!({
                    "function": function,
                    "depth": depth,
                    "metric": metric,
                    "share": step.share,
                    "share_of_whole": whole,
                    "self_share": step.own_share,
                }))
            } else {
                let own = step.own_share.map_or("-".into(), percent);
                let (share, whole, indent) =
                    (percent(step.share), percent(whole), "  ".repeat(depth));
                format!(
                    "{share:>9}  {whole:>8}  {own:>6}  {indent}{}\n",
                    printable(function)
                )
            };
        }
        text
    }
}
