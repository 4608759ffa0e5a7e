use crate::{assert_says, fake::Fake};

#[test]
fn a_misspelt_function_gets_the_closest_names() {
    assert_eq!(
        Fake::new().error("tpm_dev_transmitt"),
        "cannot hook `tpm_dev_transmitt`: this kernel has no such function
  closest: tpm_dev_transmit.constprop.0, tpm_transmit
  if the name is right, it may be inlined (hook its caller), or in a module that is not loaded
  `kflame list 'tpm_*'` shows what can be hooked"
    );
}

#[test]
fn each_way_of_naming_nothing_has_its_own_explanation() {
    let fake = Fake::new();
    for (target, explanation) in [
        ("dm_put", "sudo modprobe dm_mod"),
        ("dm-mod:*", "`dm_mod` is not loaded"),
        ("tpm:tpm_transmit", "built into this kernel"),
        ("nul_blk:*", "closest: null_blk"),
        ("null_blk:split", "without the module, `split` finds split"),
        ("null_blk:null_queue_rx", "closest: null_queue_rq"),
        ("net:net_dev_queue", "write `tp:net:net_dev_queue`"),
        (
            "net_dev_queue",
            "a tracepoint has that name: tp:net:net_dev_queue",
        ),
        ("trace_net_dev_queue", "tp:net:net_dev_queue"),
        ("enabled_show#3", "enabled_show#1, enabled_show#2"),
        ("tpm_transmit.cold", "hook `tpm_transmit` instead"),
        ("tpm_init", "only during boot"),
        ("_stext", "not a function"),
        ("bpf_prog_6deef7357e7b4530_tpm_spy", "BPF program"),
        ("tp:net_dev_queu", "closest: tp:net:net_dev_queue"),
        ("tp:sched:net_dev_queue", "closest: tp:net:net_dev_queue"),
        ("tp:nett:*", "closest: tp:net:*"),
        ("tp:net", "`tp:net:*`"),
        ("tp:schedule", "a function has that name"),
    ] {
        assert_says(&fake.error(target), &[explanation]);
    }
}

#[test]
fn a_kernel_without_function_hooks_still_has_tracepoints() {
    let fake = Fake::new().without("proc/sys/kernel/ftrace_enabled");
    for target in ["netif_receive_skb", "net*"] {
        let parts = ["allows no function hooks", "tp:net:netif_receive_skb"];
        assert_says(&fake.error(target), &parts);
    }
    assert_eq!(fake.names("tp:net_dev_queue"), ["tp:net:net_dev_queue"]);
    assert_eq!(fake.kernel().list(None).unwrap().sites.len(), 4);
}

#[test]
fn a_run_with_no_hits_is_pointed_to_similar_names() {
    let fake = Fake::new();
    let similar = |target| {
        fake.kernel()
            .similar_sites(&fake.resolve(&[target]).unwrap().sites)
    };
    assert_eq!(
        similar("netif_receive_skb"),
        ["tp:net:netif_receive_skb", "__netif_receive_skb"]
    );
    assert_eq!(
        similar("tp:netif_receive_skb"),
        ["netif_receive_skb", "__netif_receive_skb"]
    );
}
