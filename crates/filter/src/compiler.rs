//! Checks a query against the types of one site.

use std::sync::{Arc, OnceLock};

use kflame_kernel::{Kernel, Registers, Site, Tag, Types};

use crate::{
    Bound, Error, Expression, Insn, Layout,
    check::Checker,
    emit,
    ir::{Options, PidNamespace, RdonlyCast},
    scope::{Scope, Vocabulary},
};

/// The values to fetch at each hit.
#[derive(Clone, Debug, Default)]
pub enum Values {
    #[default]
    None,
    These(Vec<Expression>),
    /// A function's parameters or a tracepoint's record fields; but a tracepoint's arguments where
    /// the filter uses those.
    Arguments,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub filter: Option<Expression>,
    pub values: Values,
    /// The most that all the values may take together. Strings are cut to fit, and marked.
    pub value_bytes: usize,
    /// Numbers that the program itself works with, such as a weight or a key.
    pub operands: Vec<Expression>,
    /// The values are for reading, so a tracepoint's field that has a print format outranks an
    /// argument of the same name.
    pub is_for_text: bool,
}

pub struct Compiler<'a> {
    kernel: &'a Kernel,
    machine: OnceLock<Machine>,
}

/// What holds for every site of a kernel.
struct Machine {
    registers: Option<Arc<Registers>>,
    options: Options,
}

impl<'a> Compiler<'a> {
    /// Reads nothing until a query needs it.
    pub fn new(kernel: &'a Kernel) -> Self {
        Self {
            kernel,
            machine: OnceLock::new(),
        }
    }

    pub fn bind(&self, query: &Query, site: &Site) -> Result<Bound, Error> {
        self.bind_in(query, site.module(), |machine| match site {
            Site::Function(function) => {
                Scope::function(self.kernel, function, machine.registers.as_deref())
            }
            Site::Tracepoint(tracepoint) => Scope::tracepoint(self.kernel, tracepoint),
        })
    }

    /// `arg0` to `arg5` and `$retval` are `long`. Given a call's name and that of its `sys_enter_*`
    /// event, its arguments can also be had by their own names and types.
    pub fn bind_syscall(&self, query: &Query, call: Option<(&str, &str)>) -> Result<Bound, Error> {
        self.bind_in(query, None, |_| Scope::syscall(self.kernel, call))
    }

    /// Code that leaves the number of `$context` in r0, if the kernel allows that. `is_inside` says
    /// that the hook is in the middle of a function.
    pub fn context(&self, is_inside: bool) -> Option<Vec<Insn>> {
        let (types, scope) = (
            self.kernel.types(None).ok()?,
            Scope::syscall(self.kernel, None),
        );
        let machine = self.machine.get_or_init(|| self.read_machine(&types));
        let checker = Checker::new(self.kernel, &types, &scope, Vocabulary::Arguments);
        emit::number(&checker.context(is_inside)?, &machine.options).ok()
    }

    fn bind_in(
        &self,
        query: &Query,
        module: Option<&str>,
        scope: impl FnOnce(&Machine) -> Scope,
    ) -> Result<Bound, Error> {
        if query.filter.is_none()
            && matches!(query.values, Values::None)
            && query.operands.is_empty()
        {
            return Ok(Bound::default());
        }
        let types = self.kernel.types(module)?;
        let machine = self.machine.get_or_init(|| self.read_machine(&types));
        let scope = scope(machine);
        let attempt = |vocabulary| check(self.kernel, query, &types, &scope, vocabulary);
        // Arguments cost less than a record, which is however made for showing.
        let has_printed_field = || {
            let may_differ =
                query.is_for_text && query.filter.is_none() && !scope.fields.is_empty();
            may_differ && attempt(Vocabulary::Record).is_ok_and(|it| it.layout.has_printed_field())
        };
        let (first, second) = match matches!(query.values, Values::Arguments) || has_printed_field()
        {
            true => (Vocabulary::Record, Vocabulary::Arguments),
            false => (Vocabulary::Arguments, Vocabulary::Record),
        };
        let bound = match scope.fields.is_empty() {
            true => attempt(Vocabulary::Arguments),
            false => attempt(first).or_else(|error| {
                attempt(second).map_err(|other| if error.is_mixed() { other } else { error })
            }),
        };
        Ok(Bound {
            argument_words: scope.words,
            registers: machine.registers.clone(),
            options: machine.options,
            ..bound.map_err(|error| {
                scope
                    .title
                    .iter()
                    .fold(error, |error, title| error.on(title))
            })?
        })
    }

    fn read_machine(&self, types: &Types) -> Machine {
        let rdonly_cast = || {
            let btf = self.kernel.btf().ok()?;
            Some(RdonlyCast {
                function: btf.function("bpf_rdonly_cast")?,
                // x86 has a guard in its JIT. Elsewhere it is the verifier's, which came with
                // 6.9's "bpf: verifier: prevent userspace memory access".
                needs_guard: !cfg!(target_arch = "x86_64")
                    && btf.function("bpf_arch_uaddress_limit").is_none(),
                structure: self
                    .kernel
                    .types(None)
                    .ok()?
                    .find(Tag::Struct, "__kernel_timespec")
                    .found()?
                    .id(),
            })
        };
        let pid_namespace = self.kernel.pid_namespace();
        Machine {
            registers: types.registers().map(Arc::new),
            options: Options {
                rdonly_cast: rdonly_cast(),
                pid_namespace: pid_namespace.map(|(device, inode)| PidNamespace { device, inode }),
                ..Options::default()
            },
        }
    }
}

fn check(
    kernel: &Kernel,
    query: &Query,
    types: &Types,
    scope: &Scope,
    vocabulary: Vocabulary,
) -> Result<Bound, Error> {
    let mut checker = Checker::new(kernel, types, scope, vocabulary);
    let filter = query
        .filter
        .as_ref()
        .map(|it| checker.filter(it))
        .transpose()?;
    let values = match &query.values {
        Values::None => Vec::new(),
        Values::Arguments => checker.everything(),
        Values::These(expressions) => {
            let named = |it| Ok((Expression::name(it).to_owned(), checker.value(it)?));
            expressions
                .iter()
                .map(named)
                .collect::<Result<_, Error>>()?
        }
    };
    let operands = query.operands.iter().map(|it| checker.word(it));
    let operands = operands.collect::<Result<_, _>>()?;
    let (layout, outputs) = Layout::plan(values, query.value_bytes)?;
    Ok(Bound {
        filter,
        outputs,
        operands,
        layout,
        uses: checker.uses,
        default_values: matches!(query.values, Values::Arguments),
        ..Bound::default()
    })
}
