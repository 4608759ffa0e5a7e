//! What it takes to start a tracer, and to leave it running with nothing to count.
//!
//! Each tracer runs `cat` as its command, on a pipe that holds one line. The line comes back once the
//! tracer has attached, and closing the pipe ends the tracer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::hit_cost::{Place, prepare_namespaces};
use super::measurer::Measurer;
use super::{peer, usage};
use crate::process::Tethered;

const ECHO: &str = "the command has started";
const PACKETS: u64 = 100;
const IDLE_TIME: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct MeasureArgs {
    place: Place,
    /// The folder with kflame
    programs: PathBuf,
}

pub fn run(places: &[String], measurer: &Measurer) -> Result<()> {
    places
        .iter()
        .try_for_each(|place| measurer.at(place, &["measure-start"]))
}

struct Figures {
    attach_ms: f64,
    /// Attaching, and then ending.
    whole_ms: f64,
    peak_mib: f64,
    maps_mib: f64,
    idle_percent: f64,
}

/// Runs in the guest or in namespaces, and prints the table.
pub fn measure(MeasureArgs { place, programs }: MeasureArgs) -> Result<()> {
    let pid = std::process::id().to_string();
    let mut ours = Command::new(programs.join("kflame"));
    let (rounds, probe) = match place {
        Place::Guest => {
            ours.args(["callers", "loopback_xmit"]);
            (1, "kprobe:loopback_xmit".to_owned())
        }
        Place::Native => {
            prepare_namespaces()?;
            ours.args(["callers", "tp:net:net_dev_queue", "--pid", &pid]);
            (9, format!("tracepoint:net:net_dev_queue /pid == {pid}/"))
        }
    };
    ours.args(["-o", "stacks.folded", "--", "/bin/cat"]);
    let mut peer = peer::bpftrace();
    let program = format!("{probe} {{ @[kstack(32)] = count(); }}");
    peer.args(["-e", &program, "-c", "/bin/cat"]);

    // The idle runs also bring both tools' files into the cache.
    let mut tools = [ours, peer];
    let mut best = Vec::new();
    for tool in &mut tools {
        best.push(trace(tool, place, IDLE_TIME)?);
    }
    for _ in 0..rounds {
        for (tool, best) in tools.iter_mut().zip(&mut best) {
            let run = trace(tool, place, Duration::ZERO)?;
            best.attach_ms = best.attach_ms.min(run.attach_ms);
            best.whole_ms = best.whole_ms.min(run.whole_ms);
            best.peak_mib = best.peak_mib.max(run.peak_mib);
        }
    }
    print(&best[0], &best[1]);
    Ok(())
}

fn print(ours: &Figures, peer: &Figures) {
    let release = super::peer::running_release();
    println!("\nStarting on {release}");
    println!("{:<24} {:>9} {:>9}  ratio", "", "kflame", "bpftrace");
    for (name, ours, peer) in [
        ("ms to attach", ours.attach_ms, peer.attach_ms),
        ("ms to attach and end", ours.whole_ms, peer.whole_ms),
        ("peak resident MiB", ours.peak_mib, peer.peak_mib),
        ("MiB of BPF maps", ours.maps_mib, peer.maps_mib),
    ] {
        println!("{name:<24} {ours:>9.1} {peer:>9.1} {:>6.2}", ours / peer);
    }
    let (name, ours, peer) = ("% of a CPU when idle", ours.idle_percent, peer.idle_percent);
    println!("{name:<24} {ours:>9.3} {peer:>9.3}\n");
}

/// One run, which fails unless the tracer counts every packet sent once it has attached.
fn trace(tracer: &mut Command, place: Place, idle: Duration) -> Result<Figures> {
    let folder = tempfile::tempdir()?;
    let file = |name| folder.path().join(name);
    tracer.current_dir(&folder).stdin(Stdio::piped());
    tracer.stdout(Stdio::piped());
    tracer.stderr(File::create(file("stderr"))?);
    let complaint = || fs::read_to_string(file("stderr")).unwrap_or_default();

    let started = Instant::now();
    let mut tool = Tethered::spawn(tracer)?;
    let pid = tool.0.id();
    let mut input = tool.0.stdin.take().context("no pipe to the tracer")?;
    let mut output = BufReader::new(tool.0.stdout.take().context("no pipe from the tracer")?);
    // A tracer that has died already says why below.
    let _ = writeln!(input, "{ECHO}");
    let echoed = (output.by_ref().lines().map_while(Result::ok)).any(|line| line.contains(ECHO));
    let waited = started.elapsed();
    ensure!(echoed, "{}", complaint().trim());
    let attaching = match place {
        Place::Native => waited,
        // There the clock also runs while the host looks for files.
        Place::Guest => usage::cpu_time(pid)?,
    };

    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    for _ in 0..PACKETS {
        socket.send_to(&[0], socket.local_addr()?)?;
    }
    // By then the packets' stacks have been drawn.
    thread::sleep(idle / 2);
    let (busy, since) = (usage::cpu_time(pid)?, Instant::now());
    thread::sleep(idle);
    let idle_share = (usage::cpu_time(pid)? - busy).div_duration_f64(since.elapsed());
    let map_bytes = map_bytes(pid)?;

    let ended = Instant::now();
    drop(input);
    let usage = usage::wait(pid).with_context(complaint)?;
    let whole = match place {
        Place::Native => attaching + ended.elapsed(),
        Place::Guest => usage::cpu_time_of(&usage),
    };

    let mut stacks = fs::read_to_string(file("stacks.folded")).unwrap_or_default();
    output.read_to_string(&mut stacks)?;
    // That is how bpftrace lists the hits that it could not unwind.
    let unwound = stacks.lines().filter(|it| !it.starts_with("@[]"));
    let counts = unwound.filter_map(|it| it.rsplit_once(' '));
    let counted: u64 = counts.filter_map(|it| it.1.parse::<u64>().ok()).sum();
    ensure!(
        counted == PACKETS,
        "{tracer:?} counted {counted} of {PACKETS} packets"
    );
    Ok(Figures {
        attach_ms: attaching.as_secs_f64() * 1e3,
        whole_ms: whole.as_secs_f64() * 1e3,
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
        maps_mib: map_bytes as f64 / f64::from(1 << 20),
        idle_percent: idle_share * 100.0,
    })
}

/// What the kernel says that the process's maps take. Before Linux 6.4 that is only an estimate.
fn map_bytes(pid: u32) -> Result<u64> {
    let mut by_id = BTreeMap::new();
    for descriptor in fs::read_dir(Path::new("/proc").join(format!("{pid}/fdinfo")))? {
        let text = fs::read_to_string(descriptor?.path()).unwrap_or_default();
        let field = |name| {
            let value = text.lines().find_map(|line| line.strip_prefix(name))?;
            value.trim().parse::<u64>().ok()
        };
        by_id.extend(field("map_id:").zip(field("memlock:")));
    }
    Ok(by_id.values().sum())
}
