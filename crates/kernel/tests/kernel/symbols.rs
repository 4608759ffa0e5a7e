use kflame_kernel::{Symbol, Symbols};
use proptest::prelude::*;

use crate::fake::KALLSYMS;

#[test]
fn addresses_outside_any_code_have_no_name() {
    let symbols = Symbols::parse(KALLSYMS);
    let name = |address| symbols.containing(address).map(|symbol| symbol.name);
    assert_eq!(name(0xffff_ffff_8100_017f), Some("tpm_transmit"));
    assert_eq!(name(0xffff_ffff_8100_0b05), Some("__do_sys_getpid"));
    assert_eq!(name(0xffff_ffff_c000_1105), Some("null_queue_rq"));
    for outside in [
        0,
        0x40_0000,
        0xffff_ffff_8100_2001,
        0xffff_ffff_c008_0000,
        u64::MAX,
    ] {
        assert_eq!(name(outside), None, "{outside:x}");
    }
}

#[test]
fn hidden_addresses_name_nothing() {
    let symbols = Symbols::parse("0000000000000000 T a\n0000000000000000 T b\n");
    assert!(symbols.hidden());
    assert_eq!(symbols.containing(5), None);
    assert_eq!(symbols.named("b").count(), 1);
    assert!(!Symbols::parse(KALLSYMS).hidden());
}

proptest! {
    #[test]
    fn look_ups_agree_with_a_plain_search(
        lines in prop::collection::vec(
            (1..200u64, "[tTwWdr]", r"[abé]{1,2}(\.isra\.0)?", prop::option::of("[mn]")),
            0..40,
        ),
        width in prop::sample::select(&[8, 16][..]),
        probe in 0..220u64,
    ) {
        let mut text = String::new();
        let mut expected = Vec::new();
        for (address, kind, name, module) in &lines {
            let suffix = module.as_ref().map_or(String::new(), |m| format!("\t[{m}]"));
            text += &format!("{address:0width$x} {kind} {name}{suffix}\n");
            if "tTwW".contains(kind) {
                expected.push(Symbol { name, module: module.as_deref(), address: *address });
            }
        }
        expected.sort_by_key(|symbol| symbol.address);

        let symbols = Symbols::parse(text);
        prop_assert_eq!(&symbols.iter().collect::<Vec<_>>(), &expected);
        for (_, _, name, _) in &lines {
            prop_assert!(symbols.named(name).eq(expected.iter().copied().filter(|s| s.name == name)));
        }
        let before = expected.iter().filter(|symbol| symbol.address <= probe);
        let nearest = before.min_by_key(|symbol| probe - symbol.address);
        prop_assert_eq!(symbols.containing(probe), nearest.copied());
    }

    #[test]
    fn damaged_text_yields_only_names_that_are_in_it(
        text in r"(ffffffff|0| t | |\t|\[|\]|\n|é|a|\.){0,40}",
    ) {
        let symbols = Symbols::parse(&text);
        for symbol in symbols.iter() {
            prop_assert!(text.contains(symbol.name));
            prop_assert!(symbols.named(symbol.name).any(|found| found == symbol));
        }
    }
}
