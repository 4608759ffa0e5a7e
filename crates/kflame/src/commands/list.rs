//! `kflame list`: the functions and tracepoints that can be hooked.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use kflame_formats::json_line;
use kflame_kernel::{Field, Kernel, Parameter, Resolution, Site, Storage, Target, printable};
use kflame_profile::text::counted;
use serde_json::{Value, json};

use crate::args::DriverArgs;
use crate::output::cannot_print;
use crate::{console, exit};

#[derive(clap::Args)]
pub struct Args {
    /// A name or glob, as for a target: `'tpm_*'`, `'null_blk:*'`, `'tp:net:*'` [default: all]
    pattern: Option<Target>,

    /// List a driver's functions: a module, a driver in sysfs, a device, or a source path
    #[arg(long, value_name = "NAME", conflicts_with = "pattern")]
    driver: Option<String>,

    /// Also print each function's prototype, and each tracepoint's arguments and record fields
    #[arg(short, long)]
    verbose: bool,

    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,

    /// Find a built-in driver by this file's DWARF [default: the installed debug file, if any]
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    #[command(flatten)]
    finding: DriverArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.driver.is_none() && (args.finding.any() || args.vmlinux.is_some()) {
        return Err(exit::Kind::Usage.error(
            "--vmlinux, --include and --exclude choose a driver's functions\n  add --driver NAME",
        ));
    }
    let kernel = Kernel::open()?;
    let listing = match &args.driver {
        Some(name) => list_driver(&kernel, name, args)?,
        None => kernel.list(args.pattern.as_ref())?,
    };
    if args.verbose {
        kernel.btf()?;
    }
    match print(&kernel, &listing.sites, args) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed.map_err(|error| cannot_print(&error))?,
    }
    listing.notes.iter().for_each(|note| console::note(note));
    Ok(ExitCode::SUCCESS)
}

/// Every function of the driver. The notes name those that cannot be hooked.
fn list_driver(kernel: &Kernel, name: &str, args: &Args) -> anyhow::Result<Resolution> {
    let mut driver = kernel.driver(name, &args.finding.options(args.vmlinux.as_deref()))?;
    let count = counted(driver.functions.len() as u64, "function");
    let found = format!("{name} has {count}, from {}", driver.source);
    driver.notes.insert(0, printable(&found).into_owned());
    driver.functions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Resolution {
        sites: driver.functions.into_iter().map(Site::Function).collect(),
        notes: driver.notes,
    })
}

fn print(kernel: &Kernel, sites: &[Site], args: &Args) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for site in sites {
        if args.json {
            let mut object = to_json(site);
            if args.verbose {
                add_types(kernel, site, &mut object);
            }
            out.write_all(json_line(object).as_bytes())?;
        } else {
            writeln!(out, "{site}")?;
            if args.verbose {
                print_types(kernel, site, &mut out)?;
            }
        }
    }
    out.flush()
}

fn print_types(kernel: &Kernel, site: &Site, out: &mut impl Write) -> io::Result<()> {
    let tracepoint = match site {
        Site::Tracepoint(tracepoint) => tracepoint,
        Site::Function(function) => {
            return match kernel.prototype(function) {
                Ok(prototype) if kernel.doubts_prototype(function) => {
                    let declared = prototype.declare(&function.name);
                    writeln!(
                        out,
                        "  {declared}  /* perhaps that of an inlined namesake */"
                    )
                }
                Ok(prototype) => writeln!(out, "  {}", prototype.declare(&function.name)),
                Err(why) => writeln!(out, "  no prototype: {why}"),
            };
        }
    };
    let mut section = |title: &str, lines: Vec<String>| {
        writeln!(
            out,
            "  {title}:{}",
            if lines.is_empty() { " none" } else { "" }
        )?;
        lines
            .iter()
            .try_for_each(|line| writeln!(out, "    {line}"))
    };
    let arguments = kernel.tracepoint_arguments(tracepoint).unwrap_or_default();
    section(
        "arguments",
        arguments.iter().map(|it| it.ty.declare(&it.name)).collect(),
    )?;
    match kernel.record_fields(tracepoint) {
        Ok(fields) => section(
            "record fields",
            fields.iter().map(Field::declaration).collect(),
        ),
        Err(error) => writeln!(out, "  record fields: {error}"),
    }
}

/// What is unknown is null.
fn add_types(kernel: &Kernel, site: &Site, object: &mut Value) {
    let parameters = |parameters: &[Parameter]| -> Value {
        let describe = |it: &Parameter| json!({ "name": it.name, "type": it.ty.to_string() });
        parameters.iter().map(describe).collect()
    };
    match site {
        Site::Function(function) => {
            let prototype = kernel.prototype(function);
            let known = prototype.as_ref().ok();
            object["prototype"] = json!(known.map(|it| it.declare(&function.name)));
            object["returns"] = json!(known.map(|it| it.returns.to_string()));
            object["arguments"] = json!(known.map(|it| parameters(&it.parameters)));
            object["uncertain"] = json!(prototype.err().map(|why| why.to_string()));
        }
        Site::Tracepoint(tracepoint) => {
            let arguments = kernel.tracepoint_arguments(tracepoint);
            let fields = kernel.record_fields(tracepoint).ok();
            object["arguments"] = json!(arguments.as_deref().map(parameters));
            object["fields"] =
                json!(fields.map(|all| Value::from_iter(all.iter().map(field_json))));
        }
    }
}

fn field_json(field: &Field) -> Value {
    let unnamed = Field {
        name: String::new(),
        ..field.clone()
    };
    json!({
        "name": field.name,
        "type": unnamed.declaration().replace(" [", "[").trim_end(),
        "offset": field.offset,
        "size": field.size,
        "signed": field.signed,
        "dynamic": matches!(field.storage, Storage::Dynamic { .. }),
    })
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
