//! What each argument of a call is: from signatures.txt, or else from the kernel's trace event.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Abi;
use crate::constants::{self, Set};

/// A kind that needs a length finds it in the next argument. `Out` memory is filled by the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Int,
    Unsigned,
    Long,
    Size,
    /// 64 bits in two registers.
    Split,
    Hex,
    Pointer,
    Dirfd,
    Mode,
    /// Means something only if the flags before it create a file.
    CreationMode,
    Named(&'static Set),
    /// Its meaning depends on the family, in the first argument.
    Protocol,
    /// Its meaning depends on the level, in the argument before.
    SocketOption,
    OptionValue,
    Path,
    PathOut,
    Strings,
    Buffer,
    BufferOut,
    Vector,
    VectorOut,
    Header,
    HeaderOut,
    Address,
    AddressOut,
    /// Points to a length that the call reads, and then sets.
    Length,
    Pair,
    Status,
    Stat,
    Timespec,
    OpenHow,
    CloneArgs,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) returns_address: bool,
    /// The values are not decoded, so they are printed with their names.
    pub(crate) is_raw: bool,
}

/// For each name, with its ABI if it has one: the parameters, and what follows them.
type Lines = HashMap<(&'static str, &'static str), (&'static str, &'static str)>;

static LINES: LazyLock<Lines> = LazyLock::new(|| {
    let mut lines = Lines::new();
    let text = include_str!("signatures.txt").lines();
    for line in text.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (abi, line) = line.split_once(": ").unwrap_or(("", line));
        let (names, rest) = line.split_once('(').expect("a signature has parameters");
        let rest = rest.split_once(')').expect("parameters end");
        lines.extend(names.split('|').map(|name| ((abi, name), rest)));
    }
    lines
});

impl Signature {
    /// The signature of one of the calls that are decoded.
    pub fn decoded(abi: Abi, name: &str) -> Option<Self> {
        let lines: &HashMap<(&str, &str), _> = &LINES;
        let line = lines.get(&(abi.label(), name));
        let (parameters, result) = line.or_else(|| lines.get(&("", name)))?;
        let parameters = parameters.split(", ").filter_map(|it| it.split_once(' '));
        let parameters = parameters.map(|(kind, name)| Parameter {
            name: name.into(),
            kind: Kind::named(abi, kind),
        });
        Some(Self {
            parameters: parameters.collect(),
            returns_address: result.trim() == "address",
            is_raw: false,
        })
    }

    /// The registers whose arguments are printed as signed 32-bit numbers.
    pub fn ints(&self) -> impl Iterator<Item = usize> {
        // A split argument takes two registers, and moves those after it.
        let in_place = self
            .parameters
            .iter()
            .take_while(|it| it.kind != Kind::Split);
        let ints = in_place
            .enumerate()
            .filter(|(_, it)| matches!(it.kind, Kind::Int | Kind::Dirfd));
        ints.map(|(index, _)| index)
    }

    /// From the text of a `sys_enter_*` event's format file. With none, all six registers.
    pub(crate) fn raw(format: Option<&str>) -> Self {
        let register = |index| Parameter {
            name: format!("arg{index}"),
            kind: Kind::Hex,
        };
        let parameters = match format.and_then(|text| text.split_once("__syscall_nr;")) {
            Some((_, fields)) => fields.lines().filter_map(field).take(6).collect(),
            None => (0..6).map(register).collect(),
        };
        Self {
            parameters,
            returns_address: false,
            is_raw: true,
        }
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.len()
    }
}

fn field(line: &str) -> Option<Parameter> {
    let (declaration, _) = line.trim().strip_prefix("field:")?.split_once(';')?;
    let (c_type, name) = declaration.rsplit_once([' ', '*'])?;
    let kind = match c_type.trim_start_matches("const ") {
        // Newer kernels add copies of user memory to the record.
        _ if c_type.starts_with("__data_loc") => return None,
        _ if declaration.contains('*') => Kind::Pointer,
        _ if name.contains("flags") || name.contains("mask") => Kind::Hex,
        "int" | "pid_t" | "uid_t" | "gid_t" | "clockid_t" | "key_t" | "__s32" => Kind::Int,
        "unsigned int" | "unsigned" | "u32" | "__u32" => Kind::Unsigned,
        "long" | "off_t" | "loff_t" => Kind::Long,
        "size_t" => Kind::Size,
        "umode_t" => Kind::Mode,
        _ => Kind::Hex,
    };
    let name = name.into();
    Some(Parameter { name, kind })
}

pub(crate) fn set(abi: Abi, name: &str) -> &'static Set {
    let found = constants::sets(abi).iter().find(|set| set.name == name);
    found.unwrap_or_else(|| panic!("constants.txt has no set called {name}"))
}

impl Kind {
    fn named(abi: Abi, name: &str) -> Self {
        match name {
            "int" => Self::Int,
            "long" => Self::Long,
            "size" => Self::Size,
            "split" => Self::Split,
            "hex" => Self::Hex,
            "pointer" => Self::Pointer,
            "dirfd" => Self::Dirfd,
            "mode" => Self::Mode,
            "creation_mode" => Self::CreationMode,
            "protocol" => Self::Protocol,
            "option" => Self::SocketOption,
            "option_value" => Self::OptionValue,
            "path" => Self::Path,
            "path_out" => Self::PathOut,
            "strings" => Self::Strings,
            "buffer" => Self::Buffer,
            "buffer_out" => Self::BufferOut,
            "vector" => Self::Vector,
            "vector_out" => Self::VectorOut,
            "header" => Self::Header,
            "header_out" => Self::HeaderOut,
            "address" => Self::Address,
            "address_out" => Self::AddressOut,
            "length" => Self::Length,
            "pair" => Self::Pair,
            "status" => Self::Status,
            "stat" => Self::Stat,
            "timespec" => Self::Timespec,
            "open_how" => Self::OpenHow,
            "clone_args" => Self::CloneArgs,
            _ => Self::Named(set(abi, name)),
        }
    }
}
