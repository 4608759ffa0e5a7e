//! Tests of the public interface, on made-up kernels and on the running kernel's BTF.

mod btf;
mod drivers;
mod environment;
mod explanations;
mod fake;
mod reloads;
mod resolve;
mod symbols;
mod target;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run, so that a failure can be repeated.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x6b66),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
