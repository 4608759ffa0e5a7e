//! The fields of a trace event's record, from its `format` file.

use crate::{Error, Kernel, Tracepoint};

/// The kernel keeps these bytes, the `common_` fields, from BPF programs.
const HIDDEN_BYTES: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// The C type as the kernel spells it; for an array, that of one element.
    pub type_name: String,
    pub offset: u32,
    pub size: u32,
    pub signed: bool,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Scalar,
    /// The length is unknown where the kernel gives it as a macro or an expression.
    Array {
        length: Option<u32>,
    },
    /// A word with the data's length in its high half and its offset in the low half: from the
    /// record's start (`__data_loc`) or, if relative, from the word's end (`__rel_loc`).
    Dynamic {
        relative: bool,
    },
}

impl Kernel {
    /// The fields of a trace event that a BPF program can read.
    pub fn record_fields(&self, tracepoint: &Tracepoint) -> Result<Vec<Field>, Error> {
        let (category, format) = (&tracepoint.category, self.format_file(tracepoint)?);
        let fields = format.lines().filter_map(Field::parse);
        // From 6.19 on, a system call's event has copies of user memory, such as `__filename_val`.
        // The kernel makes them only after the programs have run.
        let is_copy = |it: &Field| category == "syscalls" && it.storage != Storage::Scalar;
        Ok(fields
            .filter(|it| it.offset >= HIDDEN_BYTES && !is_copy(it))
            .collect())
    }

    /// How ftrace prints the record: a C format string, and its arguments.
    pub fn print_format(&self, tracepoint: &Tracepoint) -> Option<String> {
        let file = self.format_file(tracepoint).ok()?;
        Some(file.split_once("print fmt: ")?.1.trim_end().into())
    }

    fn format_file(&self, Tracepoint { category, name, .. }: &Tracepoint) -> Result<String, Error> {
        self.tracefs()?
            .read(format!("events/{category}/{name}/format"))
    }
}

impl Field {
    /// Parses a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str) -> Option<Self> {
        let mut parts = line.split(';').map(str::trim);
        let mut next = |label| parts.next()?.strip_prefix(label);
        let declaration = next("field:")?;
        let (offset, size) = (next("offset:")?.parse().ok()?, next("size:")?.parse().ok()?);
        let signed = next("signed:") == Some("1");

        let (declaration, storage) = if let Some(rest) = declaration.strip_prefix("__data_loc ") {
            (rest, Storage::Dynamic { relative: false })
        } else if let Some(rest) = declaration.strip_prefix("__rel_loc ") {
            (rest, Storage::Dynamic { relative: true })
        } else if let Some(rest) = declaration.strip_suffix(']') {
            let (rest, length) = rest.split_once('[')?;
            (
                rest,
                Storage::Array {
                    length: length.parse().ok(),
                },
            )
        } else {
            (declaration, Storage::Scalar)
        };
        let type_name =
            declaration.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        Some(Self {
            name: declaration[type_name.len()..].to_owned(),
            type_name: type_name.trim().trim_end_matches("[]").to_owned(),
            offset,
            size,
            signed,
            storage,
        })
    }

    /// The field as C would declare it.
    pub fn declaration(&self) -> String {
        let space = if self.type_name.ends_with('*') {
            ""
        } else {
            " "
        };
        let brackets = match self.storage {
            Storage::Scalar => String::new(),
            Storage::Array {
                length: Some(length),
            } => format!("[{length}]"),
            Storage::Array { length: None } | Storage::Dynamic { .. } => "[]".to_owned(),
        };
        let text = format!("{}{space}{}{brackets}", self.type_name, self.name);
        crate::printable(&text).into_owned()
    }
}
