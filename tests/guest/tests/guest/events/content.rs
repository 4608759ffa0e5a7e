//! What an event says.

use kflame_guest_tests::driver::{Driver, script};
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{events, guest_only, kernel, kflame, load};
use serde_json::{Value, json};

fn monotonic_ns() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn address(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}

#[test]
fn an_event_has_its_time_task_target_and_arguments() {
    guest_only!();
    let driver = Driver::load();
    let (mut tid, mut span) = (0, 0..0);
    let stream = events::during("kft_typed", || {
        span.start = monotonic_ns();
        tid = driver.run_as("a \"name\"", 1, "typed 3");
        span.end = monotonic_ns();
    });
    assert_eq!(stream.column("round"), json!([0, 1, 2]), "{stream}");
    for event in stream.events() {
        let task = (event.cpu, event.pid as u32, event.tid, event.comm.as_str());
        assert_eq!(task, (1, std::process::id(), tid, "a \"name\""), "{stream}");
        assert_eq!(event.target, "kft_typed [kflame_test]");
        assert!(span.contains(&event.time_ns), "not in {span:?}: {stream}");
        assert_eq!((event.values.len(), &event.stack), (2, &None), "{stream}");
        let in_kernel = address(&event.values["sample"]).is_some_and(|at| at >> 63 == 1);
        assert!(in_kernel, "{stream}");
    }
}

#[test]
fn awkward_and_unreadable_values_survive_json() {
    guest_only!();
    let driver = Driver::load();
    let args =
        "kft_typed --show 'sample->awkward, sample->nothing->u_8, sample->next->text, round'";
    let stream = events::during(args, || driver.run("typed 1"));
    let expected = json!([{
        "sample->awkward": "q\"b\\n\n\x1b[2J",
        "sample->nothing->u_8": null,
        "sample->next->text": null,
        "round": 0,
    }]);
    assert_eq!(stream.values(), expected, "{stream}");
    assert_eq!(stream.summary.failed_reads, 2, "{stream}");
}

#[test]
fn text_is_one_escaped_line_for_each_hit() {
    guest_only!();
    Driver::load();
    let command = format!(r"printf 'sh\033\n' > /proc/$$/comm; {}", script("typed 2"));
    let args = "events kft_typed --show sample->awkward,sample->colour,sample->s_8";
    let run = kflame::run_script(args, &command);
    run.assert_exit(0);
    let hits = Vec::from_iter(run.stdout.lines().filter(|line| line.contains("kft_typed")));
    assert_eq!(hits.len(), 2, "{run}");
    for part in [r#""q\"b\\n\n\"#, "KFT_GREEN", "-100"] {
        assert!(
            hits.iter().all(|line| line.contains(part)),
            "no {part} from {run}"
        );
    }
    assert!(!run.stdout.contains('\x1b'), "{run}");
}

#[test]
fn record_fields_equal_ftraces() {
    guest_only!();
    let driver = Driver::load();
    let mut truth = [Vec::new(), Vec::new()];
    let stream = events::during("tp:kft_message tp:netif_receive_skb", || {
        let ftrace = Ftrace::tracepoint("kflame_test/kft_message");
        driver.run("message 5");
        truth[0] = ftrace.stop_with_records("kft_message");
        let ftrace = Ftrace::tracepoint("net/netif_receive_skb");
        load::udp(4).unwrap();
        // ftrace hashes the address. Told not to, 6.1 prints no name.
        let name_and_length = |record: &String| {
            let fields = record
                .split(' ')
                .filter(|field| field.starts_with("dev=") || field.starts_with("len="));
            Vec::from_iter(fields).join(" ")
        };
        let records = ftrace.stop_with_records("netif_receive_skb");
        truth[1] = records.iter().map(name_and_length).collect();
    });
    let as_ftrace_prints = |event: &events::Event| {
        let field = |name: &str| event.values[name].to_string().replace('"', "");
        match event.target.as_str() {
            "tp:kflame_test:kft_message" => ["number", "level", "label", "body", "wide"]
                .map(|name| format!("{name}={}", field(name)))
                .join(","),
            "tp:net:netif_receive_skb" => format!("dev={} len={}", field("name"), field("len")),
            other => panic!("a hit of {other} in {stream}"),
        }
    };
    assert_eq!(truth.each_ref().map(Vec::len), [5, 4]);
    let found = Vec::from_iter(stream.events().map(as_ftrace_prints));
    assert_eq!(found, truth.concat(), "{stream}");
}

#[test]
fn stacks_equal_ftraces() {
    guest_only!();
    let driver = Driver::load();
    let args = |backend| format!("kft_leaf --stack -n 12 --backend {backend}");
    let mut truth = Stacks::default();
    let streams = events::all_during(kernel::backends().into_iter().map(args), || {
        truth = driver
            .truth(|| driver.run_all(&["chain 2", "recurse 2 40", "timer 3", "irq 2", "work 2"]));
    });
    let truth = truth.cut(12);
    for stream in streams {
        stream.stacks().assert_is(&truth, &stream);
    }
}
