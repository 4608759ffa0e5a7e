//! The kernel's C types.

mod declaration;
mod lookup;
mod machine;
mod prototype;

use std::sync::Arc;

use libbpf_rs::libbpf_sys as sys;
pub use lookup::{Lookup, Tag, Types};
pub use machine::{PreemptCount, Registers, Slot};
pub use prototype::{Parameter, Prototype, Uncertain};

use crate::{Btf, btf::Entry};

/// The kernel refuses BTF that nests deeper than this, so only a damaged file meets the limit.
const MAX_DEPTH: usize = 32;

/// A type of the kernel or of a module. It displays as C.
#[derive(Clone, Debug)]
pub struct Type {
    btf: Arc<Btf>,
    id: u32,
}

/// What a type is, beneath its typedefs and qualifiers.
#[derive(Clone, Debug)]
pub enum Shape {
    Void,
    Bool,
    /// `character` is for plain `char`, which holds text where `u8` holds bytes.
    Integer {
        bytes: u32,
        signed: bool,
        character: bool,
    },
    Enum {
        bytes: u32,
        signed: bool,
    },
    Float,
    Pointer(Type),
    Array {
        element: Type,
        length: u32,
    },
    /// A struct or a union.
    Composite,
    /// A struct, union or enum that is only declared here.
    Forward(Tag),
    Function,
}

/// A field of a struct or union.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub bit_offset: u32,
    /// The width of a bitfield.
    pub bits: Option<u32>,
    /// An earlier member of a union may hold its bytes, and is the one that the verifier sees there.
    pub overlaid: bool,
}

impl Type {
    fn entry(&self) -> Entry<'_> {
        self.btf.entry(self.id).unwrap_or_default()
    }

    fn other(&self, id: u32) -> Self {
        let btf = self.btf.clone();
        Self { btf, id }
    }

    fn own_name(&self) -> &str {
        self.btf.text(self.entry().name)
    }

    /// The entry beneath any typedefs and qualifiers.
    fn resolved(&self) -> Entry<'_> {
        let mut entry = self.entry();
        for _ in 0..MAX_DEPTH {
            match entry.kind {
                sys::BTF_KIND_TYPEDEF
                | sys::BTF_KIND_CONST
                | sys::BTF_KIND_VOLATILE
                | sys::BTF_KIND_RESTRICT
                | sys::BTF_KIND_TYPE_TAG => {
                    entry = self.btf.entry(entry.size_or_type).unwrap_or_default();
                }
                _ => break,
            }
        }
        entry
    }

    /// The name beneath any typedefs: `sk_buff` for `struct sk_buff`.
    pub fn name(&self) -> &str {
        self.btf.text(self.resolved().name)
    }

    pub fn shape(&self) -> Shape {
        let entry = self.resolved();
        let bytes = entry.size_or_type;
        match entry.kind {
            sys::BTF_KIND_INT if entry.words[0] >> 24 & sys::BTF_INT_BOOL != 0 => Shape::Bool,
            sys::BTF_KIND_INT => Shape::Integer {
                bytes,
                signed: entry.words[0] >> 24 & sys::BTF_INT_SIGNED != 0,
                character: self.name() == "char",
            },
            sys::BTF_KIND_ENUM | sys::BTF_KIND_ENUM64 if entry.words.is_empty() => {
                Shape::Forward(Tag::Enum)
            }
            sys::BTF_KIND_ENUM | sys::BTF_KIND_ENUM64 => Shape::Enum {
                bytes,
                signed: entry.flag,
            },
            sys::BTF_KIND_FLOAT => Shape::Float,
            sys::BTF_KIND_PTR => Shape::Pointer(self.other(entry.size_or_type)),
            sys::BTF_KIND_ARRAY => Shape::Array {
                element: self.other(entry.words[0]),
                length: entry.words[2],
            },
            sys::BTF_KIND_STRUCT | sys::BTF_KIND_UNION => Shape::Composite,
            sys::BTF_KIND_FWD if entry.flag => Shape::Forward(Tag::Union),
            sys::BTF_KIND_FWD => Shape::Forward(Tag::Struct),
            sys::BTF_KIND_FUNC_PROTO => Shape::Function,
            _ => Shape::Void,
        }
    }

    /// Whether this points to a defined struct, with no tag such as `__user` or `__percpu`.
    pub fn is_plain_struct_pointer(&self) -> bool {
        let Shape::Pointer(target) = self.shape() else {
            return false;
        };
        target.entry().kind != sys::BTF_KIND_TYPE_TAG
            && target.resolved().kind == sys::BTF_KIND_STRUCT
    }

    /// The type's id in the BTF of the kernel or module that it was found in.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its size in bytes, if it has one.
    pub fn size(&self) -> Option<u64> {
        let (mut ty, mut count) = (self.clone(), 1u64);
        for _ in 0..MAX_DEPTH {
            match ty.shape() {
                Shape::Void | Shape::Forward(_) | Shape::Function => break,
                Shape::Pointer(_) => return count.checked_mul(8),
                Shape::Array { element, length } => {
                    (ty, count) = (element, count.checked_mul(length.into())?);
                }
                _ => return count.checked_mul(ty.resolved().size_or_type.into()),
            }
        }
        None
    }

    /// An enum's constants.
    pub fn constants(&self) -> impl Iterator<Item = (&str, i64)> {
        let constants = self.resolved().constants();
        constants.map(|(name, value)| (self.btf.text(name), value))
    }

    /// The fields of a struct or union, with those of its anonymous members in their place.
    pub fn members(&self) -> Vec<Member> {
        let mut members = Vec::new();
        self.collect_members(None, 0, MAX_DEPTH, &mut members);
        members
    }

    pub fn member(&self, name: &str) -> Option<Member> {
        let mut members = Vec::new();
        self.collect_members(Some(name), 0, MAX_DEPTH, &mut members);
        members.into_iter().next()
    }

    fn collect_members(&self, only: Option<&str>, base: u32, depth: usize, out: &mut Vec<Member>) {
        let entry = self.resolved();
        if depth == 0 || !matches!(entry.kind, sys::BTF_KIND_STRUCT | sys::BTF_KIND_UNION) {
            return;
        }
        for (position, words) in entry.words.chunks_exact(3).enumerate() {
            let name = self.btf.text(words[0]);
            if !name.is_empty() && only.is_some_and(|only| only != name) {
                continue;
            }
            let ty = self.other(words[1]);
            let (offset, bits) = match ty.resolved() {
                _ if entry.flag => (words[2] & 0xff_ffff, words[2] >> 24),
                // The older encoding keeps a bitfield's width and shift in its integer type.
                int if int.kind == sys::BTF_KIND_INT
                    && int.words[0] & 0xff != int.size_or_type * 8 =>
                {
                    (words[2] + (int.words[0] >> 16 & 0xff), int.words[0] & 0xff)
                }
                _ => (words[2], 0),
            };
            let bit_offset = base.saturating_add(offset);
            let overlaid = entry.kind == sys::BTF_KIND_UNION && position > 0;
            if name.is_empty() {
                let first = out.len();
                ty.collect_members(only, bit_offset, depth - 1, out);
                out[first..]
                    .iter_mut()
                    .for_each(|it| it.overlaid |= overlaid);
            } else {
                let (name, bits) = (name.to_owned(), (bits != 0).then_some(bits));
                out.push(Member {
                    name,
                    ty,
                    bit_offset,
                    bits,
                    overlaid,
                });
            }
        }
    }
}
