//! `kflame events`. Reading any stream checks its order and its books.

mod content;
mod flow;
