//! Attaches programs to sites, by the most exact kind of hook that really works.

mod attacher;
mod attachments;
mod definitions;
mod helpers;
mod hooks;
mod kinds;
mod link;
mod modules;
mod plan;
mod programs;
mod prologue;
mod refusal;
mod trial;

pub(crate) use helpers::{Helper, Helpers};
pub(crate) use hooks::Hooks;
pub(crate) use programs::{Programs, Role};
pub(crate) use prologue::Code;
pub(crate) use refusal::Refusal;
pub(crate) use trial::try_backend;
