//! `--sample`: where in its code a program is found.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kflame_capture::ChainSampler;
use kflame_perfdata::bpf::{Function, Program};
use kflame_profile::text::{counted, elapsed, grouped};

use super::choice::Choice;
use crate::TICK;

pub struct Sampling<'a> {
    pub time: Duration,
    pub hertz: u32,
    /// Gives false as soon as the run has ended.
    pub sleep: &'a dyn Fn(Duration) -> bool,
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub all: u64,
    /// Those of them that fell in what the instruction called.
    pub in_callees: u64,
}

/// By an address within the instruction.
pub type Samples = BTreeMap<u64, Count>;

/// Each sample counts once, for the innermost of the chosen functions on its stack.
pub fn take(
    choice: Choice,
    loaded: &[Program],
    Sampling { time, hertz, sleep }: Sampling,
) -> anyhow::Result<Samples> {
    let mut sampler = ChainSampler::start(hertz)?;
    log::info!(
        "sampling for {} at {} Hz",
        elapsed(time),
        grouped(hertz.into())
    );
    let is_chosen = |address: u64| {
        choice
            .functions
            .iter()
            .any(|it| it.addresses().contains(&address))
    };
    // After a tail call, a program's link register still points into the program before it.
    let is_caller = |sampled: u64, call: u64| {
        let mut functions = loaded.iter().flat_map(|it| &it.functions);
        let in_callee = |it: &Function| it.addresses().contains(&sampled);
        is_chosen(call) && !functions.any(in_callee)
    };
    let (mut samples, mut taken) = (Samples::new(), 0);
    let (started, mut goes_on) = (Instant::now(), true);
    while goes_on {
        goes_on = sleep(TICK) && started.elapsed() < time;
        for chain in sampler.drain() {
            taken += 1;
            let chain = chain.addresses(is_caller);
            // A return address lies just after its call.
            let places = (0u64..).zip(chain);
            let mut places =
                places.map(|(depth, it)| (depth.min(1), it.wrapping_sub(depth.min(1))));
            if let Some((in_callee, address)) = places.find(|it| is_chosen(it.1)) {
                let count = samples.entry(address).or_default();
                count.all += 1;
                count.in_callees += in_callee;
            }
        }
    }
    sampler.stop();
    let kept = grouped(samples.values().map(|it| it.all).sum());
    log::info!(
        "{kept} of {} fell in the program or its callees",
        counted(taken, "sample")
    );
    if samples.is_empty() {
        log::info!(
            "note: the timer cannot see code that runs with interrupts off\n  `kflame bpf top` tells whether it runs at all"
        );
    }
    if sampler.lost() > 0 || sampler.throttled > 0 {
        log::warn!(
            "{} lost, and sampling was throttled {}\n  lower -F",
            counted(sampler.lost(), "sample"),
            counted(sampler.throttled, "time")
        );
    }
    sampler.warnings().iter().for_each(|it| log::warn!("{it}"));
    Ok(samples)
}
