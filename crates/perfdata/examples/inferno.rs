//! `inferno-collapse-perf` and `inferno-flamegraph` as filters, for the benchmark to race against.

use std::error::Error;
use std::io::{self, BufWriter};

use inferno::collapse::Collapse;
use inferno::collapse::perf::Folder;
use inferno::flamegraph;

fn main() -> Result<(), Box<dyn Error>> {
    let (input, output) = (io::stdin().lock(), BufWriter::new(io::stdout().lock()));
    match std::env::args().nth(1).as_deref() {
        Some("collapse") => Folder::default().collapse(input, output)?,
        Some("flamegraph") => flamegraph::from_reader(&mut Default::default(), input, output)?,
        _ => return Err("give `collapse` or `flamegraph`".into()),
    }
    Ok(())
}
