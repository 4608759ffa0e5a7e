use kflame_kernel::{Function, Site};
use proptest::prelude::*;

use crate::{
    assert_says,
    fake::{EVENTS, FUNCTIONS, Fake, names},
};

#[test]
fn a_name_finds_its_function_without_reading_the_slow_list() {
    let resolution = Fake::new()
        .without(FUNCTIONS)
        .resolve(&["tpm_transmit"])
        .unwrap();
    let expected = Function {
        name: "tpm_transmit".into(),
        module: None,
        address: 0xffff_ffff_8100_0100,
        namesake: None,
        offset: 0,
        unique_name: true,
        by_glob: false,
    };
    assert_eq!(resolution.sites, [Site::Function(expected)]);
    assert!(resolution.notes.is_empty());
}

#[test]
fn a_base_name_finds_clones_but_not_cold_parts() {
    let fake = Fake::new();
    assert_eq!(
        fake.names("tpm_dev_transmit"),
        ["tpm_dev_transmit.constprop.0"]
    );
    assert_eq!(fake.names("split"), ["split", "split.part.0"]);
    assert_eq!(fake.names("split.part.0"), ["split.part.0"]);
}

#[test]
fn a_rust_function_answers_to_its_path_and_its_symbol() {
    let symbol = "_RNvNtCs1234_6kernel5print4call";
    let fake = Fake::new()
        .with("proc/kallsyms", format!("ffffffff81000100 T {symbol}\n"))
        .with(FUNCTIONS, symbol);
    for target in ["kernel::print::call", "vmlinux:kernel::print::*", symbol] {
        assert_eq!(fake.names(target), ["kernel::print::call"], "{target}");
    }
}

#[test]
fn namesakes_are_numbered_within_their_module() {
    let fake = Fake::new();
    let all = [
        "enabled_show#1",
        "enabled_show#2",
        "enabled_show [null_blk]",
    ];
    assert_eq!(fake.names("enabled_show"), all);
    assert_eq!(fake.names("enabled_show#2"), all[1..2]);
    assert_eq!(fake.names("vmlinux:enabled_show"), all[..2]);
    assert_eq!(fake.names("null-blk:enabled_show"), all[2..]);
}

#[test]
fn hidden_addresses_rule_out_only_namesakes() {
    let fake = Fake::new().with_hidden_addresses();
    assert_eq!(fake.names("split"), ["split", "split.part.0"]);
    assert_says(&fake.error("enabled_show"), &["kptr_restrict=1"]);
    assert_eq!(fake.names("enabled_*"), ["enabled_show [null_blk]"]);
    assert_says(&fake.notes("enabled_*"), &["skips namesakes"]);
}

#[test]
fn globs_keep_only_what_ftrace_can_hook() {
    let fake = Fake::new();
    let both = ["tpm_transmit", "tpm_dev_transmit.constprop.0"];
    assert_eq!(fake.names("*tpm_*"), both);
    assert_eq!(fake.names("*_transmit"), both);
    assert_eq!(fake.names("null*:*_rq"), ["null_queue_rq [null_blk]"]);
    assert_eq!(fake.names("__x64_sys_*"), ["__x64_sys_getpid"]);
    assert_says(&fake.error("tpm_notr*"), &["ftrace lists none"]);

    let no_ftrace = fake.without(FUNCTIONS);
    assert_says(&no_ftrace.error("tpm_*"), &["allows no function hooks"]);

    let unchecked = no_ftrace.with("sys/bus/event_source/devices/kprobe/type", "6\n");
    assert_eq!(unchecked.names("*tpm_*"), [both[0], both[1], "tpm_notrace"]);
    assert_says(&unchecked.notes("tpm_*"), &["could not check"]);
}

#[test]
fn ftrace_addresses_tell_namesakes_apart() {
    let list = "ffffffff81000704 enabled_show\nffffffff81000640 __ftrace_invalid_address___64\n";
    let fake = Fake::new().with(&format!("{FUNCTIONS}_addrs"), list);
    assert_eq!(fake.names("enabled_*"), ["enabled_show#2"]);
}

#[test]
fn unsafe_functions_are_refused_by_name_and_skipped_by_globs() {
    let fake = Fake::new();
    assert_says(&fake.error("_raw_spin_lock"), &["deadlock"]);
    assert_says(&fake.error("_raw_spin_*"), &["unsafe to hook"]);
    assert_eq!(fake.names("migrate_*"), ["migrate_pages"]);
    assert_says(
        &fake.notes("migrate_*"),
        &["1 function unsafe", "migrate_disable"],
    );
    for ordinary in ["kmem_cache_free", "schedule", "call_rcu"] {
        assert_eq!(fake.names(ordinary), [ordinary]);
    }
}

#[test]
fn a_site_is_chosen_once_and_a_name_outranks_a_glob() {
    let fake = Fake::new();
    let sites = fake
        .resolve(&["tpm_*", "tpm_transmit", "tpm_t*"])
        .unwrap()
        .sites;
    assert_eq!(
        sites.iter().map(Site::by_glob).collect::<Vec<_>>(),
        [false, true]
    );
    let aliases = fake
        .resolve(&["__x64_sys_getpid", "__do_sys_getpid"])
        .unwrap();
    assert_eq!(names(&aliases), ["__x64_sys_getpid"]);
    assert_says(&aliases.notes[0], &["same code as __do_sys_getpid"]);
}

#[test]
fn hooks_that_ftrace_would_never_fire_get_a_note() {
    let fake = Fake::new().with("proc/sys/kernel/ftrace_enabled", "0\n");
    assert_says(&fake.notes("schedule"), &["ftrace_enabled=1"]);
}

#[test]
fn tracepoints_have_their_category_id_and_module() {
    let fake = Fake::new();
    let found = fake
        .resolve(&["tp:netif_receive_skb", "tp:net:*", "tp:nullb_zone_op"])
        .unwrap();
    let expected = [
        "tp:net:netif_receive_skb",
        "tp:net:net_dev_queue",
        "tp:nullb:nullb_zone_op",
    ];
    assert_eq!(names(&found), expected);
    assert!(matches!(&found.sites[0], Site::Tracepoint(t) if t.id == Some(1432) && !t.by_glob));
    assert_eq!(found.sites[2].module(), Some("null_blk"));
    assert_eq!(
        fake.names("tp:xhci_hcd:*"),
        ["tp:xhci-hcd:xhci_urb_enqueue"]
    );
}

#[test]
fn tracepoints_are_found_without_tracefs() {
    let fake = Fake::new().without(EVENTS);
    assert_eq!(
        fake.names("tp:net:netif_receive_skb"),
        ["tp:netif_receive_skb"]
    );
    assert_says(&fake.error("tp:net:*"), &["only tracefs lists categories"]);
}

#[test]
fn every_listed_line_is_a_target_for_itself() {
    let fake = Fake::new();
    let listed = names(&fake.kernel().list(None).unwrap());
    assert_eq!(listed.len(), 15, "{listed:?}");
    for line in listed {
        assert!(fake.names(&line).contains(&line), "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_name_finds_exactly_its_family(
        symbols in prop::collection::vec(
            (r"(a|ab|b)(|\.isra\.0|\.part\.1|\.cold|\.isra\.0\.cold)", r"|\t\[m\]|\t\[bpf\]"),
            0..24,
        ),
    ) {
        // Descending, since kallsyms promises no order.
        let address = |line: usize| 0xffff_ffff_8200_0000 - 64 * line as u64;
        let lines = symbols.iter().enumerate();
        let kallsyms: String = lines
            .clone()
            .map(|(i, (name, module))| format!("{:x} t {name}{module}\n", address(i)))
            .collect();
        let expected: Vec<_> = lines
            .rev()
            .filter(|(_, (name, _))| ["a", "a.isra.0", "a.part.1"].contains(&name.as_str()))
            .filter(|(_, (_, module))| !module.contains("bpf"))
            .map(|(i, symbol)| {
                let count = |among: &[_]| among.iter().filter(|s| *s == symbol).count() as u32;
                let unique = symbols.iter().filter(|s| s.0 == symbol.0).count() == 1;
                (address(i), (count(&symbols) > 1).then(|| count(&symbols[i..])), unique)
            })
            .collect();

        let resolution = Fake::new().with("proc/kallsyms", kallsyms).resolve(&["a", "a"]);
        prop_assert_eq!(resolution.is_err(), expected.is_empty());
        let found = resolution.unwrap_or_default().sites.into_iter().map(|site| match site {
            Site::Function(f) => (f.address, f.namesake, f.unique_name),
            Site::Tracepoint(t) => panic!("{t} is no function"),
        });
        prop_assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
