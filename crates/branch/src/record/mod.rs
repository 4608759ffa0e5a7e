//! Records a trace through `perf record`: which source can, with which options, and what came of it.

mod contents;
mod hardware;
mod perf;
mod plan;
mod source;

pub use contents::{Contents, is_finished, report_written};
pub use hardware::Hardware;
pub use perf::{Control, Perf};
pub use plan::Plan;
pub use source::{BadRequest, Request, Source, choose};
