use std::path::PathBuf;

use kflame_capture::{Backend, HookOptions, Scope};
use kflame_filter::Expression;

use crate::exit;

/// Whose hits are counted.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Scope")]
#[group(multiple = false)]
pub struct ScopeArgs {
    /// Count only COMMAND and its children
    #[arg(long, requires = "command")]
    pub only_command: bool,

    /// Count only this process, and stop when it exits
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Option<u32>,

    /// Count only tasks in this cgroup
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,
}

impl ScopeArgs {
    pub fn scope(&self) -> Scope {
        Scope {
            only_command: self.only_command,
            pid: self.pid,
            cgroup: self.cgroup.clone(),
            ..Scope::default()
        }
    }
}

/// How functions are hooked.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Hooks")]
pub struct HookArgs {
    /// Count only hits for which this C-like expression is true, such as 'skb->len > 100'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,

    #[command(flatten)]
    attach: AttachArgs,

    /// Wait for modules that are not loaded, follow them through reloads, and never pin them
    #[arg(long, conflicts_with = "backend")]
    pub follow_reload: bool,
}

#[derive(clap::Args, Debug)]
pub struct AttachArgs {
    /// Measure one hit in N, at a random stride, and scale the totals
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    every: u32,

    /// How functions are hooked
    #[arg(long, value_enum, default_value_t = BackendChoice::Auto)]
    backend: BackendChoice,

    /// Attach even if that would take minutes
    #[arg(long)]
    force: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum BackendChoice {
    Auto,
    Fentry,
    Kprobe,
    KprobeMulti,
}

impl HookArgs {
    pub fn options(&self, scope: &ScopeArgs) -> anyhow::Result<HookOptions> {
        Ok(HookOptions {
            filter: self.filter.as_deref().map(expression).transpose()?,
            follow_reload: self.follow_reload,
            offers_follow_reload: true,
            ..self.attach.options(scope.scope())
        })
    }
}

impl AttachArgs {
    pub fn options(&self, scope: Scope) -> HookOptions {
        HookOptions {
            backend: match self.backend {
                BackendChoice::Auto => None,
                BackendChoice::Fentry => Some(Backend::Fentry),
                BackendChoice::Kprobe => Some(Backend::Kprobe),
                BackendChoice::KprobeMulti => Some(Backend::KprobeMulti),
            },
            force: self.force,
            every: self.every,
            scope,
            ..HookOptions::default()
        }
    }
}

/// Not left to clap, whose wrapping would part the caret from the spot that it points at.
pub fn expression(text: &str) -> anyhow::Result<Expression> {
    text.parse().map_err(usage_error)
}

pub fn expression_list(text: &str) -> anyhow::Result<Vec<Expression>> {
    Expression::list(text).map_err(usage_error)
}

pub(super) fn usage_error(error: kflame_filter::Error) -> anyhow::Error {
    exit::Kind::Usage.error(error.to_string())
}
