//! One filter, on the kernel's own structures, whose layouts differ between the kernels.

use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::process::shell;

/// Both ends vanish with their namespaces.
const PING_OVER_VETH: &str = r#"unshare --net sh -ec '
    ip netns add far
    trap "ip netns delete far" EXIT
    ip link add near type veth peer name far netns far
    ip address add 10.9.0.1/24 dev near
    ip link set near up
    ip -n far address add 10.9.0.2/24 dev far
    ip -n far link set far up
    ping -n -c 3 -i 0.05 10.9.0.2'"#;

#[test]
fn three_pings_are_six_hits_on_lo_and_veth_traffic_is_none() {
    guest_only!();
    shell("modprobe veth").assert_exit(0);
    let watchers = Watcher::start_all([
        r#"__netif_receive_skb --where 'skb->dev->name == "lo"'"#,
        r#"tp:netif_receive_skb --where 'skb->dev->name == "lo"'"#,
        r#"tp:netif_receive_skb --where 'name == "lo"'"#,
        "__netif_receive_skb -n 1 --by skb->dev->name",
    ]);
    shell(PING_OVER_VETH).assert_exit(0);
    shell("ping -n -c 3 -i 0.05 127.0.0.1").assert_exit(0);
    let mut reports = Watcher::stop_all(watchers);

    let unfiltered = reports.remove(3);
    let on = |device| {
        let frame = format!("skb->dev->name={device}");
        unfiltered.stacks.through(&frame).total()
    };
    assert!(
        on("lo") == 6 && on("near") >= 3 && on("far") >= 3,
        "{:?} from {unfiltered}",
        unfiltered.stacks
    );
    for report in reports {
        let summary = &report.summary;
        assert_eq!(
            (summary.hits, summary.counted, summary.failed_reads),
            (6, 6, 0),
            "{report}"
        );
    }
}
