//! `--where`, compiled for each selected call, behind a switch on the number in the call's record.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use kflame_filter::insn::{self, Insn, R0, R1, Test};
use kflame_filter::ir::Width;
use kflame_filter::{Compiler, Probe, Query};
use kflame_kernel::Kernel;
use kflame_syscalls::Abi;

use super::SyscallsOptions;
use crate::bpf::types;
use crate::error::Error;
use crate::options::Progress;

const NAMES_SHOWN: usize = 8;

#[derive(Default)]
pub(super) struct Filters {
    /// Filter N is at N - 1. Calls whose code is equal share one.
    bodies: Vec<Vec<Insn>>,
    /// `None` if one filter, or none, serves every call.
    by_name: Option<BTreeMap<&'static str, u32>>,
    switch: Vec<Insn>,
    pub needs_result: bool,
}

impl Filters {
    pub fn new(
        kernel: &Kernel,
        options: &SyscallsOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let mut filters = Self::default();
        if options.filter.is_none() {
            return Ok(filters);
        }
        let compiler = Compiler::new(kernel);
        let query = Query {
            filter: options.filter.clone(),
            ..Default::default()
        };
        let mut add = |name: Option<&str>| -> Result<u32, kflame_filter::Error> {
            let event = name.and_then(|name| Abi::HOST[0].trace_event(name));
            let bound = compiler.bind_syscall(&query, name.zip(event.as_deref()))?;
            let body = bound
                .filter(Probe::Saved)?
                .unwrap_or_else(|| vec![insn::mov(R0, 1)]);
            filters.needs_result = bound.at_return();
            let known = filters.bodies.iter().position(|it| *it == body);
            let index = known.unwrap_or(filters.bodies.len());
            filters.bodies.extend(known.is_none().then_some(body));
            Ok(index as u32 + 1)
        };
        if let Err(general) = add(None) {
            let selected = selected_names(options);
            let (mut by_name, mut misfits) = (BTreeMap::new(), Vec::new());
            for &name in &selected {
                match add(Some(name)) {
                    Ok(number) => _ = by_name.insert(name, number),
                    Err(error) => misfits.push((name, error)),
                }
            }
            if by_name.is_empty() {
                // Among many calls, the first one's parameters would be no help.
                let own = misfits
                    .into_iter()
                    .next()
                    .filter(|_| selected.len() <= NAMES_SHOWN);
                return Err(own.map_or(general, |(_, error)| error).into());
            }
            if misfits.len() > NAMES_SHOWN {
                let names = listed(by_name.keys().copied().collect());
                progress.note(&format!("the filter fits only these calls: {names}"));
            } else {
                for (name, error) in misfits {
                    progress.note(&format!("not tracing {name}: {}", error.summary()));
                }
            }
            filters.by_name = Some(by_name);
        }
        filters.switch = switch(&filters.bodies)?;
        Ok(filters)
    }

    /// The number of this call's filter, or 0 if there is no filter. `None` if it does not fit.
    pub fn number(&self, abi: Abi, name: Option<&str>) -> Option<u32> {
        match &self.by_name {
            Some(by_name) => by_name.get(abi.native_name(name?)?).copied(),
            None => Some(self.bodies.len() as u32),
        }
    }

    pub fn code(&self) -> Option<&[Insn]> {
        Some(&self.switch[..]).filter(|code| !code.is_empty())
    }
}

/// The native calls whose parameters describe a selected call.
fn selected_names(options: &SyscallsOptions) -> BTreeSet<&'static str> {
    let native: BTreeSet<_> = Abi::HOST[0].calls().map(|(_, name)| name).collect();
    let mut names = BTreeSet::new();
    for &abi in Abi::HOST {
        let calls = abi
            .calls()
            .filter(|(_, name)| options.selection.contains(Some(name)));
        names.extend(calls.filter_map(|(_, name)| native.get(abi.native_name(name)?).copied()));
    }
    names
}

fn listed(names: Vec<&str>) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Runs the body that the record names. The last one needs no test.
fn switch(bodies: &[Vec<Insn>]) -> Result<Vec<Insn>, Error> {
    const NUMBER: i16 = offset_of!(types::syscall_record, filter) as i16;
    let mut code = Vec::new();
    for (body, number) in bodies.iter().zip(1..) {
        if number as usize == bodies.len() {
            code.extend(body);
            break;
        }
        let past = i16::try_from(body.len() + 1).map_err(|_| Error::Hook {
            site: "sys_exit".into(),
            reasons: "the filter is too long\n  shorten it, or name one call with -e".into(),
        })?;
        code.push(insn::load(Width::U32, R0, R1, NUMBER));
        code.push(insn::jump_if(Test::Ne, R0, number, past));
        code.extend(body);
        code.push(insn::exit());
    }
    Ok(code)
}
