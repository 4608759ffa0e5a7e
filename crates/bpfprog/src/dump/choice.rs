//! Finds the program that the user means.

use anyhow::bail;
use kflame_kernel::closest;
use kflame_perfdata::bpf::{Function, Program};

/// What the kernel keeps of a program's name, and so what other tools show.
const SHORT_NAME_BYTES: usize = 15;

#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub program: &'a Program,
    /// All of them, unless a sub-program was named.
    pub functions: &'a [Function],
}

pub fn choose<'a>(programs: &'a [Program], wanted: &str) -> anyhow::Result<Choice<'a>> {
    let by_id = programs.iter().find(|it| wanted.parse() == Ok(it.id));
    let candidates = match by_id {
        Some(program) => vec![whole(program)],
        None => programs.iter().flat_map(|it| fitting(it, wanted)).collect(),
    };
    match candidates[..] {
        [only] => Ok(only),
        [] => {
            let functions = programs.iter().flat_map(|it| &it.functions);
            let close = closest(wanted, functions.map(|it| &*it.name), 3);
            let hint = match close.is_empty() {
                true => String::new(),
                false => format!("\n  closest: {}", close.join(", ")),
            };
            bail!(
                "cannot dump `{wanted}`: no BPF program has that id, name or tag{hint}\n  \
                 `kflame bpf list` shows them"
            )
        }
        _ => {
            let line = |it: &Choice| {
                let symbol = it.functions.first().map(Function::symbol);
                let Program { id, kind, name, .. } = it.program;
                format!("\n  {id}: {} ({kind})", symbol.as_ref().unwrap_or(name))
            };
            let lines: String = candidates.iter().map(line).collect();
            bail!(
                "cannot dump `{wanted}`: it fits several programs{lines}\n  give one of these ids"
            )
        }
    }
}

fn whole(program: &Program) -> Choice<'_> {
    let functions = &program.functions;
    Choice { program, functions }
}

fn fitting<'a>(program: &'a Program, wanted: &str) -> Vec<Choice<'a>> {
    let fits = |it: &Function| {
        [&it.name, &it.own_tag, &it.symbol()]
            .iter()
            .any(|it| *it == wanted)
    };
    let short_name = program
        .name
        .get(..SHORT_NAME_BYTES)
        .unwrap_or(&program.name);
    if [&program.name, short_name, &program.tag].contains(&wanted)
        || program.functions.first().is_some_and(fits)
    {
        return vec![whole(program)];
    }
    let alone = program.functions.chunks(1).filter(|it| fits(&it[0]));
    alone
        .map(|functions| Choice { program, functions })
        .collect()
}
