//! The parameters of functions and tracepoints.

use std::sync::Arc;

use libbpf_rs::libbpf_sys as sys;

use super::{Shape, Type, lookup::at};
use crate::{Btf, Function, Kernel, Tracepoint};

#[derive(Clone, Debug)]
pub struct Prototype {
    pub returns: Type,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty where BTF has none.
    pub name: String,
    pub ty: Type,
}

/// Why a function's arguments cannot be trusted to be what BTF says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncertain {
    #[error("it is a compiler's copy, whose arguments may differ from the source's")]
    Clone,
    #[error("several functions have that name, and BTF does not say which prototype is whose")]
    Namesake,
    #[error("the kernel's BTF does not describe it")]
    Undescribed,
    #[error("its module was built without BTF")]
    NoModuleBtf,
    #[error("its module is not loaded, so its BTF cannot be read yet")]
    NotLoaded,
    #[error("the hook is in the middle of the function, where its registers have other uses")]
    Inside,
}

impl Prototype {
    pub(super) fn of(ty: &Type) -> Self {
        let entry = ty.resolved();
        let pairs = entry.words.chunks_exact(2);
        let parameter = |pair: &[u32]| Parameter {
            name: ty.btf.text(pair[0]).to_owned(),
            ty: ty.other(pair[1]),
        };
        Self {
            returns: ty.other(entry.size_or_type),
            variadic: pairs.clone().any(|pair| pair[1] == 0),
            parameters: pairs.filter(|pair| pair[1] != 0).map(parameter).collect(),
        }
    }

    fn of_function(btf: &Arc<Btf>, name: &str) -> Option<Self> {
        let function = btf.entry(btf.function(name)?)?;
        Some(Self::of(&at(btf, function.size_or_type)))
    }
}

impl Kernel {
    /// A function's prototype, if it is certain that the code at its address follows it.
    pub fn prototype(&self, function: &Function) -> Result<Prototype, Uncertain> {
        if function.offset != 0 {
            return Err(Uncertain::Inside);
        }
        if function.is_clone() {
            return Err(Uncertain::Clone);
        }
        if function.namesake.is_some() {
            return Err(Uncertain::Namesake);
        }
        let btf = match &function.module {
            Some(module) => self.module_btf(module).ok_or_else(|| {
                match function.address == 0 && !self.root().join("sys/module").join(module).exists()
                {
                    true => Uncertain::NotLoaded,
                    false => Uncertain::NoModuleBtf,
                }
            })?,
            None => self.load_btf().or(Err(Uncertain::Undescribed))?.clone(),
        };
        if btf.functions(&function.name).count() > 1 {
            return Err(Uncertain::Namesake);
        }
        // Where a module's function matches one of the kernel's in name and prototype, BTF keeps
        // only the kernel's; but a function that BTF left out would look the same.
        let prototype = Prototype::of_function(&btf, &function.name);
        prototype.ok_or(match function.unique_name {
            true => Uncertain::Undescribed,
            false => Uncertain::Namesake,
        })
    }

    /// What the function returns in the source, if BTF says so beyond doubt. A clone returns the
    /// same, or nothing at all where no caller uses it.
    pub fn result_type(&self, function: &Function) -> Option<Type> {
        let original = Function {
            name: function.source_name().into(),
            ..function.clone()
        };
        self.prototype(&original).ok().map(|it| it.returns)
    }

    /// The arguments of a raw tracepoint. Events such as those of system calls have none.
    pub fn tracepoint_arguments(&self, tracepoint: &Tracepoint) -> Option<Vec<Parameter>> {
        let name = &tracepoint.name;
        let types = self.types(tracepoint.module.as_deref()).ok()?;
        let own = || types.module.iter().chain([&types.vmlinux]);
        let mut found = own().find_map(|btf| Some((btf, raw_arguments(btf, name)?)));
        // A listing does not say which module a tracepoint is in.
        if found.is_none() && tracepoint.module.is_none() && tracepoint.category != "syscalls" {
            let mut modules = self.all_module_btf().iter();
            found = modules.find_map(|btf| Some((btf, raw_arguments(btf, name)?)));
        }
        let (btf, mut arguments) = found?;
        for prefix in [
            "__probestub_",
            "__traceiter_",
            "__bpf_trace_",
            "trace_event_raw_event_",
        ] {
            let Some(function) = Prototype::of_function(btf, &format!("{prefix}{name}")) else {
                continue;
            };
            let named = function.parameters.get(1..).unwrap_or_default();
            if named.len() == arguments.len() && named.iter().all(|it| !it.name.is_empty()) {
                for (argument, named) in arguments.iter_mut().zip(named) {
                    argument.name.clone_from(&named.name);
                }
                break;
            }
        }
        Some(arguments)
    }
}

/// The unnamed arguments in `btf_trace_NAME`, after the probe's own data pointer.
fn raw_arguments(btf: &Arc<Btf>, name: &str) -> Option<Vec<Parameter>> {
    let typedef = format!("btf_trace_{name}");
    let id = btf.named(&typedef, &[sys::BTF_KIND_TYPEDEF]).next()?;
    let Shape::Pointer(function) = at(btf, id).shape() else {
        return None;
    };
    let parameters = Prototype::of(&function).parameters;
    Some(parameters.into_iter().skip(1).collect())
}
