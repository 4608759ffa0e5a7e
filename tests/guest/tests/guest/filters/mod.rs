//! `--where`, `--by` and the expression language.

mod arguments;
mod builtins;
mod language;
mod network;
mod random;
mod refusals;
mod returns;
mod splitting;
