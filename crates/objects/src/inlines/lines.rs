//! From one instruction to its source line, and from a line to its instructions.

use std::collections::BTreeMap;
use std::path::Path;

use kflame_profile::{Frame, SourceLine};

use super::debug_files::{DebugFiles, Position};

/// Where the code of a line starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineStart {
    pub function: String,
    /// The function's place from 1, if its file has several of that name.
    pub namesake: Option<u32>,
    pub offset: u32,
}

/// What one debug file has for a line.
#[derive(Debug, Default)]
pub struct LineCode {
    /// One for each function that has the line, and for each place where that is inlined.
    pub starts: Vec<LineStart>,
    /// The nearest other line of the file that has code.
    pub nearest: Option<u32>,
}

impl DebugFiles {
    /// The line of the instruction at the frame's offset. Helpers that are inlined from headers,
    /// such as `IS_ERR`, count as the line that uses them.
    pub fn line_of(&mut self, frame: &Frame) -> Option<SourceLine> {
        let site = self.site_of(frame, Position::Interrupted)?;
        let levels = self.levels(frame, &site).into_iter();
        let lines: Vec<_> = levels.filter_map(|it| it.source).collect();
        let own = lines.iter().rfind(|it| !it.file.ends_with(".h"));
        own.or(lines.first()).filter(|it| it.line != 0).cloned()
    }

    /// `file` is the end of a path. `None` if the module, or the kernel itself, has no debug file.
    pub fn code_of(&mut self, module: &Option<String>, file: &Path, line: u32) -> Option<LineCode> {
        let table = self.table(module)?;
        let statements = table.statements(file).ok()?;
        // As in gdb, a line that has several statements starts at the first.
        let mut firsts = BTreeMap::new();
        for &(_, address) in statements.iter().filter(|it| it.0 == line) {
            let Some((name, start, namesake)) = table.functions.containing(address) else {
                continue;
            };
            let (function, is_cold) = name
                .split_once(".cold")
                .map_or((name, false), |it| (it.0, true));
            let levels = table.levels(address, None).unwrap_or_default();
            let lines = levels.iter().filter_map(|it| it.source.clone());
            let callers =
                lines.take_while(|it| !Path::new(&it.file).ends_with(file) || it.line != line);
            let mut callers: Vec<_> = callers.map(|it| (it.file, it.line)).collect();
            // Other statements can start at the same address, and then the last names it.
            if callers.len() == levels.len() {
                callers.pop();
            }
            let found = (is_cold, address, name, start);
            let first = firsts.entry((function, namesake, callers)).or_insert(found);
            *first = found.min(*first);
        }
        let starts = firsts
            .into_iter()
            .map(|((_, namesake, _), (_, address, name, start))| LineStart {
                function: name.to_owned(),
                namesake,
                offset: (address - start) as u32,
            });
        let others = statements.iter().map(|it| it.0).filter(|&it| it != line);
        Some(LineCode {
            starts: starts.collect(),
            nearest: others.min_by_key(|it| (it.abs_diff(line), *it < line)),
        })
    }
}
