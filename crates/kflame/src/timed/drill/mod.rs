//! `cost --drill`: time a function and its callees, descend into the costliest, and repeat.

mod code;
mod kcore;
mod scout;
mod split;

use std::time::Duration;

use anyhow::{Context, anyhow};
use kflame_capture::{Progress, Timing, TimingOptions};
use kflame_kernel::{Function, FunctionTarget, Kernel, Site, Target};
use kflame_profile::text::{counted, percent, printable};
use kflame_profile::{Accounting, Profile};
use serde_json::json;

use self::split::{Name, Split};
use crate::console;
use crate::run::Clock;

/// Well within the depth to which hooked calls can nest.
const MAX_STEPS: usize = 24;

/// How often one step is measured again because its sleeps showed a callee that was not hooked.
const MAX_RETRIES: usize = 2;

/// How long calls through pointers are looked for before a function is blamed for its own cost.
const MOST_SCOUTING_SLICES: usize = 10;

pub struct Drill<'a> {
    pub kernel: &'a Kernel,
    pub options: TimingOptions,
    pub metric_index: usize,
    /// The shortest round.
    pub slice: Duration,
    pub steps: Vec<Step>,
}

pub struct Step {
    name: Name,
    /// Of the step before it.
    share: f64,
    /// The share that none of its callees accounts for, once they have been measured.
    own_share: Option<f64>,
}

impl Drill<'_> {
    /// Adds to `steps`, and tells why it stopped. It is an error if the run ends first.
    pub fn descend(&mut self, root: Function, clock: &mut Clock) -> anyhow::Result<String> {
        let mut next = ((root.name.clone(), root.module.clone()), 1.0);
        let mut path = vec![root];
        loop {
            let (name, share) = next;
            let shown = label(&name);
            let measured = self.measure(&path, clock);
            let own_share = measured.as_ref().ok().and_then(Option::as_ref);
            let own_share = own_share.map(|split| split.own as f64 / split.total as f64);
            if own_share.is_some() || !self.steps.is_empty() {
                self.steps.push(Step {
                    name,
                    share,
                    own_share,
                });
            }
            let Some(split) = measured? else {
                return Err(anyhow!(
                    "the run ended before any cost of `{shown}` was measured\n  \
                     keep the work going for longer, or shorten the rounds with --interval"
                ));
            };
            let Some((name, cost)) = split.costliest().cloned() else {
                return Ok(format!(
                    "`{shown}` costs more by itself than any callee that can be hooked"
                ));
            };
            next = (name, cost as f64 / split.total as f64);
            let reason = match self.hookable(&next.0).into_iter().next() {
                Some(function) if self.is_wait(&function) && !self.is_wait(&path[0]) => {
                    format!("`{shown}` waits in `{function}`; beneath that is only the scheduler")
                }
                Some(function) if path.len() < MAX_STEPS => {
                    path.push(function);
                    continue;
                }
                Some(_) => format!("stopped after {MAX_STEPS} steps"),
                None => format!(
                    "`{}` cannot be hooked, so the path ends there",
                    label(&next.0)
                ),
            };
            self.steps.push(Step {
                name: next.0,
                share: next.1,
                own_share: None,
            });
            return Ok(reason);
        }
    }

    /// Splits the cost of the path's last function, unless the run ends first.
    fn measure(&self, path: &[Function], clock: &mut Clock) -> anyhow::Result<Option<Split>> {
        let last = path.last().context("the path is empty")?;
        let found = code::callees(self.kernel.symbols()?, last.address).map_err(|error| {
            anyhow!(
                "cannot read the code of `{}` from /proc/kcore: {}\n  \
                 name its callees to `kflame cost`, or try `kflame driver`",
                last.name,
                console::cause(&error)
            )
        })?;
        let direct = found.direct.iter();
        let mut names: Vec<Name> = direct
            .map(|it| (it.name.into(), it.module.map(Into::into)))
            .collect();
        let mut thorough = true;
        if found.indirect {
            let seen = self.scout(path, 1, clock)?;
            names.extend(seen.callees);
            thorough = seen.thorough;
        }

        let mut hooked = path.to_vec();
        self.add_hookable(&mut hooked, names.iter());
        let mut latest = None;
        for _ in 0..=MAX_RETRIES {
            let Some(split) = self.time(path, &hooked, clock)? else {
                break;
            };
            let mut more = self.add_hookable(&mut hooked, split.callees.iter().map(|it| &it.0));
            if !thorough && split.costliest().is_none() {
                let seen = self.scout(path, MOST_SCOUTING_SLICES, clock)?;
                more |= self.add_hookable(&mut hooked, seen.callees.iter());
                thorough = seen.thorough;
            }
            latest = Some(split);
            if !more {
                break;
            }
        }
        if !thorough && latest.as_ref().is_some_and(|it| it.costliest().is_none()) {
            console::warn(&format!(
                "`{last}` calls through pointers, and too few samples showed where to: \
                 its `self` may hold such callees\n  make the work busier, or raise --interval"
            ));
        }
        Ok(latest)
    }

    /// Measures for as many slices as it takes for the path to cost something.
    fn time(
        &self,
        path: &[Function],
        hooked: &[Function],
        clock: &mut Clock,
    ) -> anyhow::Result<Option<Split>> {
        let sites: Vec<_> = hooked.iter().cloned().map(Site::Function).collect();
        console::say(&format!(
            "step {}: hooking {}",
            path.len(),
            counted(sites.len() as u64, "function")
        ));
        let mut timing = match Timing::start(self.kernel, &sites, &self.options, clock) {
            Err(_) if clock.cancelled() => return Ok(None),
            started => started?,
        };
        console::say(&format!(
            "step {}: attached to {}",
            path.len(),
            timing.attached()
        ));
        let mut profile = Profile::new(self.options.metrics());
        while clock.sleep(self.slice) {
            timing.collect(&mut profile);
            if split::of(&profile, self.metric_index, path).total > 0 {
                break;
            }
        }
        timing.stop();
        timing.collect(&mut profile);
        timing
            .take_warnings()
            .iter()
            .for_each(|it| console::warn(it));
        explain_shortfalls(&profile.accounting);
        Ok(Some(split::of(&profile, self.metric_index, path)).filter(|split| split.total > 0))
    }

    /// The kernel keeps its sleeping and locking functions together, to leave them out of `wchan`.
    fn is_wait(&self, function: &Function) -> bool {
        let address = |name| Some(self.kernel.symbols().ok()?.named(name).next()?.address);
        let bounds = address("__sched_text_start").zip(address("__sched_text_end"));
        bounds.is_some_and(|(start, end)| (start..end).contains(&function.address))
    }

    /// Tells whether any was new.
    fn add_hookable<'n>(
        &self,
        hooked: &mut Vec<Function>,
        names: impl Iterator<Item = &'n Name>,
    ) -> bool {
        let before = hooked.len();
        for function in names.flat_map(|name| self.hookable(name)) {
            if hooked.iter().all(|it| it.address != function.address) {
                hooked.push(Function {
                    by_glob: true,
                    ..function
                });
            }
        }
        hooked.len() > before
    }

    /// Resolving refuses whatever is unsafe to hook.
    fn hookable(&self, (name, module): &Name) -> Vec<Function> {
        let target = Target::Function(FunctionTarget {
            module: Some(module.clone().unwrap_or_else(|| "vmlinux".into())),
            name: name.clone(),
            namesake: None,
        });
        let sites = self.kernel.resolve(&[target]).unwrap_or_default().sites;
        let functions = sites.into_iter().filter_map(|site| match site {
            Site::Function(function) if function.name == *name => Some(function),
            _ => None,
        });
        functions
            .filter(|it| self.kernel.is_traceable(it) != Some(false))
            .collect()
    }

    /// The path, as a table or as JSON Lines.
    pub fn text(&self, as_json: bool) -> String {
        let metric = self.options.metrics().swap_remove(self.metric_index).name;
        let mut text = match as_json {
            true => String::new(),
            false => format!("of caller  of whole    self  path by {metric}\n"),
        };
        let mut whole = 1.0;
        for (depth, step) in self.steps.iter().enumerate() {
            whole *= step.share;
            let function = label(&step.name);
            text += &if as_json {
                json!({
                    "function": function,
                    "depth": depth,
                    "metric": metric,
                    "share": step.share,
                    "share_of_whole": whole,
                    "self_share": step.own_share,
                })
                .to_string()
            } else {
                let own = step.own_share.map_or("-".into(), percent);
                let (share, whole, indent) =
                    (percent(step.share), percent(whole), "  ".repeat(depth));
                format!(
                    "{share:>9}  {whole:>8}  {own:>6}  {indent}{}",
                    printable(&function)
                )
            };
            text.push('\n');
        }
        text
    }
}

fn explain_shortfalls(books: &Accounting) {
    if books.lost > 0 {
        console::warn(&format!(
            "this step's shares lack {} that kflame had no room for\n  \
             measure fewer calls with --pid, --cgroup or --every N",
            counted(books.lost, "call")
        ));
    }
    let Some(missed @ 1..) = books.missed else {
        return;
    };
    let missed = counted(missed, "call");
    // Hooking a callee such as `ktime_get`, which every timer interrupt calls, always gives some.
    if books.backend == "fentry" {
        console::note(&format!(
            "the hooks missed {missed} that broke into a running probe, as an interrupt's do\n  \
             calls from interrupts are not on the path, unless it starts in one"
        ));
    } else {
        console::warn(&format!(
            "the hooks missed {missed}: a kprobe has few return slots, and no probe runs inside another\n  \
             any that were on the path count as their caller's `self`; --backend fentry needs no slots"
        ));
    }
}

fn label((name, module): &Name) -> String {
    match module {
        Some(module) => format!("{name} [{module}]"),
        None => name.clone(),
    }
}
