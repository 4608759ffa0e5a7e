//! A checked expression: its type, and where its value is to be had.

use super::ty::{Integer, Ty};
use crate::ir::{BinaryOp, Cond, Int, Width};

#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub ty: Ty,
    pub at: Location,
    /// The verifier knows the type of this pointer or object, and so allows a direct load.
    pub verified: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Location {
    Value(Int),
    Truth(Cond),
    /// Not read yet, so that a part of it can be read instead.
    Object(Object),
    Literal(Vec<u8>),
    Comm,
}

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub home: Home,
    pub offset: u64,
    pub bitfield: Option<Bitfield>,
}

#[derive(Clone, Debug)]
pub(super) enum Home {
    Memory(Int),
    Record,
    /// The data of a `__data_loc` or `__rel_loc` field.
    Dynamic {
        address: Int,
        length: Int,
    },
    /// A structure that is passed by value.
    Words(Vec<Int>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bitfield {
    /// From the first bit of the byte at the object's offset.
    pub shift: u8,
    pub bits: u8,
    pub signed: bool,
}

impl Operand {
    pub fn new(ty: Ty, at: Location) -> Self {
        Self {
            ty,
            at,
            verified: false,
        }
    }

    pub fn value(ty: Ty, value: Int) -> Self {
        Self::new(ty, Location::Value(value))
    }

    pub fn integer(integer: Integer, value: Int) -> Self {
        Self::value(Ty::Integer(integer), value)
    }

    pub fn truth(condition: Cond) -> Self {
        Self::new(Ty::Bool, Location::Truth(condition))
    }

    pub fn object(ty: Ty, home: Home, offset: u64) -> Self {
        Self::new(
            ty,
            Location::Object(Object {
                home,
                offset,
                bitfield: None,
            }),
        )
    }

    /// The value of an integer or a pointer, or the address of an array, and how it is stored.
    pub fn scalar(self) -> Option<(Int, Integer)> {
        if let (Ty::Array(..), Location::Object(object)) = (&self.ty, &self.at) {
            return Some((object.clone().address()?, Integer::unsigned(Width::U64)));
        }
        let stored = self.ty.scalar()?;
        let value = match self.at {
            Location::Value(value) => value,
            Location::Truth(condition) => Int::Bool(Box::new(condition)),
            Location::Object(object) => object.read(stored, self.verified)?,
            Location::Literal(_) | Location::Comm => return None,
        };
        Some((value, stored))
    }
}

impl Object {
    pub fn address(self) -> Option<Int> {
        match self.home {
            _ if self.bitfield.is_some() => None,
            Home::Memory(address) | Home::Dynamic { address, .. } => {
                Some(address.plus(self.offset))
            }
            Home::Record => Some(Int::ContextAddress.plus(self.offset)),
            Home::Words(_) => None,
        }
    }

    fn read(self, stored: Integer, verified: bool) -> Option<Int> {
        let Self {
            home,
            offset,
            bitfield,
        } = self;
        if let Some(bitfield) = bitfield {
            return home.bits(offset, bitfield);
        }
        let value = match (home, u32::try_from(offset)) {
            (Home::Memory(base), Ok(offset)) if verified => Int::Member {
                base: base.into(),
                offset,
                width: stored.width,
            },
            (home, _) => home.load(offset, stored.width)?,
        };
        Some(if stored.signed {
            stored.wrap(value)
        } else {
            value
        })
    }
}

impl Home {
    fn load(self, offset: u64, width: Width) -> Option<Int> {
        Some(match self {
            Self::Memory(address) | Self::Dynamic { address, .. } => {
                Int::load(address.plus(offset), width)
            }
            Self::Record => Int::Context {
                offset: offset.try_into().ok()?,
                width,
            },
            Self::Words(words) => {
                let word = words.into_iter().nth((offset / 8) as usize)?;
                word.extract((offset % 8 * 8) as u8, width.bits(), false)
            }
        })
    }

    /// Loads the smallest aligned word that holds the field, which cannot reach into another page.
    fn bits(
        self,
        offset: u64,
        Bitfield {
            shift,
            bits,
            signed,
        }: Bitfield,
    ) -> Option<Int> {
        let shift_in = |width: Width| (offset % width.bytes() as u64 * 8) as u8 + shift;
        let holds = |width: &Width| shift_in(*width) + bits <= width.bits();
        if let Some(width) = Width::ALL.into_iter().find(holds) {
            let word = self.load(offset - offset % width.bytes() as u64, width)?;
            return Some(word.extract(shift_in(width), bits, signed));
        }
        // Only a packed field lies across two words.
        let low_bits = 64 - shift_in(Width::U64);
        let low = self.clone().bits(
            offset,
            Bitfield {
                shift,
                bits: low_bits,
                signed: false,
            },
        )?;
        let high = self.bits(
            offset / 8 * 8 + 8,
            Bitfield {
                shift: 0,
                bits: bits - low_bits,
                signed,
            },
        )?;
        let high = Int::binary(BinaryOp::Shl, high, Int::Const(low_bits.into()));
        Some(Int::binary(BinaryOp::Or, low, high))
    }
}
