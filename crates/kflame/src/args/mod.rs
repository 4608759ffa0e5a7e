//! Groups of flags that mean the same in every command that takes them.

mod address;
mod driver;
mod hook;
mod output;
mod rate;
mod run;
mod spans;
mod split;
mod stack;
mod timing;
pub(crate) mod units;
mod weight;

pub use driver::DriverArgs;
pub use hook::{AttachArgs, HookArgs, ScopeArgs, expression, expression_list};
pub use output::{Format, Orient, OutputArgs, When};
pub use rate::{DEFAULT_HERTZ, allowed_rate};
pub use run::RunArgs;
pub use spans::SpanArgs;
pub use split::SplitArgs;
pub use stack::{MAX_DEPTH, StackArgs, UnwindArgs};
pub use timing::{TimelineArgs, TimingArgs, distinct};
pub use weight::WeightArgs;
