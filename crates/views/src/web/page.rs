//! The files of `page/`, put together as one. A profile goes into it as base64, so no name can
//! ever be read as markup.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const HTML: &str = include_str!("../../page/index.html");
const STYLE: &str = include_str!("../../page/style.css");

/// Each comes after those that it imports.
const MODULES: &[&str] = &[
    include_str!("../../page/message.js"),
    include_str!("../../page/text.js"),
    include_str!("../../page/server.js"),
    include_str!("../../page/tally.js"),
    include_str!("../../page/flame.js"),
    include_str!("../../page/merged.js"),
    include_str!("../../page/search.js"),
    include_str!("../../page/view.js"),
    include_str!("../../page/graph.js"),
    include_str!("../../page/moves.js"),
    include_str!("../../page/table.js"),
    include_str!("../../page/strip.js"),
    include_str!("../../page/header.js"),
    include_str!("../../page/details.js"),
    include_str!("../../page/source.js"),
    include_str!("../../page/place.js"),
    include_str!("../../page/pprof.js"),
    include_str!("../../page/save.js"),
    include_str!("../../page/controls.js"),
    include_str!("../../page/main.js"),
];

pub fn write_saved(message: &[u8], mut out: impl Write) -> io::Result<()> {
    let page = assemble("");
    let (before, after) = page.split_once("{data}").expect("a place for the data");
    for part in [before, &STANDARD.encode(message), after] {
        out.write_all(part.as_bytes())?;
    }
    Ok(())
}

/// A page with no data, which asks its server for it.
pub fn live(nonce: &str) -> String {
    assemble(nonce).replacen("{data}", "", 1)
}

fn assemble(nonce: &str) -> String {
    // The modules become one, so their top-level names must differ, and an import is one line.
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let script: Vec<&str> = lines
        .filter(|line| !line.starts_with("import "))
        .map(|line| line.strip_prefix("export ").unwrap_or(line))
        .collect();
    HTML.replacen("{nonce}", nonce, 1)
        .replacen("/* style */", STYLE, 1)
        .replacen("/* script */", &script.join("\n"), 1)
}
