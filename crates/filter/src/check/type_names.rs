//! Finds the types that casts and record fields name.

use kflame_kernel::{Field, Lookup, Storage, Tag};

use super::{
    Checker, SUGGESTIONS,
    ty::{Integer, Ty},
};
use crate::{
    Error,
    ir::Width,
    syntax::{Base, TypeName},
};

impl Checker<'_> {
    pub(super) fn char(&self) -> Ty {
        Ty::Char(Integer {
            width: Width::U8,
            signed: self.types.char_is_signed(),
        })
    }

    pub(super) fn named_type(&self, name: &TypeName) -> Result<Ty, Error> {
        let error = |cause: String| Error::at(&name.span, cause);
        match (self.find_type(name), &name.base) {
            (Lookup::Found(ty), _) => Ok(ty),
            (Lookup::Missing, Base::Named(tag, word)) => {
                let error = error(format!(
                    "neither the kernel nor a loaded module has a type `{tag}{word}`"
                ));
                if *tag != Tag::Struct && self.types.find(Tag::Struct, word).found().is_some() {
                    return Err(error.hint(format!("write `struct {word}`")));
                }
                let near = (!self.scope.one_of_many)
                    .then(|| self.types.closest_types(*tag, word, SUGGESTIONS));
                Err(error.closest(&near.unwrap_or_default()))
            }
            _ => Err(error(format!(
                "`{}` has several different definitions",
                &self.source[name.span.clone()]
            ))),
        }
    }

    fn find_type(&self, name: &TypeName) -> Lookup<Ty> {
        let base = match &name.base {
            Base::Void => Ty::Void,
            Base::Bool => Ty::Bool,
            Base::Char => self.char(),
            &Base::Integer { bytes, signed } => {
                Integer::new(bytes.into(), signed).map_or(Ty::Void, Ty::Integer)
            }
            Base::Named(tag, word) => match self.types.find(*tag, word) {
                Lookup::Found(ty) => Ty::of(&ty),
                Lookup::Missing => return Lookup::Missing,
                Lookup::Ambiguous => return Lookup::Ambiguous,
            },
        };
        Lookup::Found((0..name.pointers).fold(base, |ty, _| ty.pointer()))
    }

    /// The type that a record field declares, if BTF has it.
    pub(super) fn declared_type(&self, field: &Field) -> Option<Ty> {
        let declared =
            TypeName::parse(&field.type_name).and_then(|name| self.find_type(&name).found());
        declared.or_else(|| field.type_name.contains('*').then(|| Ty::Void.pointer()))
    }

    /// The type of a record field. Where BTF cannot say, its size and sign do.
    pub(super) fn field_type(&self, field: &Field) -> Ty {
        let byte = Ty::Integer(Integer::unsigned(Width::U8));
        let bytes = || Ty::Array(byte.clone().into(), field.size);
        let by_size = |size| Integer::new(size, field.signed).map(Ty::Integer);
        // A system call's fields take 8 bytes whatever their type, with the value in the low ones.
        let fitting = |ty: Ty| {
            let size = u32::try_from(self.size(&ty)?).ok()?;
            (!matches!(ty, Ty::Void) && (1..=field.size).contains(&size)).then_some((ty, size))
        };
        match field.storage {
            Storage::Scalar => {
                let declared = self.declared_type(field).and_then(fitting).map(|it| it.0);
                declared
                    .or_else(|| by_size(field.size))
                    .unwrap_or_else(bytes)
            }
            Storage::Array { .. } if field.size == 0 => {
                Ty::Array(self.declared_type(field).unwrap_or(byte).into(), 0)
            }
            Storage::Array { length } => {
                let by_length = || {
                    let size = field.size.checked_div(length?)?;
                    Some((by_size(size)?, size))
                };
                let element = self
                    .declared_type(field)
                    .and_then(fitting)
                    .or_else(by_length);
                element.map_or_else(bytes, |(ty, size)| Ty::Array(ty.into(), field.size / size))
            }
            Storage::Dynamic { .. } => {
                Ty::Array(self.declared_type(field).unwrap_or(byte).into(), 0)
            }
        }
    }
}
