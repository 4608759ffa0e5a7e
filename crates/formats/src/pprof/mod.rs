//! pprof, the saved format. docs/formats.md describes the layout, which later versions must keep
//! reading.

mod frames;
mod messages;
mod notes;
mod read;
mod records;
mod sites;
mod tables;
mod units;
mod write;

pub(crate) use self::read::read;
pub(crate) use self::records::starts;
pub use self::write::write;
/// For the web page, which writes these files itself.
pub use self::{
    frames::{function_name, mapping_name},
    notes::comment as notes_comment,
    units::name as unit_name,
};

/// The key and value of the label on a sample whose outer frames were left out.
const CUT_LABEL: (&str, &str) = ("stack", "cut");

fn damaged(cause: impl ToString) -> crate::ReadError {
    crate::ReadError::DamagedPprof(cause.to_string())
}
