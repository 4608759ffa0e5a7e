//! Finds the end of a saved kallsyms that cannot be believed, since the copy may be cut off.
//!
//! A module's symbols are listed in no order of address. If any are missing, their code would get
//! the names of others, so the last module is named only if its list shows itself to be whole.

use rustc_hash::FxHashSet;

fn module_of(line: &str) -> Option<&str> {
    Some(line.strip_suffix(']')?.rsplit_once('[')?.1)
}

/// Removes what is left of the first module's first line, which would pass for the kernel's own.
/// Call it for a copy that ends inside a line.
pub(super) fn drop_half_line(text: &mut String) {
    if let Some((before, last)) = text.trim_end().rsplit_once('\n')
        && module_of(before).is_none()
        && module_of(last).is_none()
        && !last.ends_with(" _etext")
        && !last.ends_with(" _einittext")
    {
        text.truncate(before.len() + 1);
    }
}

/// Removes the last module's lines if some may be missing, and gives its name.
pub(super) fn drop_doubtful_module(text: &mut String) -> Option<String> {
    let mut lines = text.trim_end().lines().rev().peekable();
    let half_line = lines.next_if(|it| module_of(it).is_none());
    let module = module_of(lines.peek()?)?;
    let own = Vec::from_iter(lines.take_while(|it| module_of(it) == Some(module)));
    // Generated code comes after all modules, and no kallsyms is believed about it.
    let is_generated = module == "bpf" || module.starts_with("__builtin__");
    let is_doubtful = !is_generated && (half_line.is_some() || !is_whole(&own));
    let dropped = own.iter().filter(|_| is_doubtful).chain(&half_line);
    let bytes: usize = dropped.map(|line| line.len() + 1).sum();
    let name = is_doubtful.then(|| module.to_owned());
    text.truncate((text.trim_end().len() + 1).saturating_sub(bytes));
    name
}

fn is_whole(lines: &[&str]) -> bool {
    let names = lines
        .iter()
        .filter_map(|it| it.split_ascii_whitespace().nth(2));
    let names = FxHashSet::from_iter(names);
    // These are global, and so follow all local symbols.
    let has_globals = names.contains("__this_module") || names.contains("cleanup_module");
    // Global symbols are shuffled, so a cut among them parts functions from their padding.
    let mut padded = names.iter().filter_map(|it| it.strip_prefix("__pfx_"));
    has_globals && padded.all(|name| names.contains(name))
}
