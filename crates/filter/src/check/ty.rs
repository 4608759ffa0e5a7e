//! The types of expressions, and C's conversions between integers.

use std::fmt;

use kflame_kernel::{Shape, Type};

use crate::{
    ir::{Int, Width},
    syntax::MAX_NESTING,
};

#[derive(Clone, Debug)]
pub(super) enum Ty {
    Void,
    Bool,
    Integer(Integer),
    /// Plain `char`, whose arrays and pointers are strings.
    Char(Integer),
    Enum(Integer, Type),
    /// The type of `$context`.
    Context,
    Pointer(Box<Ty>),
    /// A length of 0 is an unknown one.
    Array(Box<Ty>, u32),
    /// A struct or union, which may be only declared.
    Composite(Type),
    /// A function, a float or a 128-bit integer.
    Opaque(Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Integer {
    pub width: Width,
    pub signed: bool,
}

impl Integer {
    pub const INT: Self = Self {
        width: Width::U32,
        signed: true,
    };
    pub const LONG: Self = Self {
        width: Width::U64,
        signed: true,
    };

    pub const fn unsigned(width: Width) -> Self {
        Self {
            width,
            signed: false,
        }
    }

    pub fn new(bytes: u32, signed: bool) -> Option<Self> {
        let width = Width::from_bytes(bytes as usize)?;
        Some(Self { width, signed })
    }

    pub fn promoted(self) -> Self {
        if self.width.bits() < 32 {
            Self::INT
        } else {
            self
        }
    }

    /// The type in which C does arithmetic on these two.
    pub fn common(self, other: Self) -> Self {
        let key = |it: &Self| (it.width.bits(), !it.signed);
        std::cmp::max_by_key(self.promoted(), other.promoted(), key)
    }

    /// The value that the low bits of `bits` have in this type. Every value is kept extended to
    /// 64 bits in this way.
    pub fn wrap(self, bits: Int) -> Int {
        let spare = 64 - self.width.bits();
        match bits {
            _ if spare == 0 => bits,
            Int::Const(bits) if self.signed => Int::Const(((bits << spare) as i64 >> spare) as u64),
            Int::Const(bits) => Int::Const(bits << spare >> spare),
            _ => bits.extract(0, self.width.bits(), self.signed),
        }
    }

    pub fn convert(self, value: Int, from: Self) -> Int {
        let widens = from.width.bits() < self.width.bits() && (self.signed || !from.signed);
        if from == self || widens {
            value
        } else {
            self.wrap(value)
        }
    }
}

impl Ty {
    pub fn of(ty: &Type) -> Self {
        Self::nested(ty, MAX_NESTING)
    }

    fn nested(ty: &Type, depth: usize) -> Self {
        let known = match ty.shape() {
            _ if depth == 0 => None,
            Shape::Void => Some(Self::Void),
            Shape::Bool => Some(Self::Bool),
            Shape::Integer {
                bytes,
                signed,
                character,
            } => {
                Integer::new(bytes, signed).map(if character { Self::Char } else { Self::Integer })
            }
            Shape::Enum { bytes, signed } => {
                Integer::new(bytes, signed).map(|it| Self::Enum(it, ty.clone()))
            }
            Shape::Forward(kflame_kernel::Tag::Enum) => {
                Some(Self::Enum(Integer::unsigned(Width::U32), ty.clone()))
            }
            Shape::Pointer(target) => Some(Self::nested(&target, depth - 1).pointer()),
            Shape::Array { element, length } => Some(Self::Array(
                Self::nested(&element, depth - 1).into(),
                length,
            )),
            Shape::Composite | Shape::Forward(_) => Some(Self::Composite(ty.clone())),
            Shape::Float | Shape::Function => None,
        };
        known.unwrap_or_else(|| Self::Opaque(ty.clone()))
    }

    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Opaque(ty) if matches!(ty.shape(), Shape::Function))
    }

    /// How an integer of any kind is stored.
    pub fn integer(&self) -> Option<Integer> {
        match self {
            Self::Bool => Some(Integer::unsigned(Width::U8)),
            Self::Context => Some(Integer::INT),
            Self::Integer(it) | Self::Char(it) | Self::Enum(it, _) => Some(*it),
            _ => None,
        }
    }

    /// How an integer or a pointer is stored.
    pub fn scalar(&self) -> Option<Integer> {
        match self {
            Self::Pointer(_) => Some(Integer::unsigned(Width::U64)),
            _ => self.integer(),
        }
    }

    /// What a pointer points to, or an array holds.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Pointer(element) | Self::Array(element, _) => Some(element),
            _ => None,
        }
    }

    /// The type of a bitfield: in C, one that fits an `int` is an `int`, whatever it was declared.
    pub fn narrowed(self, bits: u32) -> Self {
        let narrow = |it: Integer| match bits {
            ..32 => Integer::INT,
            32 => Integer {
                width: Width::U32,
                ..it
            },
            _ => it,
        };
        match self {
            Self::Integer(it) | Self::Char(it) => Self::Integer(narrow(it)),
            Self::Enum(it, ty) => Self::Enum(narrow(it), ty),
            other => other,
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Bool => f.write_str("bool"),
            Self::Char(_) => f.write_str("char"),
            Self::Context | Self::Integer(Integer::INT) => f.write_str("int"),
            Self::Integer(it) => write!(
                f,
                "{}{}",
                if it.signed { 's' } else { 'u' },
                it.width.bits()
            ),
            Self::Pointer(target) if matches!(**target, Self::Pointer(_)) => write!(f, "{target}*"),
            Self::Pointer(target) => write!(f, "{target} *"),
            Self::Array(element, 0) => write!(f, "{element}[]"),
            Self::Array(element, length) => write!(f, "{element}[{length}]"),
            Self::Enum(_, ty) | Self::Composite(ty) | Self::Opaque(ty) => ty.fmt(f),
        }
    }
}
