//! `cargo xtask bench redraw`: the time that a served page takes to draw a million nodes in Chromium.

mod workload;

use std::io::{self, BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::{Command, ExitCode, Stdio};

use kflame_profile::Orientation;
use kflame_views::web::{Run, Server};

use self::workload::Workload;

const LIMIT_MS: f64 = 50.0;

fn measure(mut workload: Workload) -> io::Result<Vec<f64>> {
    let run = Run::default();
    run.publish(workload.next());
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), run.clone())?;
    let mut browser = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/browser/redraw.js"))
        .arg(server.url())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut times = Vec::new();
    for line in BufReader::new(browser.stdout.take().expect("a pipe")).lines() {
        match line?.as_str() {
            "next" => run.publish(workload.next()),
            line => times = line.split(' ').flat_map(str::parse).collect(),
        }
    }
    match browser.wait()?.success() && !times.is_empty() {
        true => Ok(times),
        false => Err(io::Error::other("the browser gave no times")),
    }
}

fn main() -> io::Result<ExitCode> {
    println!("Milliseconds to redraw a million nodes in Chromium at 1400x900, median of 9\n");
    println!(
        "| shape | first picture | move | zoom | update | in search | in table | after reset |"
    );
    println!("|{}", "---|".repeat(8));
    let mut slowest = 0.0;
    for (shape, depth) in [("wide", 2), ("deep", 125)] {
        for orientation in [Orientation::Callees, Orientation::Callers] {
            let times = measure(Workload::new(depth, orientation))?;
            let cells: Vec<_> = times.iter().map(|time| format!("{time:.1}")).collect();
            let orientation = format!("{orientation:?}").to_lowercase();
            println!("| {shape}, {orientation} | {} |", cells.join(" | "));
            slowest = times[1..].iter().copied().fold(slowest, f64::max);
        }
    }
    if slowest > LIMIT_MS {
        eprintln!("error: a redraw took {slowest:.1} ms, and the limit is {LIMIT_MS} ms");
    }
    Ok(u8::from(slowest > LIMIT_MS).into())
}
