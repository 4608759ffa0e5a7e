//! `step OUT COMMAND...` single-steps a command into a perf.data.

use std::env;
use std::error::Error;
use std::fs::File;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let [out, program, rest @ ..] = &arguments[..] else {
        return Err("usage: step OUT COMMAND...".into());
    };
    let mut command = Command::new(program);
    command.args(rest);
    let stepped = kflame_branch::step::record(command, &File::create(out)?)?;
    eprintln!("{stepped:?}");
    Ok(())
}
