//! Writes and shows a profile that is already complete.

use std::process::ExitCode;

use kflame_analysis::Findings;
use kflame_profile::Profile;

use super::views::{Views, opens_terminal};
use super::{Extras, Lifetime};
use crate::args::{OutputArgs, RunArgs};
use crate::exit;
use crate::output::Outputs;

/// Outputs that have been checked, before any file is read.
pub struct Showing<'a> {
    args: &'a OutputArgs,
    outputs: Outputs,
    wants_terminal: bool,
}

impl<'a> Showing<'a> {
    pub fn prepare(args: &'a OutputArgs, extras: Extras) -> anyhow::Result<Self> {
        let wants_terminal = !extras.only_text && opens_terminal(args, false);
        let has_view = wants_terminal || args.serve.is_some();
        Ok(Self {
            args,
            outputs: Outputs::check(args, extras, has_view)?,
            wants_terminal,
        })
    }

    pub fn writes_folded_text(&self) -> bool {
        self.outputs.hold_folded_text()
    }

    /// With a view, this returns when the user closes it. No other thread may be running.
    pub fn show(self, profile: &Profile, findings: &Findings) -> anyhow::Result<ExitCode> {
        let all_written = self.outputs.finish(profile, findings);
        if self.wants_terminal || self.args.serve.is_some() {
            let lifetime = Lifetime::prepare(&RunArgs::default(), None)?;
            let mut views = Views::prepare(self.wants_terminal, self.args, None)?;
            views.open(profile, false, &lifetime)?;
            lifetime.start(false)?.wait();
        }
        Ok(match all_written {
            true => ExitCode::SUCCESS,
            false => exit::Kind::Failure.code(false),
        })
    }
}
