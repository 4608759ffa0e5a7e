//! Timelines in the trace-event JSON format, which Perfetto and Chrome's tools open.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};

use kflame_profile::text::printable;
use serde_json::Value;

/// A stretch of one thread's time. Viewers nest slices by their times, so a slice must be written
/// before those that it contains and that have the same times.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub pid: u32,
    pub tid: u32,
    /// The first name given for a thread names its track.
    pub thread: &'a str,
    pub name: &'a str,
    pub start_ns: u64,
    pub end_ns: u64,
    pub asleep: bool,
    /// Some of what happened inside it was not recorded.
    pub cut: bool,
}

/// Viewers read times as doubles, which lose nanoseconds after 100 days of uptime. Slices that
/// touch then overlap, and Perfetto drops them. So whole millions of seconds are taken off.
const ORIGIN_STEP_NS: u64 = 1_000_000_000_000_000;
/// A day. No slice starts this long before the first that is written.
const ORIGIN_MARGIN_NS: u64 = 86_400_000_000_000;

/// Writes a complete event for each slice, on one track for each thread.
pub struct Writer<W> {
    out: W,
    named: HashSet<(u32, u32)>,
    origin_ns: Option<u64>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        let named = HashSet::new();
        Ok(Self {
            out,
            named,
            origin_ns: None,
        })
    }

    pub fn add(&mut self, slice: Slice) -> io::Result<()> {
        let earliest = slice.start_ns.saturating_sub(ORIGIN_MARGIN_NS);
        let origin_ns = *(self.origin_ns).get_or_insert(earliest - earliest % ORIGIN_STEP_NS);
        // A thread without timestamps has a clock of its own, which starts at 0.
        let start_ns = (slice.start_ns.checked_sub(origin_ns)).unwrap_or(slice.start_ns);
        let (Self { out, named, .. }, Slice { pid, tid, .. }) = (self, slice);
        writeln!(out, "{}", if named.is_empty() { "" } else { "," })?;
        if named.insert((pid, tid)) {
            writeln!(
                out,
                r#"{{"ph":"M","name":"thread_name","cat":"__metadata","pid":{pid},"tid":{tid},"ts":0,"args":{{"name":{}}}}},"#,
                quoted(slice.thread)
            )?;
        }
        write!(
            out,
            r#"{{"ph":"X","name":{},"cat":"{}","pid":{pid},"tid":{tid},"ts":{},"dur":{},"args":{{{}}}}}"#,
            quoted(slice.name),
            if slice.asleep { "sleep" } else { "call" },
            Microseconds(start_ns),
            Microseconds(slice.end_ns.saturating_sub(slice.start_ns)),
            if slice.cut { r#""cut":true"# } else { "" },
        )
    }

    pub fn finish(mut self) -> io::Result<W> {
        writeln!(self.out, "\n]}}").map(|()| self.out)
    }
}

pub fn write<'a>(slices: impl IntoIterator<Item = Slice<'a>>, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out)?;
    slices.into_iter().try_for_each(|it| writer.add(it))?;
    writer.finish().map(drop)
}

fn quoted(name: &str) -> Value {
    printable(name).into()
}

/// Nanoseconds in the format's unit, without the rounding of a float.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_json_parser_reads_back_every_slice(
            given in prop::collection::vec(
                ("[a-z\"\\\\\x1b\né]{0,6}", 0..3u32, 0..1u64 << 46, 0..1u64 << 36, any::<bool>()),
                0..8,
            )
        ) {
            let slices = given.iter().map(|&(ref name, tid, start_ns, length, asleep)| Slice {
                pid: 1,
                tid,
                thread: name,
                name,
                start_ns,
                end_ns: start_ns + length,
                asleep,
                cut: !asleep,
            });
            let mut bytes = Vec::new();
            write(slices.clone(), &mut bytes).unwrap();
            let file: Value = serde_json::from_slice(&bytes).unwrap();
            let (complete, tracks): (Vec<_>, Vec<_>) =
                file["traceEvents"].as_array().unwrap().iter().partition(|it| it["ph"] == "X");

            let threads: HashSet<_> = slices.clone().map(|slice| slice.tid).collect();
            prop_assert_eq!((complete.len(), tracks.len()), (given.len(), threads.len()));
            for (event, slice) in complete.into_iter().zip(slices) {
                let ns = |key| (event[key].as_f64().unwrap() * 1e3).round() as u64;
                prop_assert_eq!((ns("ts"), ns("ts") + ns("dur")), (slice.start_ns, slice.end_ns));
                prop_assert_eq!(event["name"].as_str().unwrap(), printable(slice.name));
                prop_assert_eq!(event["cat"] == "sleep", slice.asleep);
                prop_assert_eq!(event["args"]["cut"] == true, slice.cut);
            }
        }
    }
}
