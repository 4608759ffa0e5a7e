//! The places where a hook can go.

use std::fmt;

use kflame_profile::demangle::kernel_name;

use crate::names::{base_name, has_suffix, printable};

/// One function or tracepoint. It displays as a user would write it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    Function(Function),
    Tracepoint(Tracepoint),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// The symbol's name, with any suffix such as `.isra.0`.
    pub name: String,
    pub module: Option<String>,
    /// Zero when the kernel hides addresses.
    pub address: u64,
    /// From its start to the instruction to hook.
    pub offset: u32,
    /// Its place from 1, in address order, if its module has several functions of this name.
    pub namesake: Option<u32>,
    /// No other text symbol anywhere has this name, so attaching by name is safe.
    pub unique_name: bool,
    /// Only a glob chose it, so it may be skipped if it will not attach.
    pub by_glob: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    /// Empty when tracefs cannot be read.
    pub category: String,
    pub name: String,
    /// The event's id in tracefs. Listings leave it out.
    pub id: Option<u64>,
    /// The module that defines it. Listings leave it out.
    pub module: Option<String>,
    /// Only a glob chose it, so it may be skipped if it will not attach.
    pub by_glob: bool,
}

impl Site {
    /// The bare name of the function or tracepoint.
    pub fn name(&self) -> &str {
        match self {
            Self::Function(function) => &function.name,
            Self::Tracepoint(tracepoint) => &tracepoint.name,
        }
    }

    pub fn module(&self) -> Option<&str> {
        match self {
            Self::Function(function) => function.module.as_deref(),
            Self::Tracepoint(tracepoint) => tracepoint.module.as_deref(),
        }
    }

    /// Whether it is an instruction in the middle of a function.
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Function(it) if it.offset != 0)
    }

    pub fn by_glob(&self) -> bool {
        match self {
            Self::Function(function) => function.by_glob,
            Self::Tracepoint(tracepoint) => tracepoint.by_glob,
        }
    }
}

impl Function {
    /// Whether this is a compiler's copy, whose arguments may differ from the source's.
    pub fn is_clone(&self) -> bool {
        base_name(&self.name) != self.name
    }

    /// Whether the compiler has split it off a function, whose start leads into it.
    pub fn is_part(&self) -> bool {
        has_suffix(&self.name, "part")
    }

    /// The name without what the compiler has added.
    pub fn source_name(&self) -> &str {
        base_name(&self.name)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(function) => function.fmt(f),
            Self::Tracepoint(tracepoint) => tracepoint.fmt(f),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&kernel_name(&self.name)))?;
        if let Some(number) = self.namesake {
            write!(f, "#{number}")?;
        }
        if self.offset != 0 {
            write!(f, "+{:#x}", self.offset)?;
        }
        if let Some(module) = &self.module {
            write!(f, " [{}]", printable(module))?;
        }
        Ok(())
    }
}

impl fmt::Display for Tracepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tp:")?;
        if !self.category.is_empty() {
            write!(f, "{}:", printable(&self.category))?;
        }
        f.write_str(&printable(&self.name))
    }
}
