//! Black-box tests of the kflame binary. They run as root in a guest, one at a time.

mod accounting;
mod audits;
mod command;
mod events;
mod filters;
mod finding_drivers;
mod listing;
mod lockdown;
mod messages;
mod modules;
mod nesting;
mod output;
mod queued_work;
mod reloads;
mod remembered;
mod sampling;
mod saving;
mod scope;
mod stacks;
mod syscalls;
mod targets;
mod terminal;
mod timing;
mod tracepoints;
mod truth;
mod user_stacks;
