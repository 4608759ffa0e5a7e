//! `kflame events`. Reading any stream checks its order and its summary.

mod content;
mod flow;
