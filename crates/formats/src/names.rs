//! Frame names as they stand in a folded line, which is also what the SVG renderer reads.

use kflame_profile::Profile;
use kflame_profile::text::printable;

/// The escaped label of each frame, by [`kflame_profile::FrameId::index`].
pub(crate) fn of_frames(profile: &Profile) -> Vec<String> {
    profile.labels().iter().map(escape).collect()
}

/// Spells out whatever a reader would take for a separator, a comment, padding or a second count.
pub(crate) fn escape(label: &str) -> String {
    if label.is_empty() {
        return "[unnamed]".into();
    }
    let label = printable(label);
    let before_number = label.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut name = String::with_capacity(label.len());
    for (start, c) in label.char_indices() {
        let end = start + c.len_utf8();
        let misread = match c {
            ';' => true,
            '#' => start == 0,
            _ => c.is_whitespace() && (start == 0 || end == before_number.len()),
        };
        match c as u32 {
            _ if !misread => name.push(c),
            code @ ..=0xff => name += &format!("\\x{code:02x}"),
            code => name += &format!("\\u{code:04x}"),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn kernel_names_are_untouched() {
        let name = "tpm_dev_transmit.constprop.0#2+0x25 [tpm]";
        assert_eq!(escape(name), name);
    }

    #[test]
    fn syntax_in_names_is_spelt_out() {
        assert_eq!(escape("a;b\nc"), r"a\x3bb\x0ac");
        assert_eq!(escape("Web worker 3"), r"Web worker\x203");
        assert_eq!(escape(" a "), r"\x20a\x20");
        assert_eq!(escape("# a"), r"\x23 a");
    }
}
