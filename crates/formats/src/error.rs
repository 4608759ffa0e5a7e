use std::io;

use kflame_profile::text::grouped;

use crate::limits::Limit;

/// Why a file gave no profile. The text is the cause, and then the next step on an indented line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error("{0}\n  check that it is a file, and that it can be read to its end")]
    Io(io::Error),
    #[error("its gzip data is damaged: {0}\n  copy or save the file again")]
    DamagedGzip(io::Error),
    #[error("it is cut off before its first whole stack\n  copy or save the file again")]
    CutOff,
    #[error("it seems to be {seems}\n  {next_step}")]
    OtherFormat {
        seems: &'static str,
        next_step: &'static str,
    },
    #[error(
        "it is not text{}, and neither pprof nor perf.data\n  \
         text must be UTF-8, or UTF-16 with a byte order mark, and its lines end in LF or CRLF; \
         `iconv` and `tr '\\r' '\\n'` convert other kinds",
        .0.map(|line| format!(" at line {line}")).unwrap_or_default()
    )]
    NotText(Option<u64>),
    #[error("it is a damaged pprof file: {0}\n  copy or save the file again")]
    DamagedPprof(String),
    #[error(
        "it is text, but no profile: {0}\n  \
         kflame reads folded text, as in `main;read;vfs_read 12`, the output of `perf script`, \
         the stacks that bpftrace and BCC print, and function_graph logs"
    )]
    UnknownText(String),
    #[error(
        "it holds no stacks\n  \
         either what wrote it failed, or the run had no hits; `-o NAME.pb.gz` saves even such a run"
    )]
    Empty,
    #[error(
        "{}it is past the limit of {} {}\n  {}",
        line.map(|line| format!("at line {line} ")).unwrap_or_default(),
        grouped(limit.most as u64), limit.of, limit.next_step
    )]
    PastLimit { limit: Limit, line: Option<u64> },
}

/// Readers that wrap one another pass a [`ReadError`] up inside an I/O error.
impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

impl ReadError {
    pub(crate) fn at_line(self, number: u64) -> Self {
        match self {
            Self::PastLimit { limit, .. } => Self::PastLimit {
                limit,
                line: Some(number),
            },
            other => other,
        }
    }
}
