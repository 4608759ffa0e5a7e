//! The line of one frame, for tables and events.

use kflame_formats::source_line;
use kflame_profile::Frame;
use serde_json::{Value, json};

/// `levels` are a function and those inlined in it, outermost first. Of the latter, the innermost
/// is named: `fs/open.c:12, in get_file at include/linux/fs.h:90`.
pub fn as_text(levels: &[Frame]) -> Option<String> {
    let mut text = source_line(levels.first()?.source.as_ref()?);
    if let [_, .., inlined] = levels {
        text += &format!(", in {}", inlined.name);
        text.extend((inlined.source.iter()).map(|it| format!(" at {}", source_line(it))));
    }
    Some(text)
}

/// Null where the function has no line.
pub fn as_json(levels: &[Frame]) -> Value {
    let level = |frame: &Frame| {
        let source = frame.source.as_ref();
        json!({
            "function": frame.name,
            "file": source.map(|it| &it.file),
            "line": source.map(|it| it.line).filter(|&it| it != 0),
        })
    };
    match levels.first().is_some_and(|it| it.source.is_some()) {
        true => levels.iter().map(level).collect(),
        false => Value::Null,
    }
}
