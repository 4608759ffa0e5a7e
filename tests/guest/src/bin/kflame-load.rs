//! Runs one of the tests' workloads, for a number of rounds or until it is killed.

use std::process::ExitCode;

use kflame_guest_tests::{crowd, load};

fn usage() -> ExitCode {
    eprintln!("usage: kflame-load mixed|tpm|udp|forks|ioctl [ROUNDS]");
    ExitCode::from(2)
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (name, rounds) = match args.as_slice() {
        [name] => (name, Ok(u64::MAX)),
        [name, rounds] => (name, rounds.parse()),
        _ => return usage(),
    };
    let result = match (name.as_str(), rounds) {
        ("mixed", Ok(rounds)) => load::mixed(rounds),
        ("tpm", Ok(rounds)) => load::tpm(rounds),
        ("udp", Ok(rounds)) => load::udp(rounds),
        ("ioctl", Ok(rounds)) => (0..rounds).try_for_each(|_| load::bad_ioctl()),
        ("forks", Ok(rounds)) => {
            println!("{}", crowd::run(rounds, crowd::fork_child));
            Ok(())
        }
        _ => return usage(),
    };
    if let Err(error) = result {
        eprintln!("error: the {name} workload failed: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
