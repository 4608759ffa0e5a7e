//! What a user writes to name functions and tracepoints.

use std::{fmt, str::FromStr};

use kflame_profile::demangle::kernel_name;

use crate::names::base_name;
use crate::{Error, ErrorKind, glob};

/// The kernel's KSYM_NAME_LEN.
const LONGEST_NAME: usize = 512;
/// The module name that stands for the kernel proper.
const KERNEL_PROPER: &str = "vmlinux";
const SOURCE_ENDINGS: [&str; 4] = [".c", ".h", ".S", ".rs"];
const FORMS: &str = "a target is `function`, `module:function`, `tp:name` or `tp:category:name`, \
                     and any part may be a glob; or `function+0x1c`, or `file.c:120`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Function(FunctionTarget),
    Tracepoint(TracepointTarget),
    Line(LineTarget),
}

/// `file.c:120`. Only debug files can turn it into functions and offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineTarget {
    /// The end of a path.
    pub file: String,
    pub line: u32,
}

impl LineTarget {
    pub(crate) fn refusal(&self) -> Error {
        let summary = format!("`{self}` is a line, and only whole functions will do here");
        Error::new(ErrorKind::Syntax, summary).hint("`callers`, `events` and `span` take lines")
    }
}

impl fmt::Display for LineTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", crate::printable(&self.file), self.line)
    }
}

/// `name`, `name#2`, `name+0x1c`, `module:name`, or `name [module]` as profiles print it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionTarget {
    /// Spelt with `_` for `-`, as the kernel does. `vmlinux` is the kernel proper.
    pub module: Option<String>,
    pub name: String,
    pub namesake: Option<u32>,
    pub offset: Option<u32>,
}

/// `tp:name` or `tp:category:name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracepointTarget {
    pub category: Option<String>,
    pub name: String,
}

impl FunctionTarget {
    /// A name also stands for the compiler's copies and parts, such as `name.isra.0`. A Rust
    /// function answers to its symbol and to its path.
    pub fn fits_name(&self, symbol: &str) -> bool {
        let fits = |name: &str| name == self.name || glob::matches(&self.name, name);
        let base = base_name(symbol);
        fits(symbol)
            || (base != symbol && fits(base))
            || (self.is_rust_path() && fits(&kernel_name(base)))
    }

    pub(crate) fn is_rust_path(&self) -> bool {
        self.name.contains("::")
    }

    /// Whether it stands for whatever fits, rather than for functions that the user knows of.
    pub fn is_glob(&self) -> bool {
        glob::is_glob(&self.name) || self.module.as_deref().is_some_and(glob::is_glob)
    }

    pub(crate) fn fits_module(&self, module: Option<&str>) -> bool {
        let fits = |pattern| glob::matches(pattern, module.unwrap_or(KERNEL_PROPER));
        self.module.as_deref().is_none_or(fits)
    }
}

impl TracepointTarget {
    pub fn is_glob(&self) -> bool {
        glob::is_glob(&self.name) || self.category.as_deref().is_some_and(glob::is_glob)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).map_err(|cause| {
            let mut shown: String = text.chars().take(80).collect();
            if shown.len() < text.len() {
                shown.push_str("...");
            }
            let summary = format!("`{shown}` is not a target: {cause}");
            Error::new(ErrorKind::Syntax, summary).hint(FORMS)
        })
    }
}

fn parse(text: &str) -> Result<Target, String> {
    if text.contains("::") {
        return rust_function(text);
    }
    let parts: Vec<&str> = text.split(':').collect();
    match parts[..] {
        ["tp", name] => tracepoint(None, name),
        ["tp", category, name] => tracepoint(Some(category), name),
        ["tracepoint" | "t", category, name] => Err(format!("write `tp:{category}:{name}`")),
        ["kprobe" | "kfunc" | "fentry", ref rest @ ..] if !rest.is_empty() => Err(format!(
            "write `{}`; `--backend` chooses how it is hooked",
            rest.join(":")
        )),
        [file, line] if SOURCE_ENDINGS.iter().any(|it| file.ends_with(it)) => match line.parse() {
            Ok(line @ 1..) => Ok(Target::Line(LineTarget {
                file: file.trim_start_matches("./").into(),
                line,
            })),
            _ => Err("a file takes a line's number, from 1".into()),
        },
        [module, name] => function(Some(module), name),
        [name] => match name.strip_suffix(']').and_then(|n| n.split_once(" [")) {
            Some((name, module)) => parse(&format!("{module}:{name}")),
            None => function(None, name),
        },
        _ => Err("it has too many colons".into()),
    }
}

/// A Rust path may hold nearly any character, as in `<[u8; 4] as core::fmt::Debug>::fmt`.
fn rust_function(text: &str) -> Result<Target, String> {
    let is_module = |it: &str| checked("module name", it).is_ok();
    let before = text
        .split_once(':')
        .filter(|it| is_module(it.0) && !it.1.starts_with(':'));
    let after = || {
        text.strip_suffix(']')?
            .rsplit_once(" [")
            .filter(|it| is_module(it.1))
    };
    let (module, name) = match before.or_else(|| after().map(|(name, module)| (module, name))) {
        Some((module, name)) => (Some(with_underscores(module)), name),
        None => (None, text),
    };
    let numbered = name
        .rsplit_once('#')
        .and_then(|(name, it)| Some((name, Some(it.parse().ok()?))));
    let (name, namesake) = numbered.unwrap_or((name, None));
    if name.len() > LONGEST_NAME || name.contains(char::is_control) || name.contains(":::") {
        return Err("it is no Rust path".into());
    }
    Ok(Target::Function(FunctionTarget {
        module,
        name: name.to_owned(),
        namesake,
        offset: None,
    }))
}

fn tracepoint(category: Option<&str>, name: &str) -> Result<Target, String> {
    let category = category.map(|c| checked("category", c)).transpose()?;
    Ok(Target::Tracepoint(TracepointTarget {
        category: category.map(str::to_owned),
        name: checked("tracepoint name", name)?.to_owned(),
    }))
}

fn function(module: Option<&str>, name: &str) -> Result<Target, String> {
    let module = module.map(|m| checked("module name", m)).transpose()?;
    let (name, offset) = match name.split_once('+') {
        None => (name, None),
        Some((name, _)) if glob::is_glob(name) => return Err("`+` cannot follow a glob".into()),
        Some((name, text)) => (name, Some(offset(text)?)),
    };
    let (name, namesake) = match name.split_once('#') {
        None => (name, None),
        Some((name, _)) if glob::is_glob(name) => return Err("`#` cannot follow a glob".into()),
        Some((name, number)) => match number.parse() {
            Ok(number @ 1..) => (name, Some(number)),
            _ => return Err("`#` takes a namesake's number, from 1".into()),
        },
    };
    Ok(Target::Function(FunctionTarget {
        module: module.map(with_underscores),
        name: checked("function name", name)?.to_owned(),
        namesake,
        offset,
    }))
}

/// The kernel prints the function's size after it, as in `0x1c/0x80`.
fn offset(text: &str) -> Result<u32, String> {
    let number = text.split_once('/').map_or(text, |it| it.0);
    let parsed = match number.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => number.parse(),
    };
    parsed.map_err(|_| "`+` takes an offset, such as 0x1c or 28".into())
}

fn checked<'a>(what: &str, part: &'a str) -> Result<&'a str, String> {
    if part.is_empty() {
        return Err(format!("the {what} is empty"));
    }
    if part.len() > LONGEST_NAME {
        return Err(format!("the {what} is over {LONGEST_NAME} bytes long"));
    }
    let mut in_set = false;
    for c in part.chars() {
        match c {
            '[' if !in_set => in_set = true,
            ']' if in_set => in_set = false,
            '!' | '^' if in_set => {}
            '_' | '-' | '.' | '$' | '*' | '?' => {}
            ',' | ' ' => return Err("give each target as an argument of its own".into()),
            _ if c.is_ascii_alphanumeric() => {}
            _ => return Err(format!("a {what} cannot contain `{c}`")),
        }
    }
    if in_set {
        return Err("a `[` has no `]`".into());
    }
    Ok(part)
}

/// Replaces each `-` with `_`, except in a range such as `[a-z]`.
fn with_underscores(module: &str) -> String {
    let mut in_set = false;
    let replace = |c| {
        in_set = c == '[' || (in_set && c != ']');
        if c == '-' && !in_set { '_' } else { c }
    };
    module.chars().map(replace).collect()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(target) => target.fmt(f),
            Self::Tracepoint(target) => target.fmt(f),
            Self::Line(target) => target.fmt(f),
        }
    }
}

impl fmt::Display for FunctionTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(module) = &self.module {
            write!(f, "{module}:")?;
        }
        f.write_str(&self.name)?;
        self.namesake.map_or(Ok(()), |n| write!(f, "#{n}"))?;
        self.offset.map_or(Ok(()), |n| write!(f, "+{n:#x}"))
    }
}

impl fmt::Display for TracepointTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.category {
            Some(category) => write!(f, "tp:{category}:{}", self.name),
            None => write!(f, "tp:{}", self.name),
        }
    }
}
