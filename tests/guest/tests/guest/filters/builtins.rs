//! `$pid`, `$tid`, `$comm`, `$cpu`, `$task` and `$context`.

use kflame_guest_tests::driver::{self, Driver, script};
use kflame_guest_tests::events::{self, Stream, events};
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::{self, Watcher};
use kflame_guest_tests::platform::cheapest_backend;
use serde_json::json;

#[test]
fn builtins_describe_the_calling_thread() {
    guest_only!();
    let driver = Driver::load();
    let pid = std::process::id();
    let args = format!(
        r#"kft_leaf --where '$pid == {pid} && $comm ~ "want*" && $cpu == 1'
        --show $pid,$tid,$comm,$cpu,$task->pid,$task->group_leader->pid"#
    );
    let mut tid = 0;
    let stream = events::during(&args, || {
        driver.run_as("wanted", 0, "chain 1");
        driver.run_as("other", 1, "chain 1");
        tid = driver.run_as("wanted", 1, "chain 1");
    });
    let expected = json!([{
        "$pid": pid, "$tid": tid, "$comm": "wanted", "$cpu": 1,
        "$task->pid": tid, "$task->group_leader->pid": pid,
    }]);
    assert_eq!(stream.values(), expected, "{stream}");
}

#[test]
fn context_tells_tasks_from_interrupts() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::start_all([
        "kft_leaf -n 2 --where '$context == softirq'",
        &format!(
            "kft_leaf -n 2 --by $context --backend {}",
            cheapest_backend()
        ),
        "kft_leaf -n 2 --by $context --backend kprobe",
    ]);
    driver.run_all(&["chain 2", "timer 3", "irq 4", "work 5"]);
    let reports = Watcher::stop_all(watchers);
    reports[0].assert_stacks(&driver::stacks(&[("kft_in_timer;kft_leaf", 3)]));
    let expected = [
        ("task", "kft_chain_inner;kft_leaf", 2),
        ("softirq", "kft_in_timer;kft_leaf", 3),
        ("irq", "kft_in_irq;kft_leaf", 4),
        ("task", "kft_in_work;kft_leaf", 5),
    ]
    .map(|(context, stack, count)| {
        let stack = driver::in_module(stack);
        (format!("$context={context};{stack}"), count)
    });
    for report in &reports[1..] {
        report.assert_stacks(&expected.iter().cloned().collect());
    }
}

#[test]
fn ids_are_those_of_kflames_pid_namespace() {
    guest_only!();
    Driver::load();
    let command = format!("echo $$ > pid; {}", script("chain 1"));
    let run = kflame::run_under(
        &["unshare", "-pf", "--mount-proc"],
        &events("kft_leaf --where '$pid < 20' --show $pid,$tid"),
        &["sh", "-c", &command],
    );
    let stream = Stream::read(run);
    let pid: i32 = stream.run.file("pid").trim().parse().unwrap();
    assert_eq!(
        stream.values(),
        json!([{"$pid": pid, "$tid": pid}]),
        "{stream}"
    );
    let ids = Vec::from_iter(stream.events().map(|event| (event.pid, event.tid)));
    assert_eq!(ids, [(pid, pid)], "{stream}");
}
