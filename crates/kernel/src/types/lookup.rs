//! Finds types and enum constants by name, in the kernel and its modules.

use std::{fmt, iter, sync::Arc};

use libbpf_rs::libbpf_sys as sys;

use super::Type;
use crate::{Btf, Error, Kernel, Shape, closest};

/// Which of C's sets of type names is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Struct,
    Union,
    Enum,
    Typedef,
}

/// What a name stands for.
#[derive(Clone, Debug)]
pub enum Lookup<T> {
    Found(T),
    Missing,
    /// Source files define it in different ways, and BTF does not say which file sees which.
    Ambiguous,
}

/// The types that code in one module can mean: its own, then the kernel's, then other modules'.
pub struct Types<'a> {
    kernel: &'a Kernel,
    pub(super) vmlinux: Arc<Btf>,
    pub(super) module: Option<Arc<Btf>>,
}

impl Kernel {
    pub fn types(&self, module: Option<&str>) -> Result<Types<'_>, Error> {
        Ok(Types {
            kernel: self,
            vmlinux: self.load_btf()?.clone(),
            module: module.and_then(|module| self.module_btf(module)),
        })
    }
}

impl Types<'_> {
    pub fn find(&self, tag: Tag, name: &str) -> Lookup<Type> {
        let definitions = |btf: &Arc<Btf>| {
            let named = btf.named(name, tag.kinds()).map(|id| at(btf, id));
            let defined =
                |ty: &Type| tag == Tag::Typedef || !matches!(ty.shape(), Shape::Forward(_));
            named.filter(defined).collect()
        };
        self.search(definitions, same_layout)
    }

    /// The value of an enum constant, with its enum.
    pub fn constant(&self, name: &str) -> Lookup<(Type, i64)> {
        let definitions = |btf: &Arc<Btf>| {
            let enums = btf.constants().get(name).into_iter().flatten();
            let with_value = |ty: Type| {
                let (_, value) = ty.constants().find(|it| it.0 == name)?;
                Some((ty, value))
            };
            enums.filter_map(|&id| with_value(at(btf, id))).collect()
        };
        self.search(definitions, |a, b| a.1 == b.1)
    }

    pub fn closest_types(&self, tag: Tag, name: &str, limit: usize) -> Vec<&str> {
        let names = self.all().flat_map(|btf| {
            let entries = btf.entries().filter(|it| tag.kinds().contains(&it.1.kind));
            entries.map(|(_, entry)| btf.text(entry.name))
        });
        closest(name, names, limit)
    }

    pub fn closest_constants(&self, name: &str, limit: usize) -> Vec<&str> {
        let names = self.all().flat_map(|btf| btf.constants().keys());
        closest(name, names.map(AsRef::as_ref), limit)
    }

    fn nearby(&self) -> impl Iterator<Item = &Arc<Btf>> {
        self.module.iter().chain(iter::once(&self.vmlinux))
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Btf>> {
        self.nearby().chain(self.kernel.all_module_btf())
    }

    /// Other modules are read only when the name is nowhere nearer, and none outranks another.
    fn search<T>(
        &self,
        definitions: impl Fn(&Arc<Btf>) -> Vec<T>,
        same: impl Fn(&T, &T) -> bool,
    ) -> Lookup<T> {
        let nearby = self.nearby().map(&definitions).find(|it| !it.is_empty());
        let others = || self.kernel.all_module_btf().iter().flat_map(&definitions);
        let mut found = nearby.unwrap_or_else(|| others().collect()).into_iter();
        match found.next() {
            None => Lookup::Missing,
            Some(first) if found.all(|other| same(&first, &other)) => Lookup::Found(first),
            Some(_) => Lookup::Ambiguous,
        }
    }
}

pub(super) fn at(btf: &Arc<Btf>, id: u32) -> Type {
    let btf = btf.clone();
    Type { btf, id }
}

/// Modules each carry a copy of the types that they share, and so may the kernel's own files.
fn same_layout(a: &Type, b: &Type) -> bool {
    let fields = |ty: &Type| {
        let members = ty.members().into_iter();
        members.map(|it| (it.ty.declare(&it.name), it.bit_offset, it.bits))
    };
    a.size() == b.size()
        && a.name() == b.name()
        && fields(a).eq(fields(b))
        && a.constants().eq(b.constants())
}

impl Tag {
    fn kinds(self) -> &'static [u32] {
        match self {
            Self::Struct => &[sys::BTF_KIND_STRUCT],
            Self::Union => &[sys::BTF_KIND_UNION],
            Self::Enum => &[sys::BTF_KIND_ENUM, sys::BTF_KIND_ENUM64],
            Self::Typedef => &[sys::BTF_KIND_TYPEDEF],
        }
    }
}

/// What C writes before the name.
impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Struct => "struct ",
            Self::Union => "union ",
            Self::Enum => "enum ",
            Self::Typedef => "",
        })
    }
}

impl<T> Lookup<T> {
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(it) => Some(it),
            Self::Missing | Self::Ambiguous => None,
        }
    }
}
