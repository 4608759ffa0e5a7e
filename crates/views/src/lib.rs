//! Live flame graphs, in a terminal and in a browser. Both read nothing but profiles.

pub mod terminal;
pub mod web;
