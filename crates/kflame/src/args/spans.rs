use std::time::Duration;

use super::units;

/// Which spans, or allocations, are open.
#[derive(clap::Args, Debug)]
pub struct SpanArgs {
    /// Count a span as open, or memory as not freed, only if it is this old (500ms, 10s)
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub older_than: Option<Duration>,

    /// Have room for this many to be open at once [default: 65536 spans, or 1048576 allocations]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    pub max_open: Option<u32>,
}
