//! Writes types as C declares them.

use std::fmt;

use libbpf_rs::libbpf_sys as sys;

use super::{MAX_DEPTH, Prototype, Type};
use crate::names::printable;

impl Type {
    /// The declaration of `name` with this type, such as `void (*name)(int)`.
    pub fn declare(&self, name: &str) -> String {
        printable(&self.around(name.to_owned(), MAX_DEPTH)).into_owned()
    }

    /// C declarations grow outwards from the name.
    fn around(&self, inner: String, depth: usize) -> String {
        let entry = self.entry();
        let Some(depth) = depth.checked_sub(1) else {
            return inner;
        };
        let next = self.other(entry.size_or_type);
        let bound = || match inner.starts_with('*') {
            true => format!("({inner})"),
            false => inner.clone(),
        };
        let name = match self.own_name() {
            "" => "{...}",
            name => name,
        };
        match entry.kind {
            sys::BTF_KIND_PTR => next.around(format!("*{inner}"), depth),
            sys::BTF_KIND_ARRAY => {
                let inner = match entry.words[2] {
                    0 => format!("{}[]", bound()),
                    length => format!("{}[{length}]", bound()),
                };
                self.other(entry.words[0]).around(inner, depth)
            }
            sys::BTF_KIND_FUNC_PROTO => {
                let list = Prototype::of(self).parameter_list(depth);
                next.around(format!("{}({list})", bound()), depth)
            }
            sys::BTF_KIND_CONST | sys::BTF_KIND_VOLATILE => {
                let constant = entry.kind == sys::BTF_KIND_CONST;
                let word = if constant { "const" } else { "volatile" };
                match next.entry().kind {
                    sys::BTF_KIND_PTR => next.around(spaced(word, &inner), depth),
                    _ => spaced(word, &next.around(inner, depth)),
                }
            }
            sys::BTF_KIND_RESTRICT | sys::BTF_KIND_TYPE_TAG => next.around(inner, depth),
            sys::BTF_KIND_UNION => spaced(&format!("union {name}"), &inner),
            sys::BTF_KIND_FWD if entry.flag => spaced(&format!("union {name}"), &inner),
            sys::BTF_KIND_STRUCT | sys::BTF_KIND_FWD => spaced(&format!("struct {name}"), &inner),
            sys::BTF_KIND_ENUM | sys::BTF_KIND_ENUM64 => spaced(&format!("enum {name}"), &inner),
            sys::BTF_KIND_UNKN => spaced("void", &inner),
            _ => spaced(usual_spelling(name), &inner),
        }
    }
}

impl Prototype {
    /// The declaration of a function of this name.
    pub fn declare(&self, name: &str) -> String {
        let list = self.parameter_list(MAX_DEPTH);
        self.returns.declare(&format!("{name}({list})"))
    }

    fn parameter_list(&self, depth: usize) -> String {
        let parameters = self.parameters.iter();
        let mut list: Vec<_> = parameters
            .map(|it| it.ty.around(it.name.clone(), depth))
            .collect();
        if self.variadic {
            list.push("...".into());
        } else if list.is_empty() {
            list.push("void".into());
        }
        list.join(", ")
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.declare(""))
    }
}

fn spaced(first: &str, second: &str) -> String {
    format!("{first} {second}").trim_end().to_owned()
}

/// GCC names integer types in an order that no programmer writes.
fn usual_spelling(name: &str) -> &str {
    match name {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        name => name,
    }
}
