//! `->`, `.`, `[]`, `*` and `&`.

use kflame_kernel::{Lookup, Member, Shape, Type, closest};

use super::{
    Checked, Checker, SUGGESTIONS,
    operand::{Bitfield, Home, Location, Operand},
    ty::Ty,
};
use crate::{
    Error,
    error::Span,
    ir::{BinaryOp, Int},
    syntax::Node,
};

/// How many fields an error lists when none is near.
const LISTED_FIELDS: usize = 16;

impl Checker<'_> {
    /// The struct or union on the left of `->` or `.`.
    pub(super) fn structure(
        &mut self,
        of: &Node,
        arrow: bool,
        operator: &Span,
        field: &str,
    ) -> Result<(Operand, Type), Error> {
        let operand = self.check(of)?;
        let text = self.text(of);
        let (ty, behind_pointer) = match (&operand.ty, operand.ty.element()) {
            (Ty::Composite(ty), _) => (ty, false),
            (_, Some(Ty::Composite(ty))) => (ty, true),
            (ty, element) => {
                let cast = || format!("a cast gives it some: `((struct NAME *){text})->{field}`");
                return Err(self
                    .misfit(of, ty, "has no fields")
                    .hints(element.map(|_| cast())));
            }
        };
        if arrow != behind_pointer {
            let (what, fix) = if arrow {
                ("not a pointer", ".")
            } else {
                ("a pointer", "->")
            };
            let cause = format!("`{text}` is {what}: its type is `{}`", operand.ty);
            return Err(Error::at(operator, cause).hint(format!("write `{text}{fix}{field}`")));
        }
        let ty = self
            .defined(ty)
            .map_err(|cause| Error::at(&of.span, cause))?;
        Ok((
            if arrow {
                self.target(of, operand)?
            } else {
                operand
            },
            ty,
        ))
    }

    pub(super) fn member(&self, (of, ty): (Operand, Type), name: &str, span: &Span) -> Checked {
        let member = ty
            .member(name)
            .ok_or_else(|| self.no_such_field(&ty, name, span))?;
        part(of, &member).ok_or_else(|| Error::at(span, format!("`{name}` cannot be read")))
    }

    fn no_such_field(&self, ty: &Type, name: &str, span: &Span) -> Error {
        let error = Error::at(span, format!("`{ty}` has no field `{name}`"));
        let members = ty.members();
        let names = || members.iter().map(|it| it.name.as_str());
        // The kernel hides many such paths behind macros, like `sk_family`.
        let holds_it = |it: &&Member| it.ty.member(name).is_some();
        let paths = members
            .iter()
            .filter(holds_it)
            .map(|it| format!("{}.{name}", it.name));
        let paths: Vec<String> = paths.take(SUGGESTIONS).collect();
        let mut near: Vec<&str> = paths.iter().map(String::as_str).collect();
        near.extend(closest(name, names(), SUGGESTIONS));
        if !near.is_empty() || members.is_empty() {
            return error.closest(&near);
        }
        let listed: Vec<&str> = names().take(LISTED_FIELDS).collect();
        error.hint(match members.len() - listed.len() {
            0 => format!("its fields: {}", listed.join(", ")),
            more => format!("its fields: {} and {more} more", listed.join(", ")),
        })
    }

    /// The definition of a type that may be only declared.
    pub(super) fn defined(&self, ty: &Type) -> Result<Type, String> {
        let Shape::Forward(tag) = ty.shape() else {
            return Ok(ty.clone());
        };
        match self.types.find(tag, ty.name()) {
            Lookup::Found(ty) => Ok(ty),
            Lookup::Missing => Err(format!(
                "neither the kernel nor a loaded module defines `{ty}`"
            )),
            Lookup::Ambiguous => Err(format!("`{ty}` has several different definitions")),
        }
    }

    pub(super) fn size(&self, ty: &Ty) -> Option<u64> {
        match ty {
            // As in GNU C, which the kernel relies on.
            Ty::Void => Some(1),
            Ty::Array(element, length) => self.size(element)?.checked_mul((*length).into()),
            Ty::Composite(ty) | Ty::Opaque(ty) => self.defined(ty).ok()?.size(),
            _ => Some(ty.scalar()?.width.bytes() as u64),
        }
    }

    /// The size of what a pointer or an array steps over.
    pub(super) fn stride(&self, node: &Node, ty: &Ty) -> Result<u64, Error> {
        let size = ty.element().and_then(|element| self.size(element));
        size.ok_or_else(|| self.misfit(node, ty, "points to something of unknown size"))
    }

    /// What a pointer points to, or the first element of an array.
    pub(super) fn target(&self, node: &Node, pointer: Operand) -> Checked {
        let ty = match pointer.ty.element() {
            None => return Err(self.misfit(node, &pointer.ty, "is not a pointer or an array")),
            Some(Ty::Void) => {
                let error = self.misfit(node, &pointer.ty, "points to no type");
                return Err(error.hint(format!("cast it, as in `*(u32 *){}`", self.text(node))));
            }
            Some(ty) => ty.clone(),
        };
        match (&pointer.ty, &pointer.at) {
            (Ty::Array(..), Location::Object(_)) => Ok(Operand::new(ty, pointer.at)),
            (_, Location::Comm) => {
                let error = Error::at(&node.span, "`$comm` can only be compared or shown whole");
                Err(error.hint("`$task->comm` is an ordinary array"))
            }
            _ => {
                let verified = pointer.verified;
                let home = Home::Memory(self.scalar(node, pointer)?.0);
                Ok(Operand {
                    verified,
                    ..Operand::object(ty, home, 0)
                })
            }
        }
    }

    pub(super) fn index(&mut self, of: &Node, index: &Node) -> Checked {
        let (array, position) = (self.check(of)?, self.check(index)?);
        let (position, _) = self.integer(index, position)?;
        let ty = array.ty.clone();
        let mut element = Operand {
            verified: false,
            ..self.target(of, array)?
        };
        let stride = self.stride(of, &ty)?;
        let Location::Object(object) = &mut element.at else {
            return Err(self.misfit(of, &ty, "cannot be indexed"));
        };
        if let (Int::Const(position), Ty::Array(_, length)) = (&position, &ty) {
            // In memory, a length of 0 or 1 is how C declares an array that runs on.
            let runs_on =
                *length <= 1 && matches!(object.home, Home::Memory(_) | Home::Dynamic { .. });
            if !runs_on && *position >= u64::from(*length) {
                let cause = format!("`{}` has only {length} elements", self.text(of));
                return Err(Error::at(&index.span, cause));
            }
        }
        match scaled(position, stride) {
            Int::Const(offset) => object.offset = object.offset.wrapping_add(offset),
            offset => {
                let start = object.clone().address();
                let start = start.ok_or_else(|| {
                    Error::at(&index.span, "an array in registers needs a constant index")
                })?;
                object.home = Home::Memory(Int::binary(BinaryOp::Add, start, offset));
                object.offset = 0;
            }
        }
        Ok(element)
    }

    pub(super) fn address_of(&self, node: &Node, operand: Operand) -> Checked {
        let address = match operand.at {
            Location::Object(object) => object.address(),
            _ => None,
        };
        let cause = || format!("`{}` has no address", self.text(node));
        let address = address.ok_or_else(|| Error::at(&node.span, cause()))?;
        Ok(Operand::value(operand.ty.pointer(), address))
    }
}

/// One field of a struct or union.
pub(super) fn part(of: Operand, member: &Member) -> Option<Operand> {
    let Location::Object(mut object) = of.at else {
        return None;
    };
    object.offset = object.offset.wrapping_add(u64::from(member.bit_offset / 8));
    let mut ty = Ty::of(&member.ty);
    if let Some(bits) = member.bits {
        object.bitfield = Some(Bitfield {
            shift: (member.bit_offset % 8) as u8,
            bits: u8::try_from(bits).ok().filter(|&bits| bits <= 64)?,
            signed: ty.integer()?.signed,
        });
        ty = ty.narrowed(bits);
    }
    let plain = match ty {
        Ty::Pointer(_) => member.ty.is_plain_struct_pointer(),
        Ty::Array(..) => false,
        _ => !matches!(member.ty.shape(), Shape::Forward(_)),
    };
    let verified = of.verified && plain && !member.overlaid;
    Some(Operand {
        ty,
        at: Location::Object(object),
        verified,
    })
}

pub(super) fn scaled(count: Int, stride: u64) -> Int {
    match count {
        Int::Const(count) => Int::Const(count.wrapping_mul(stride)),
        _ if stride == 1 => count,
        _ => Int::binary(BinaryOp::Mul, count, Int::Const(stride)),
    }
}
