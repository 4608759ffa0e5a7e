//! The true stacks, as the kernel's own tracer records them.

use crate::kernel::{self, Setting, TRACEFS};
use crate::stacks::{Stacks, symbol};

/// Frames between a tracepoint's function and ftrace's unwinder.
const TRACEPOINT_MACHINERY: [&str; 4] = [
    "trace_event_",
    "__traceiter_",
    "ftrace_syscall_",
    "__ftrace_trace_stack",
];

/// A recording under way. There can be only one at a time.
pub struct Ftrace {
    /// Empty for a tracepoint.
    functions: Vec<String>,
    /// Restored in order, so the switch that started the recording comes first.
    settings: Vec<Setting>,
}

impl Ftrace {
    /// Records the stack of each call of `functions`, given by their exact names.
    pub fn functions(functions: &[&str]) -> Self {
        let mut ftrace = Self::new(functions);
        ftrace.set("set_ftrace_filter", &functions.join(" "), "");
        ftrace.set("current_tracer", "function", "nop");
        ftrace.set("options/func_stack_trace", "1", "0");
        ftrace.begin()
    }

    /// Records the stack of each hit of a tracepoint, given as `system/name`.
    pub fn tracepoint(event: &str) -> Self {
        let mut ftrace = Self::new(&[]);
        ftrace.set("options/stacktrace", "1", "0");
        ftrace.set(&format!("events/{event}/enable"), "1", "0");
        ftrace.begin()
    }

    /// The nanoseconds from each `begin` event to the next `end` with its key, during `workload`.
    /// `key` takes an event's task, and its text.
    pub fn spans(
        begin: &str,
        end: &str,
        key: impl Fn(&str, &str) -> Option<String>,
        workload: impl FnOnce(),
    ) -> Vec<u64> {
        let mut ftrace = Self::new(&[]);
        ftrace.set("trace_clock", "mono", "local");
        ftrace.set("buffer_size_kb", "8192", "1408");
        for event in [begin, end] {
            ftrace.set(&format!("events/{event}/enable"), "1", "0");
        }
        let ftrace = ftrace.begin();
        workload();
        let (mut open, mut spans) = (std::collections::HashMap::new(), Vec::new());
        for line in ftrace.finish().lines().filter(|it| !it.starts_with('#')) {
            let [start, event, text] = line.splitn(3, ": ").collect::<Vec<_>>()[..] else {
                continue;
            };
            let seconds: f64 = start.rsplit(' ').next().unwrap().parse().expect("a time");
            let Some(key) = key(start.split(" [").next().unwrap(), text) else {
                continue;
            };
            if begin.ends_with(event) {
                open.entry(key).or_insert(seconds);
            } else if let Some(begun) = open.remove(&key) {
                spans.push(((seconds - begun) * 1e9) as u64);
            }
        }
        spans
    }

    /// Counts the calls of every function of a module during `workload`, by function_graph. Each
    /// stack is one bare name.
    pub fn graph_calls(module: &str, workload: impl FnOnce()) -> Stacks {
        let mut ftrace = Self::new(&[]);
        ftrace.set("set_ftrace_filter", &format!(":mod:{module}"), "");
        ftrace.set("current_tracer", "function_graph", "nop");
        let ftrace = ftrace.begin();
        workload();
        kernel::write(&format!("{TRACEFS}/tracing_on"), "0");
        // This tracer's header does not count its entries.
        for cpu in std::fs::read_dir(format!("{TRACEFS}/per_cpu")).expect("list the CPUs") {
            let path = cpu.expect("list the CPUs").path().join("stats");
            let stats = kernel::read(&path.to_string_lossy());
            assert!(
                stats.contains("\noverrun: 0\n"),
                "ftrace's buffer overflowed"
            );
        }
        let trace = kernel::read(&format!("{TRACEFS}/trace"));
        drop(ftrace);
        // A call is `| name [module]() {`, or ends in `();` if it called nothing that is traced.
        let call = |line: &str| {
            let (frame, _) = line.rsplit_once('|')?.1.split_once("()")?;
            Some((symbol(frame.trim_start()).to_owned(), 1))
        };
        trace.lines().filter_map(call).collect()
    }

    /// Ends a tracepoint's recording, and returns the text that follows `event: ` for each hit.
    pub fn stop_with_records(self, event: &str) -> Vec<String> {
        let marker = format!(" {event}: ");
        let record = |line: &str| Some(line.split_once(&marker)?.1.to_owned());
        self.finish().lines().filter_map(record).collect()
    }

    /// Ends the recording. Its frames look like kflame's.
    pub fn stop(self) -> Stacks {
        self.stop_with_offsets().without_offsets()
    }

    /// Ends the recording. Its frames look like those of `kflame --offsets`.
    pub fn stop_with_offsets(self) -> Stacks {
        let trace = self.finish();
        let stack = |(at, marker): (usize, &str)| {
            let caller = kernel::has_frame_pointers().then(|| caller_before(&trace[..at]));
            (self.fold(&trace[at + marker.len()..], caller.flatten()), 1)
        };
        trace.match_indices("<stack trace>\n").map(stack).collect()
    }

    fn new(functions: &[&str]) -> Self {
        let functions = functions.iter().map(|name| name.to_string()).collect();
        let mut ftrace = Self {
            functions,
            settings: Vec::new(),
        };
        ftrace.set("tracing_on", "0", "1");
        // Only this form of a frame names its module.
        ftrace.set("options/sym-offset", "1", "0");
        ftrace
    }

    fn begin(self) -> Self {
        kernel::write(&format!("{TRACEFS}/trace"), "");
        kernel::write(&format!("{TRACEFS}/tracing_on"), "1");
        self
    }

    fn finish(&self) -> String {
        kernel::write(&format!("{TRACEFS}/tracing_on"), "0");
        let trace = kernel::read(&format!("{TRACEFS}/trace"));
        assert_complete(&trace);
        trace
    }

    fn set(&mut self, file: &str, value: &str, afterwards: &str) {
        self.settings
            .insert(0, Setting::tracefs(file, value, afterwards));
    }

    fn fold(&self, record: &str, caller: Option<&str>) -> String {
        let mut frames: Vec<String> = record
            .lines()
            .map_while(|line| line.strip_prefix(" => "))
            .skip_while(|frame| self.is_above_the_hook(frame))
            .map(without_size)
            .collect();
        assert!(
            !frames.is_empty(),
            "ftrace's stack lacks the hooked function:\n{record:.2000}"
        );
        // Beside a kprobe, ftrace unwinds from saved registers, and frame pointers skip the caller.
        if let Some(caller) = caller.map(without_size)
            && frames.get(1) != Some(&caller)
        {
            frames.insert(1, caller);
        }
        // ftrace names a call at a function's very end after the next function.
        for caller in 1..frames.len() {
            let was_interrupted = ["asm_", "el1h_64_"]
                .iter()
                .any(|it| frames[caller - 1].starts_with(it));
            if let Some(next) = frames[caller]
                .strip_suffix("+0x0")
                .filter(|_| !was_interrupted)
            {
                frames[caller] =
                    kernel::end_of_function_before(next).unwrap_or(format!("{next}+0x0"));
            }
        }
        frames.reverse();
        frames.join(";")
    }

    fn is_above_the_hook(&self, frame: &str) -> bool {
        if self.functions.is_empty() {
            TRACEPOINT_MACHINERY
                .iter()
                .any(|prefix| frame.starts_with(prefix))
        } else {
            !self.functions.iter().any(|name| name == symbol(frame))
        }
    }
}

/// From the line `function <-caller` on the CPU of the stack whose heading ends this text.
fn caller_before(trace: &str) -> Option<&str> {
    let mut lines = trace.lines().rev();
    let cpu = lines.next()?.split(' ').rfind(|it| it.starts_with('['))?;
    let (_, caller) = lines.find(|it| it.contains(cpu))?.split_once(" <-")?;
    Some(caller).filter(|it| !it.contains("kretprobe") && !it.contains("return_to_handler"))
}

/// `name+0x25/0x80 [module]` as `name+0x25 [module]`.
fn without_size(frame: &str) -> String {
    match frame.split_once('/') {
        Some((place, rest)) => format!("{place}{}", rest.find(' ').map_or("", |at| &rest[at..])),
        None => frame.to_owned(),
    }
}

fn assert_complete(trace: &str) {
    let (kept, written) = trace
        .split_once("entries-written: ")
        .and_then(|(_, rest)| rest.split_whitespace().next()?.split_once('/'))
        .expect("the trace's header counts its entries");
    assert_eq!(kept, written, "ftrace's buffer overflowed");
}
