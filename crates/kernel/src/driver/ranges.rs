//! modules.builtin.ranges, which kernels with CONFIG_BUILTIN_MODULE_RANGES install.

use std::ops::Range;

use crate::Symbols;

/// Where these modules' code is in the running kernel.
///
/// A line is `SECTION START-END MODULE...`, in offsets from the section's start. Each section opens
/// with `SECTION OFFSET-OFFSET = SYMBOL`, which ties it to an address.
pub(super) fn of(text: &str, modules: &[&str], symbols: &Symbols) -> Vec<Range<u64>> {
    let mut anchor = None;
    let read = |line| {
        let words: Vec<&str> = str::split_whitespace(line).collect();
        let [section, offsets, ref names @ ..] = words[..] else {
            return None;
        };
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = offsets.split_once('-')?;
        let (start, end) = (hex(start)?, hex(end)?);
        if let ["=", name] = names {
            let symbol = symbols.named(name).find(|it| it.module.is_none());
            anchor = symbol.and_then(|it| Some((section, it.address.checked_sub(start)?)));
            return None;
        }
        let (_, base) = anchor.filter(|&(anchored, _)| anchored == section)?;
        let range = base.checked_add(start)?..base.checked_add(end)?;
        names.iter().any(|it| modules.contains(it)).then_some(range)
    };
    text.lines().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn line_ends_and_spacing_change_nothing() {
        let symbols = Symbols::parse("0000000000001000 T _text\n");
        let text = ".text 0-0 = _text\n.text 10-2a a\n.text 30-40 b a\n";
        for variant in [
            text.replace('\n', "\r\n"),
            text.replace('\n', " \n\n"),
            text.replace(' ', "\t"),
            text.replace("2a", "2A"),
            text.trim_end().into(),
        ] {
            let found = of(&variant, &["a"], &symbols);
            assert_eq!(found, [0x1010..0x102a, 0x1030..0x1040], "{variant:?}");
        }
    }

    proptest! {
        #[test]
        fn offsets_follow_their_anchor_or_are_dropped(at: u64, start: u64, end: u64) {
            let symbols = Symbols::parse("ffffffff81000000 T _text\n");
            let text = format!(".text {at:x}-{at:x} = _text\n.text {start:x}-{end:x} a b\n.data 0-8 b\n");
            let moved = |offset| 0xffff_ffff_8100_0000_u64.checked_sub(at)?.checked_add(offset);
            let expected = moved(start).zip(moved(end)).map(|(start, end)| start..end);
            prop_assert_eq!(of(&text, &["b"], &symbols), Vec::from_iter(expected));
            prop_assert!(of(&text, &["c"], &symbols).is_empty());
        }
    }
}
