use kflame_capture::{StackOptions, Unwinder};

/// The deepest stack that the kernel's unwinder gives by default.
pub const MAX_DEPTH: u8 = 127;

/// How much of each stack is kept. The default depth differs from command to command.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Stacks")]
pub struct StackArgs<const DEFAULT_DEPTH: u8> {
    /// Keep the innermost N frames, the hooked function among them (1 to 127)
    #[arg(short = 'n', long, value_name = "N", default_value = depth_text(DEFAULT_DEPTH))]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_DEPTH)))]
    depth: u8,

    /// Keep call sites apart, as `name+0x25`
    #[arg(long)]
    offsets: bool,

    #[command(flatten)]
    unwind: UnwindArgs,
}

#[derive(clap::Args, Debug)]
pub struct UnwindArgs {
    /// Walk and remember stacks in kflame's programs, or run the kernel's unwinder on every one
    #[arg(long, value_enum, default_value_t = Unwind::Remembered, help_heading = "Tuning")]
    unwind: Unwind,

    /// Check one stack in N against the kernel's unwinder
    #[arg(long, value_name = "N", default_value_t = Unwinder::DEFAULT_AUDIT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..), help_heading = "Tuning")]
    audit: u32,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Unwind {
    Remembered,
    Kernel,
}

impl<const DEFAULT_DEPTH: u8> StackArgs<DEFAULT_DEPTH> {
    pub fn options(&self) -> StackOptions {
        StackOptions {
            depth: self.depth.into(),
            offsets: self.offsets,
            unwinder: self.unwind.unwinder(),
            ..StackOptions::default()
        }
    }
}

impl UnwindArgs {
    pub fn unwinder(&self) -> Unwinder {
        match self.unwind {
            Unwind::Remembered => Unwinder::Own { audit: self.audit },
            Unwind::Kernel => Unwinder::Kernel,
        }
    }
}

/// `default_value_t` keeps its text in a static, which all instances of a generic type would share.
fn depth_text(depth: u8) -> &'static str {
    depth.to_string().leak()
}
