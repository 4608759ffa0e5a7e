//! One module for each command.

pub mod callers;
pub mod doctor;
pub mod list;
