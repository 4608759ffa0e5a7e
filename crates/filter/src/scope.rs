//! The names that one function, tracepoint or system call offers to an expression.

use kflame_kernel::{
    Field, Function, Kernel, Parameter, Registers, Shape, Slot, Tracepoint, Type, Uncertain,
};

const SYSCALL_ARGUMENTS: u32 = 6;

/// Which of a tracepoint's two sets of names a query keeps to. Other sites have only arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vocabulary {
    Arguments,
    Record,
}

pub(crate) struct Argument {
    pub name: String,
    pub declared: Declared,
    pub slot: Slot,
}

pub(crate) enum Declared {
    Btf(Type),
    /// As a system call's trace event declares it.
    Field(Field),
    Long,
}

pub(crate) struct Scope {
    /// How errors name the site.
    pub title: Option<String>,
    /// The target to give to `kflame list -v`.
    target: Option<String>,
    /// A glob chose the site, so no time goes on suggestions that nobody may read.
    pub one_of_many: bool,
    /// The arguments by position. A system call's named ones are in `aliases`.
    arguments: Vec<Argument>,
    aliases: Vec<Argument>,
    pub fields: Vec<Field>,
    pub print_format: Option<String>,
    /// Why a tracepoint's fields are unknown.
    no_fields: Option<String>,
    pub uncertain: Option<Uncertain>,
    /// The result's type, `None` for a `long`, or why there is no result.
    pub returns: Result<Option<Type>, String>,
    /// The 8-byte words that all the arguments take.
    pub words: u16,
}

impl Scope {
    fn new(returns: Result<Option<Type>, String>) -> Self {
        Self {
            title: None,
            target: None,
            one_of_many: false,
            arguments: Vec::new(),
            aliases: Vec::new(),
            fields: Vec::new(),
            print_format: None,
            no_fields: None,
            uncertain: None,
            returns,
            words: 0,
        }
    }

    pub fn function(kernel: &Kernel, function: &Function, registers: Option<&Registers>) -> Self {
        let scope = match kernel.prototype(function) {
            Err(why) => Self {
                uncertain: Some(why),
                ..Self::new(match why {
                    Uncertain::NotLoaded => Ok(None),
                    _ => Err(why.to_string()),
                })
            },
            Ok(prototype) => {
                let unknown = || {
                    vec![
                        Err("this architecture's calling convention is unknown");
                        prototype.parameters.len()
                    ]
                };
                let slots = registers.map_or_else(unknown, |it| prototype.slots(it));
                let words = |it: &Parameter| it.ty.size().unwrap_or(8).div_ceil(8) as u16;
                Self {
                    words: prototype
                        .parameters
                        .iter()
                        .map(words)
                        .fold(0, u16::saturating_add),
                    arguments: arguments(prototype.parameters, slots),
                    ..Self::new(result(prototype.returns))
                }
            }
        };
        Self {
            title: Some(function.to_string()),
            target: Some(function.name.clone()),
            one_of_many: function.by_glob,
            ..scope
        }
    }

    pub fn tracepoint(kernel: &Kernel, tracepoint: &Tracepoint) -> Self {
        let parameters = kernel.tracepoint_arguments(tracepoint).unwrap_or_default();
        let fields = kernel.record_fields(tracepoint);
        let first_line = |error: &kflame_kernel::Error| error.to_string().lines().take(1).collect();
        Self {
            title: Some(tracepoint.to_string()),
            target: Some(tracepoint.to_string()),
            one_of_many: tracepoint.by_glob,
            // The kernel widens every argument of a raw tracepoint to one word.
            arguments: arguments(parameters, (0..).map(Ok)),
            no_fields: fields.as_ref().err().map(first_line),
            fields: fields.unwrap_or_default(),
            // A system call's arguments are all printed in hexadecimal, which says nothing of them.
            print_format: (tracepoint.category != "syscalls")
                .then(|| kernel.print_format(tracepoint))
                .flatten(),
            ..Self::new(Err("a tracepoint returns nothing".into()))
        }
    }

    pub fn syscall(kernel: &Kernel, call: Option<(&str, &str)>) -> Self {
        let raw = |slot| Argument {
            name: format!("arg{slot}"),
            declared: Declared::Long,
            slot: Ok(slot),
        };
        let fields = call
            .and_then(|(_, event)| syscall_fields(kernel, event))
            .into_iter()
            .flatten();
        let named = |(field, slot): (Field, u32)| Argument {
            name: field.name.clone(),
            declared: Declared::Field(field),
            slot: Ok(slot),
        };
        Self {
            title: call.map(|(name, _)| name.to_owned()),
            arguments: (0..SYSCALL_ARGUMENTS).map(raw).collect(),
            aliases: fields
                .filter(|it| it.name != "__syscall_nr")
                .zip(0..SYSCALL_ARGUMENTS)
                .map(named)
                .collect(),
            ..Self::new(Ok(None))
        }
    }

    /// By its own name or, failing that, as `argN`.
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        let mut all = self.aliases.iter().chain(&self.arguments);
        all.find(|it| it.name == name).or_else(|| {
            self.arguments
                .get(name.strip_prefix("arg")?.parse::<usize>().ok()?)
        })
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|it| it.name == name).or_else(|| {
            // A system call's event has no arguments but its fields.
            let number = self
                .fields
                .iter()
                .position(|it| it.name == "__syscall_nr")?;
            let position = name.strip_prefix("arg")?.parse::<u8>().ok()?;
            self.fields.get(number + 1 + usize::from(position))
        })
    }

    pub fn shown_arguments(&self) -> &[Argument] {
        if self.aliases.is_empty() {
            &self.arguments
        } else {
            &self.aliases
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let arguments = self
            .aliases
            .iter()
            .chain(&self.arguments)
            .map(|it| it.name.as_str());
        let fields = self.fields.iter().map(|it| it.name.as_str());
        arguments.chain(fields.filter(|name| self.argument(name).is_none()))
    }

    pub fn noun(&self) -> &'static str {
        if self.fields.is_empty() {
            "argument"
        } else {
            "argument or record field"
        }
    }

    /// Hints on where to see the site's names.
    pub fn see_list(&self) -> impl Iterator<Item = String> {
        let unread = self
            .no_fields
            .iter()
            .map(|why| format!("its record fields are unknown: {why}"));
        unread.chain(
            self.target
                .iter()
                .map(|target| format!("`kflame list -v {target}` shows names and types")),
        )
    }
}

fn arguments(parameters: Vec<Parameter>, slots: impl IntoIterator<Item = Slot>) -> Vec<Argument> {
    let argument = |(position, (Parameter { name, ty }, slot)): (usize, _)| Argument {
        name: if name.is_empty() {
            format!("arg{position}")
        } else {
            name
        },
        declared: Declared::Btf(ty),
        slot,
    };
    parameters
        .into_iter()
        .zip(slots)
        .enumerate()
        .map(argument)
        .collect()
}

fn result(ty: Type) -> Result<Option<Type>, String> {
    match ty.shape() {
        Shape::Void => Err("the function returns nothing".into()),
        _ if ty.fits_one_register() => Ok(Some(ty)),
        _ => Err(format!("a `{ty}` is not returned in one register")),
    }
}

fn syscall_fields(kernel: &Kernel, event: &str) -> Option<Vec<Field>> {
    let event = Tracepoint {
        category: "syscalls".into(),
        name: event.into(),
        id: None,
        module: None,
        by_glob: false,
    };
    kernel.record_fields(&event).ok()
}
