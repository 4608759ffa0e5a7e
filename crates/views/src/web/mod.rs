//! The flame graph in a browser: served while a run goes on, or saved as one file.

mod excerpt;
mod history;
mod message;
mod page;
mod progress;
mod run;
mod server;
mod slice;

pub use self::run::{Run, write_page};
pub use self::server::{Server, Token};
