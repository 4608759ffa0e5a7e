//! Other tracers, which move the context pointer and put trampolines on the stack.

use crate::kernel::Setting;
use crate::process::Process;

/// A tracer that stays attached until this is dropped.
pub struct Tracer {
    /// Restored in order.
    _settings: Vec<Setting>,
    _process: Option<Process>,
}

impl Tracer {
    pub fn function_graph(functions: &[&str]) -> Self {
        let filter = Setting::tracefs("set_ftrace_filter", &functions.join(" "), "");
        let tracer = Setting::tracefs("current_tracer", "function_graph", "nop");
        Self {
            _settings: vec![tracer, filter],
            _process: None,
        }
    }

    /// A kprobe and a kretprobe on each function, through tracefs.
    pub fn kprobes(functions: &[&str]) -> Self {
        let (mut add, mut remove) = (String::new(), String::new());
        for function in functions {
            for kind in ['p', 'r'] {
                add += &format!("{kind}:guest_tests/{kind}_{function} {function}\n");
                remove += &format!("-:guest_tests/{kind}_{function}\n");
            }
        }
        let probes = Setting::tracefs_entry("kprobe_events", &add, &remove);
        let enabled = Setting::tracefs("events/guest_tests/enable", "1", "0");
        Self {
            _settings: vec![enabled, probes],
            _process: None,
        }
    }

    /// An fentry and an fexit program on each function, through bpftrace.
    pub fn trampolines(functions: &[&str]) -> Self {
        let probe = |name| format!("kfunc:{name},kretfunc:{name} {{ @calls = count(); }} ");
        // bpftrace prints nothing until all its probes are attached.
        let program = functions.iter().map(probe).collect::<String>()
            + r#"interval:ms:200 { printf("ready\n"); }"#;
        let mut bpftrace = Process::spawn(&["bpftrace", "-B", "none", "-e", &program]);
        bpftrace.wait_for_line("stdout", "ready");
        Self {
            _settings: Vec::new(),
            _process: Some(bpftrace),
        }
    }
}
