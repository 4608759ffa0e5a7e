//! `kflame span` joins two hooks by a key, and `--weight` sums a value.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::process::{Process, shell};
use kflame_guest_tests::timing::{Row, Timers, measure};
use kflame_guest_tests::{crowd, guest_only};

const SPAN: &str = "span kft_submit kft_finish --key tag --end-key done --json";

#[test]
fn each_beginning_and_each_end_is_accounted_for() {
    guest_only!();
    let driver = Driver::load();
    let timers = Timers::start([
        format!("{SPAN} --weight bytes --by size=bytes,$context --metric open -n 2"),
        format!("{SPAN} --older-than 1s --slower-than 1s --timeline slow.json"),
        format!("{SPAN} --max-open 16 --where tag>=1000"),
    ]);
    driver.run("submit 10");
    sleep(Duration::from_millis(1500));
    driver.run_all(&["finish 6", "finish 3 500", "submit 1 9", "submit 100 1000"]);
    let [split, old, small] = &timers.stop()[..] else {
        unreachable!()
    };

    let counts = |it: &Row| {
        [
            it.open,
            it.unmatched,
            it.begun_twice,
            it.weight,
            it.open_weight,
        ]
        .map(Option::unwrap)
    };
    let mut rows: Vec<_> = split
        .run
        .rows::<Row>()
        .iter()
        .map(|it| (it.by.clone(), it.calls, counts(it)))
        .collect();
    rows.sort();
    let by = |size| Some(format!("size={size}, $context=task"));
    let expected = [
        (None, 0, [0, 3, 1, 0, 0]),
        (by(1024), 3, [51, 0, 0, 3072, 51 << 10]),
        (by(512), 3, [53, 0, 0, 1536, 53 << 9]),
    ];
    assert_eq!(rows, expected, "{split}");
    let stack = |size| {
        format!(
            "size={size};$context=task;{}",
            driver::in_module("kft_run_submit;kft_submit")
        )
    };
    split.assert_same(
        &split.stacks,
        &[(stack(1024), 51), (stack(512), 53)].into_iter().collect(),
    );

    assert_eq!(
        [old.stat("ended"), old.stat("open"), old.stat("slow_calls")],
        [6, 3, 6],
        "{old}"
    );
    assert_eq!(
        old.run
            .file("slow.json")
            .matches("kft_submit -> kft_finish")
            .count(),
        6
    );

    assert_eq!(
        [small.stat("open"), small.stat("lost")],
        [32, 68],
        "{small}"
    );
    small.run.assert_says(&["68 hits", "--max-open"]);
}

#[test]
fn competing_tasks_lose_no_span() {
    guest_only!();
    let driver = Driver::load();
    let mut rounds = 0;
    let timed = measure(&format!("{SPAN} --metric calls"), || {
        rounds = crowd::run(200, || driver.run("request 20"))
    });
    let found = ["ended", "open", "unmatched", "begun_twice", "lost"].map(|it| timed.stat(it));
    assert_eq!(found, [rounds * 20, 0, 0, 0, 0], "{timed}");
    assert_eq!(
        timed.stacks.through("kft_run_request").total(),
        rounds * 20,
        "{timed}"
    );
}

/// Has this many reads of null_blk in flight at once, and waits for them.
fn read_at_once(count: usize, latency_ms: u128) {
    #[repr(align(4096))]
    struct Sector([u8; 4096]);
    let device = File::options()
        .read(true)
        .custom_flags(libc::O_DIRECT)
        .open("/dev/nullb0")
        .unwrap();
    let (mut sector, mut context) = (Sector([0; 4096]), 0_u64);
    // `struct iocb`: its third word has the descriptor, and then come the buffer, the length and the offset.
    let request = |index| {
        [
            0,
            0,
            (device.as_raw_fd() as u64) << 32,
            sector.0.as_mut_ptr() as u64,
            512,
            index * 8192,
            0,
            0,
        ]
    };
    let requests: Vec<[u64; 8]> = (0..count as u64).map(request).collect();
    let mut events = vec![[0_u64; 4]; count];
    // SAFETY: all of that memory lives until io_destroy has waited for every request.
    unsafe {
        assert_eq!(libc::syscall(libc::SYS_io_setup, count, &mut context), 0);
        let started = Instant::now();
        for batch in requests.chunks(100) {
            let batch = Vec::from_iter(batch);
            assert_eq!(
                libc::syscall(libc::SYS_io_submit, context, batch.len(), batch.as_ptr()),
                batch.len() as i64
            );
        }
        assert!(
            started.elapsed().as_millis() < latency_ms,
            "the first ended before the last began"
        );
        assert_eq!(
            libc::syscall(
                libc::SYS_io_getevents,
                context,
                count,
                count,
                events.as_mut_ptr(),
                0
            ),
            count as i64
        );
        libc::syscall(libc::SYS_io_destroy, context);
    }
}

#[test]
fn block_requests_equal_ftraces_also_with_ten_thousand_in_flight() {
    guest_only!();
    for (requests, latency_ms) in [(5, 300), (10_000, 4000)] {
        shell(&format!(
            "rmmod null_blk; modprobe null_blk irqmode=2 hw_queue_depth=10240 completion_nsec={latency_ms}000000 && \
             cd /sys/block/nullb0/queue && echo none >scheduler"
        ))
        .assert_exit(0);
        let sector =
            |_: &str, text: &str| Some(text.split_once("() ")?.1.split(' ').next()?.to_owned());
        let mut truth = Vec::new();
        let timed = measure(
            "span tp:block_rq_issue tp:block_rq_complete --key rq --json",
            || {
                truth = Ftrace::spans(
                    "block/block_rq_issue",
                    "block/block_rq_complete",
                    sector,
                    || read_at_once(requests, latency_ms),
                );
            },
        );
        let row = timed.run.rows::<Row>().remove(0);
        assert_eq!(
            (row.calls, truth.len(), row.open),
            (requests as u64, requests, Some(0)),
            "{timed}"
        );
        // The two read the clock at different moments of the same tracepoints.
        let mean = truth.iter().sum::<u64>() as f64 / requests as f64;
        assert!(
            (row.mean.unwrap() - mean).abs() < 1e6 && mean > latency_ms as f64 * 1e6,
            "{mean} by ftrace, and {timed}"
        );
    }
    shell("rmmod null_blk").assert_exit(0);
}

#[test]
fn weights_equal_bpftraces_sum() {
    guest_only!();
    let driver = Driver::load();
    let pid = std::process::id();
    let args = format!(
        "callers tp:kmem:kmalloc --weight bytes_req --unit bytes --pid {pid} --where '$comm == \"weighed\" && $context == task'"
    );
    let timers = Timers::start([
        format!("{args} --transport counts"),
        format!("{args} --transport rows"),
    ]);
    let program = r#"tracepoint:kmem:kmalloc /comm == "weighed" && args->bytes_req % 1000 == 111/ { @bytes = sum(args->bytes_req); }
                     interval:ms:200 { printf("ready\n"); }"#;
    let mut bpftrace = Process::spawn(&["bpftrace", "-B", "none", "-e", program]);
    bpftrace.wait_for_line("stdout", "ready");
    driver.run_as("weighed", 0, "allocate 300 1111");
    driver.run_as("weighed", 1, "allocate 1 4111");
    let bpftrace = bpftrace.stop_by(libc::SIGINT);
    for timed in timers.stop() {
        let sum = timed.stacks.through("kft_run_allocate").total();
        assert_eq!(sum, 300 * 1111 + 4111, "{timed}");
        assert!(
            bpftrace.stdout.contains(&format!("@bytes: {sum}\n")),
            "{bpftrace}"
        );
    }
}

#[test]
fn a_negative_weight_counts_as_none_and_is_reported() {
    guest_only!();
    let driver = Driver::load();
    let timed = measure("callers kft_fallible --weight $retval -n 1", || {
        driver.run_all(&["succeed 2 3", "fail 1"])
    });
    assert_eq!(
        timed.stacks,
        driver::stacks(&[("kft_fallible", 12)]),
        "{timed}"
    );
    timed.run.assert_says(&["1 hit was negative"]);
}
