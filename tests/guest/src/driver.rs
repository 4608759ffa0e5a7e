//! Control of the test driver. tests/driver/README.md lists its commands.

use std::path::Path;

use crate::ftrace::Ftrace;
use crate::process::{eventually, shell};
use crate::stacks::Stacks;
use crate::{kernel, load};

pub const MODULE: &str = "kflame_test";
pub const DEVICE: &str = "/dev/kflame_test";

/// The innermost five frames of the `chain` command.
pub const CHAIN: &str = "kft_run_chain;kft_chain_outer;kft_chain_middle;kft_chain_inner;kft_leaf";

/// The loaded driver. It stays loaded between tests, as it does nothing unasked.
pub struct Driver(());

impl Driver {
    pub fn load() -> Self {
        if !is_loaded(MODULE) {
            insmod(MODULE, "");
        }
        Self(())
    }

    /// Runs one command, such as `chain 5`, in this thread.
    #[track_caller]
    pub fn run(&self, command: &str) {
        kernel::write(DEVICE, command);
    }

    #[track_caller]
    pub fn run_all(&self, commands: &[&str]) {
        for command in commands {
            self.run(command);
        }
    }

    /// Runs one command in a new thread, which has this name and stays on this CPU. Returns the
    /// thread's id.
    pub fn run_as(&self, name: &str, cpu: usize, command: &str) -> i32 {
        let work = || {
            load::pin_to(cpu).expect("pin a thread");
            kernel::write("/proc/thread-self/comm", name);
            self.run(command);
            // SAFETY: gettid takes no arguments.
            unsafe { libc::gettid() }
        };
        std::thread::scope(|scope| scope.spawn(work).join().expect("the thread panicked"))
    }

    /// The leaf's own count of its calls.
    pub fn leaf_calls(&self) -> u64 {
        kernel::read(DEVICE)
            .trim()
            .parse()
            .expect("the driver prints a number")
    }

    /// A number that the driver keeps, such as `waiting`.
    pub fn parameter(&self, name: &str) -> u64 {
        kernel::read(&format!("/sys/module/{MODULE}/parameters/{name}"))
            .trim()
            .parse()
            .expect("the driver prints a number")
    }

    /// The leaf's stacks during `workload`, by ftrace, checked against the leaf's own count.
    pub fn truth(&self, workload: impl FnOnce()) -> Stacks {
        let before = self.leaf_calls();
        let ftrace = Ftrace::functions(&["kft_leaf"]);
        workload();
        let stacks = ftrace.stop();
        assert_eq!(
            stacks.total(),
            self.leaf_calls() - before,
            "ftrace missed calls"
        );
        stacks
    }

    /// Loads and unloads `kflame_plug_a` or `kflame_plug_b`, which calls the leaf `calls` times on
    /// each occasion. Returns the address that the module had.
    pub fn visit(&self, letter: char, calls: u64) -> String {
        let plug = format!("kflame_plug_{letter}");
        insmod(&plug, &format!("calls={calls}"));
        let address = kernel::read(&format!("/sys/module/{plug}/sections/.text"));
        assert!(try_rmmod(&plug), "cannot unload {plug}");
        address
    }

    /// Whether `rmmod` succeeds just now.
    pub fn try_unload(&self) -> bool {
        try_rmmod(MODULE)
    }

    /// Waits until no hook holds the module, not even one that the kernel is still releasing.
    #[track_caller]
    pub fn wait_until_unpinned(&self) {
        let users = format!("/sys/module/{MODULE}/refcnt");
        assert!(
            eventually(|| kernel::read(&users).trim() == "0"),
            "{MODULE} stays pinned"
        );
    }
}

/// A shell command that runs one of the driver's commands.
pub fn script(command: &str) -> String {
    format!("echo {command} > {DEVICE}")
}

/// `FILE:LINE` of the first line of one of the driver's source files that holds `text`.
pub fn line_with(file: &str, text: &str) -> String {
    let source = kernel::read(&format!("{}/../driver/{file}", env!("CARGO_MANIFEST_DIR")));
    let index = source.lines().position(|it| it.contains(text));
    format!("{file}:{}", index.expect("the driver has that line") + 1)
}

/// Counted stacks whose frames, given by bare name, are all in the driver.
pub fn stacks(counts: &[(&str, u64)]) -> Stacks {
    counts
        .iter()
        .map(|(stack, count)| (in_module(stack), *count))
        .collect()
}

/// The innermost nine frames of `spread ROUNDS DISTINCT`.
pub fn spread_stacks(rounds: u64, distinct: u64) -> Stacks {
    let digits = [0, 1, 2, 3].map(|digit| in_module(&format!("kft_digit{digit}")) + ";");
    let leaf = in_module("kft_leaf");
    let stack = |number: u64| {
        let mut stack = String::new();
        for place in 0..8 {
            stack += &digits[(number >> (2 * place)) as usize % 4];
        }
        stack + &leaf
    };
    let count = |number| rounds / distinct + u64::from(number < rounds % distinct);
    (0..distinct.min(rounds))
        .map(|number| (stack(number), count(number)))
        .collect()
}

/// A stack of bare names, with each frame marked as the driver's.
pub fn in_module(stack: &str) -> String {
    let frames: Vec<String> = stack
        .split(';')
        .map(|name| format!("{name} [{MODULE}]"))
        .collect();
    frames.join(";")
}

fn is_loaded(module: &str) -> bool {
    Path::new("/sys/module").join(module).exists()
}

fn insmod(module: &str, parameters: &str) {
    shell(&format!(
        "insmod \"$KFLAME_TEST_MODULES/{module}.ko\" {parameters}"
    ))
    .assert_exit(0);
}

fn try_rmmod(module: &str) -> bool {
    shell(&format!("rmmod {module}")).status.success()
}
