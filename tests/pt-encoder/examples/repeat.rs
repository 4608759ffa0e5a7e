//! `repeat rounds|branchy FOLDER INSTRUCTIONS...` writes the benchmark's traces, and prints the length of each.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kflame_pt_encoder::programs::{BRANCHY, NO_TAIL_CALLS, ROUNDS, stepped};
use kflame_pt_encoder::{Execution, Layout, encode_repeated};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let source = match arguments.next().as_deref() {
        Some("branchy") => BRANCHY,
        _ => ROUNDS,
    };
    let folder = arguments.next().map(PathBuf::from);
    let folder = folder.context("usage: repeat rounds|branchy FOLDER INSTRUCTIONS...")?;
    let (steps, _) = stepped(Path::new(source), &NO_TAIL_CALLS, &folder.join("rounds"))?;
    let execution = Execution::read(&steps)?;
    let layout = Layout {
        longest_slice: usize::MAX,
        buffer_bytes: 2 << 20,
        ..Layout::default()
    };
    for size in arguments {
        let path = folder.join(format!("{size}.data"));
        println!(
            "{}",
            encode_repeated(&execution, &layout, size.parse()?, &path)?
        );
    }
    Ok(())
}
