//! A made-up kernel: the files of /proc, /sys and /lib/modules in a temporary folder.

use std::{fs, path::PathBuf, process::Command};

use kflame_kernel::{Error, Kernel, Resolution, Site, Target};
use tempfile::TempDir;

pub const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff810000f0 T __pfx_tpm_transmit
ffffffff81000100 T tpm_transmit
ffffffff81000180 t tpm_transmit.cold
ffffffff81000200 t tpm_dev_transmit.constprop.0
ffffffff81000300 t tpm_notrace
ffffffff81000400 T split
ffffffff81000500 t split.part.0
ffffffff81000580 t split.part.0.cold
ffffffff81000600 t enabled_show
ffffffff81000700 t enabled_show
ffffffff81000800 T _raw_spin_lock
ffffffff81000900 T migrate_disable
ffffffff81000a00 T migrate_pages
ffffffff81000b00 t __do_sys_getpid
ffffffff81000b00 T __x64_sys_getpid
ffffffff81000c00 T netif_receive_skb
ffffffff81000d00 t __netif_receive_skb
ffffffff81000e00 T __traceiter_netif_receive_skb
ffffffff81000f00 T kmem_cache_free
ffffffff81001000 T schedule
ffffffff81001100 T call_rcu
ffffffff81002000 T _etext
ffffffff82000000 D jiffies
ffffffff83000000 T _sinittext
ffffffff83000100 t tpm_init
ffffffff83001000 T _einittext
ffffffffc0001100 t null_queue_rq\t[null_blk]
ffffffffc0001000 t enabled_show\t[null_blk]
ffffffffc0001200 t __traceiter_nullb_zone_op\t[null_blk]
ffffffffc0100000 t bpf_prog_6deef7357e7b4530_tpm_spy\t[bpf]
";

pub const FUNCTIONS: &str = "sys/kernel/tracing/available_filter_functions";
pub const EVENTS: &str = "sys/kernel/tracing/available_events";

pub struct Fake(TempDir);

impl Fake {
    /// A kernel on which root can trace everything but `tpm_notrace`.
    pub fn new() -> Self {
        let functions = "tpm_transmit\ntpm_dev_transmit.constprop.0\nsplit\nsplit.part.0\n\
            enabled_show\n_raw_spin_lock\nmigrate_disable\nmigrate_pages\n__do_sys_getpid\n\
            __ftrace_invalid_address___64\nnull_queue_rq [null_blk]\nenabled_show [null_blk]\n";
        let events = "net:netif_receive_skb\nnet:net_dev_queue\nnullb:nullb_zone_op\n\
            xhci-hcd:xhci_urb_enqueue\n";
        Self(TempDir::new().unwrap())
            .with("proc/sys/kernel/osrelease", "6.1.0-9\n")
            .with("proc/sys/kernel/ftrace_enabled", "1\n")
            .with(
                "proc/self/status",
                "Uid:\t0\t0\t0\t0\nCapEff:\t000001ffffffffff\n",
            )
            .with("proc/self/uid_map", "         0          0 4294967295\n")
            .with("proc/kallsyms", KALLSYMS)
            .with("sys/kernel/btf/vmlinux", "")
            .with(FUNCTIONS, functions)
            .with(EVENTS, events)
            .with(
                "sys/kernel/tracing/events/net/netif_receive_skb/id",
                "1432\n",
            )
            .with(
                "lib/modules/6.1.0-9/modules.symbols",
                "alias symbol:dm_put dm_mod\n",
            )
            .with(
                "lib/modules/6.1.0-9/modules.dep",
                "kernel/md/dm-mod.ko.xz: kernel/dax.ko\n",
            )
            .with(
                "lib/modules/6.1.0-9/modules.builtin",
                "kernel/char/tpm/tpm.ko\n",
            )
    }

    pub fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn with_link(self, path: &str, target: &str) -> Self {
        let (path, target) = (self.path(path), self.path(target));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::create_dir_all(&target).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn without(self, path: &str) -> Self {
        fs::remove_file(self.path(path)).unwrap();
        self
    }

    pub fn with_hidden_addresses(self) -> Self {
        let zeroed = |line: &str| format!("{:016}{}\n", 0, &line[16..]);
        self.with(
            "proc/kallsyms",
            KALLSYMS.lines().map(zeroed).collect::<String>(),
        )
        .with("proc/sys/kernel/kptr_restrict", "2\n")
    }

    /// Runs a script in the root folder, and returns what it printed.
    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&self.0).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn kernel(&self) -> Kernel {
        Kernel::open_at(self.0.path()).unwrap()
    }

    pub fn resolve(&self, targets: &[&str]) -> Result<Resolution, Error> {
        self.kernel().resolve(&parsed(targets))
    }

    pub fn names(&self, target: &str) -> Vec<String> {
        names(&self.resolve(&[target]).unwrap())
    }

    pub fn notes(&self, target: &str) -> String {
        self.resolve(&[target]).unwrap().notes.join("\n")
    }

    pub fn error(&self, target: &str) -> String {
        self.resolve(&[target]).unwrap_err().to_string()
    }
}

pub fn parsed(targets: &[&str]) -> Vec<Target> {
    targets.iter().map(|it| it.parse().unwrap()).collect()
}

pub fn names(resolution: &Resolution) -> Vec<String> {
    resolution.sites.iter().map(Site::to_string).collect()
}
