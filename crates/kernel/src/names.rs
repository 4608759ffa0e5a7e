//! What compilers and the kernel encode in a symbol's name.

use std::borrow::Cow;

/// The name in the source: `foo` for `foo.isra.0`.
pub(crate) fn base_name(name: &str) -> &str {
    match name.bytes().position(|byte| byte == b'.') {
        Some(dot) => &name[..dot],
        None => name,
    }
}

/// Whether the compiler added this word to the name, as `part` in `foo.part.0`.
pub(crate) fn has_suffix(name: &str, word: &str) -> bool {
    name.split('.').skip(1).any(|part| part == word)
}

/// Whether a text symbol is only a place in the code, which nothing calls as a function.
pub(crate) fn is_label(name: &str) -> bool {
    const PREFIXES: [&str; 5] = ["__ftrace_invalid_address__", "__SCT__", "__pi_", ".", "$"];
    const SECTIONS: [&str; 5] = ["_text", "_stext", "_etext", "_sinittext", "_einittext"];
    if name.starts_with(['_', '.', '$']) {
        let bounds_section = name.ends_with("_text_start") || name.ends_with("_text_end");
        if bounds_section
            || SECTIONS.contains(&name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        {
            return true;
        }
    }
    base_name(name).len() < name.len() && has_suffix(name, "localalias")
}

/// The text with its control characters escaped, so that it cannot drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(char::is_control) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if c.is_control() {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}
