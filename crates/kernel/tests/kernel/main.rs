//! Tests of the public interface, on made-up kernels and on the running kernel's BTF.

mod btf;
mod drivers;
mod environment;
mod explanations;
mod fake;
mod preemption;
mod reloads;
mod resolve;
mod symbols;
mod target;

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
