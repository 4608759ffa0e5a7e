//! The options of `perf record` for each source.

use super::hardware::{BranchStack, Hardware};
use super::source::{BadRequest, Request, Source};
use crate::CpuList;

/// Taken branches between two samples on Zen 3. A prime, so that no loop falls in step with it.
const BRS_PERIOD: u32 = 1_000_003;
/// perf refuses a smaller buffer for a trace.
const LEAST_BUFFER_BYTES: u32 = 8 << 10;

pub struct Plan {
    pub source: Source,
    /// Such as `CPU 2 by pt, kernel only`.
    pub description: String,
    options: Vec<String>,
    cpus: Option<CpuList>,
}

impl Plan {
    pub fn new(request: &Request, source: Source, hardware: &Hardware) -> anyhow::Result<Self> {
        check_cpus(request, hardware)?;
        let user_only = request.user_only || !(hardware.is_privileged || request.kernel_only);
        let (modifier, spaces) = match (request.kernel_only, user_only) {
            (true, _) => ("k", "kernel only"),
            (_, true) => ("u", "user space only"),
            _ => ("", "kernel and user space"),
        };
        let mut options = match source.is_trace() {
            true => trace_options(request, source, modifier),
            false => sample_options(request, source, hardware, modifier),
        };
        if let Some(bytes) = request.buffer {
            let pages = bytes.max(LEAST_BUFFER_BYTES) as usize / rustix::param::page_size();
            // After a comma, it is the size of the trace's own buffer.
            let comma = if source.is_trace() { "," } else { "" };
            options += &format!(" --mmap-pages={comma}{pages}");
        }
        if user_only {
            // Watching for BPF programs takes privileges, and holds up perf's exit by a second.
            options += " --no-bpf-event";
        }
        if user_only && matches!(source, Source::Timer | Source::LbrCalls) {
            // Some kernels refuse a user who asks for kernel frames, even on an event that has none.
            options += " --user-callchains";
        }
        // The kernel patches its code, so vmlinux will not do. This also records later patches.
        if !user_only && matches!(source, Source::Pt | Source::Bts | Source::Lbr) {
            match std::fs::File::open("/proc/kcore").is_ok() {
                true => options += " --kcore",
                false => log::warn!(
                    "/proc/kcore cannot be read, so the kernel's code is not saved and its branches may not decode\n  \
                     that needs root, CONFIG_PROC_KCORE and no lockdown; --user-only leaves the kernel out"
                ),
            }
        }
        let tasks = match &request.cpu {
            Some(cpus) => format!("CPU {cpus}"),
            None if source == Source::Bts => "COMMAND's first thread".into(),
            None if request.follows_command => "COMMAND".into(),
            None => "all CPUs".into(),
        };
        Ok(Self {
            source,
            description: format!("{tasks} by {source}, {spaces}"),
            options: options.split(' ').map(String::from).collect(),
            cpus: request.cpu.clone(),
        })
    }

    /// With a process to follow, or else for whole CPUs.
    pub fn options(&self, followed: Option<u32>) -> Vec<String> {
        let target = match (followed, &self.cpus) {
            (Some(pid), _) => format!("--pid={pid}"),
            (None, Some(cpus)) => format!("--cpu={cpus}"),
            (None, None) => "--all-cpus".into(),
        };
        self.options.iter().cloned().chain([target]).collect()
    }
}

/// For PT, perf adds context switches by itself, in the best form that it is allowed.
fn trace_options(request: &Request, source: Source, modifier: &str) -> String {
    let mut options = match source {
        // perf refuses to record BTS into a buffer for each CPU.
        Source::Bts => format!("--event=intel_bts//{modifier} --per-thread"),
        _ => format!("--event=intel_pt//{modifier}"),
    };
    if request.is_snapshot {
        // One snapshot, as perf ends. That also serves a trigger in COMMAND's last moment.
        options += " --snapshot=e";
    }
    options
}

fn sample_options(
    request: &Request,
    source: Source,
    hardware: &Hardware,
    modifier: &str,
) -> String {
    // `--overwrite` would overwrite mappings and names too, and lose those of tasks that have ended.
    // They go with the first event, so a dummy keeps them in a buffer of their own.
    let (first, term) = match !request.is_snapshot {
        true => ("", ""),
        false => ("--event=dummy:u ", "overwrite"),
    };
    let rate = format!("--freq={}", request.hertz);
    let event = match source {
        Source::Timer => format!("cpu-clock/{term}/{modifier} {rate} -g"),
        Source::LbrCalls => format!("cycles/{term}/{modifier} {rate} --call-graph=lbr"),
        _ if hardware.branch_stack == Some(BranchStack::AmdBrs) => {
            let terms = format!("branch-brs,{term}");
            let terms = terms.trim_end_matches(',');
            format!("cpu/{terms}/{modifier} --count={BRS_PERIOD} --branch-filter=any")
        }
        _ => format!("cycles/{term}/{modifier} {rate} --branch-filter=any,save_type"),
    };
    // The trigger's clock, so that its time can be found among the samples.
    format!("{first}--event={event} --sample-cpu --clockid=monotonic")
}

fn check_cpus(request: &Request, hardware: &Hardware) -> anyhow::Result<()> {
    if let (Some(cpus), Some(online)) = (&request.cpu, &hardware.online_cpus)
        && let Some(cpu) = cpus.iter().find(|&cpu| !online.contains(cpu))
    {
        anyhow::bail!(BadRequest(format!(
            "cannot record CPU {cpu}: it is not online\n  --cpu can take {online}"
        )));
    }
    Ok(())
}
