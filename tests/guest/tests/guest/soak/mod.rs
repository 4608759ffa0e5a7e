//! Endurance: a few seconds of each scenario here, and minutes under `cargo xtask soak`.

mod audits;
mod company;
mod hammer;
mod kernel_log;
mod memory;
mod outputs;
mod power;
mod preemption;
mod rate;
mod signals;
mod trial;
