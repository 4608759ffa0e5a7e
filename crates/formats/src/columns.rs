//! Tables as text.

/// A cell's heading and its text.
pub type Cell = (&'static str, String);

/// Each row has the same headings. Columns of `words` are set to the left, and the rest to the
/// right. A column that is empty in every row is left out.
pub fn align(rows: impl IntoIterator<Item = Vec<Cell>>, words: &[&str]) -> String {
    let mut columns: Vec<Vec<String>> = Vec::new();
    for cells in rows {
        columns.resize(cells.len(), Vec::new());
        for (column, (heading, cell)) in columns.iter_mut().zip(cells) {
            if column.is_empty() {
                column.push(heading.into());
            }
            column.push(cell);
        }
    }
    let mut lines = vec![String::new(); columns.first().map_or(0, Vec::len)];
    for column in &columns {
        if column[1..].iter().all(String::is_empty) {
            continue;
        }
        let width = column.iter().map(|cell| cell.chars().count()).max();
        let width = width.unwrap_or(0);
        let is_words = words.contains(&&*column[0]);
        for (line, cell) in lines.iter_mut().zip(column) {
            *line += &match is_words {
                true => format!("{cell:<width$}  "),
                false => format!("{cell:>width$}  "),
            };
        }
    }
    let lines = lines.iter().map(|line| format!("{}\n", line.trim_end()));
    lines.collect()
}
