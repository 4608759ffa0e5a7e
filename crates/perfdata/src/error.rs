use std::io;
use std::path::PathBuf;

/// Why a recording cannot be read at all. Damage after the header is only a warning.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a perf.data file\n  `perf record` writes one")]
    NotPerfData,
    #[error("it ends inside its header\n  copy the whole file, or record again")]
    CutHeader,
    #[error("its header is damaged: {0}\n  copy the file again, or record again")]
    BadHeader(&'static str),
    #[error(
        "it is only the index of a recording made with `perf record --threads`\n  \
         join the parts with `perf inject -i FOLDER -o - > FILE`"
    )]
    InParts,
    #[error(
        "it has more than {most} {what}\n  it is damaged, or should be recorded in smaller parts"
    )]
    TooLarge { most: u64, what: &'static str },
    #[error(
        "cannot keep a copy in {}: {source}\n  name the file instead of piping it, or set TMPDIR",
        std::env::temp_dir().display()
    )]
    Spool { source: io::Error },
    #[error("cannot use {flag} `{}`: {cause}\n  {next_step}", path.display())]
    Symbols {
        flag: &'static str,
        path: PathBuf,
        cause: String,
        next_step: &'static str,
    },
}

/// A bound that real recordings stay far below.
pub(crate) struct Limit(pub u64, pub &'static str);

impl Limit {
    pub fn check(&self, amount: u64) -> Result<(), Error> {
        let &Self(most, what) = self;
        match amount <= most {
            true => Ok(()),
            false => Err(Error::TooLarge { most, what }),
        }
    }
}
