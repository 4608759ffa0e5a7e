//! `kflame list`: the functions and tracepoints that can be hooked.

use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use anyhow::Context;
use kflame_kernel::{Kernel, Site, Target};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// A name or glob, as for a target: `'tpm_*'`, `'null_blk:*'`, `'tp:net:*'` [default: all]
    pattern: Option<Target>,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let listing = Kernel::open()?.list(args.pattern.as_ref())?;
    match print(&listing.sites, args.json) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed.context("cannot write the list to standard output")?,
    }
    for note in &listing.notes {
        // A closed standard error must not fail a listing that was delivered.
        let _ = writeln!(io::stderr(), "note: {note}");
    }
    Ok(ExitCode::SUCCESS)
}

fn print(sites: &[Site], json: bool) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for site in sites {
        if json {
            writeln!(out, "{}", to_json(site))?;
        } else {
            writeln!(out, "{site}")?;
        }
    }
    out.flush()
}

fn to_json(site: &Site) -> Value {
    match site {
        Site::Function(function) => json!({
            "name": function.name,
            "kind": "function",
            "target": site.to_string(),
            "module": function.module,
            "namesake": function.namesake,
        }),
        Site::Tracepoint(tracepoint) => json!({
            "name": tracepoint.name,
            "kind": "tracepoint",
            "target": site.to_string(),
            "category": Some(&tracepoint.category).filter(|category| !category.is_empty()),
        }),
    }
}
