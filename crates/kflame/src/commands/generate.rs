//! `kflame generate`: man pages and shell completions, from the definition that `--help` prints.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::{console, output};

/// What kflame(1) says beyond the flags.
const CLOSING_SECTIONS: &str = r".SH EXAMPLES
.TP
.B kflame callers tpm_transmit \-n 8 \-o tpm.svg
Draw who calls a function, every second until Ctrl\-C.
.TP
.B kflame driver tpm \-d 10 \-o before.pb.gz
Save where a driver's time goes in ten seconds.
.TP
.B kflame diff before.pb.gz after.pb.gz
Show what changed between two runs.
.SH EXIT STATUS
0 for success, 1 for a failure and 2 for wrong usage.
With a COMMAND, kflame exits with its status, and keeps 125 to 127 for its own failures, as
.BR timeout (1)
does.
.SH SEE ALSO
.BR perf (1),
.BR bpftrace (8),
and the manual, which the Debian package keeps in
.IR /usr/share/doc/kflame .
";

#[derive(clap::Subcommand)]
pub enum Args {
    /// Write a man page for each command
    Man {
        /// Where they go, such as /usr/local/share/man/man1
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
    /// Print the completions for a shell
    Completions { shell: Shell },
}

pub fn run(args: &Args, mut kflame: Command) -> Result<ExitCode> {
    match args {
        Args::Man { folder } => {
            let mut kflame = kflame.disable_help_subcommand(true);
            kflame.build();
            fs::create_dir_all(folder)
                .and_then(|()| write_pages(&kflame, CLOSING_SECTIONS, folder))
                .map_err(|error| {
                    let cause = console::cause(&error);
                    anyhow!("cannot write man pages in `{}`: {cause}", folder.display())
                })?;
        }
        Args::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut kflame, "kflame", &mut script);
            output::print(&String::from_utf8(script)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &Command, closing: &str, folder: &Path) -> io::Result<()> {
    let man = Man::new(command.clone())
        // An empty date would shift the fields after it.
        .date(" ")
        .source(concat!("kflame ", env!("CARGO_PKG_VERSION")))
        .manual("kflame manual");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    // The library's own synopsis leaves out the `--` before COMMAND.
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ").replace('-', r"\-");
    writeln!(page, ".SH SYNOPSIS\n{usage}")?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    page.extend(closing.as_bytes());
    fs::write(folder.join(man.get_filename()), page)?;
    command
        .get_subcommands()
        .try_for_each(|command| write_pages(command, ".SH SEE ALSO\n.BR kflame (1)\n", folder))
}
