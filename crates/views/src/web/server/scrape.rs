//! `/debug/pprof/profile`, as Go's programs serve it and continuous profilers scrape it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use kflame_formats::pprof;
use kflame_profile::Profile;
use prost::Message;

use super::http::{Refusal, Response};
use crate::web::Run;
use crate::web::run::has_same_ids;

/// Each keeps a copy of the profile. [`Refusal`] states this and the next.
const MOST_SCRAPES: usize = 8;
const MOST_SECONDS: u64 = 3600;
const LOOK_FOR_CLIENT_EVERY: Duration = Duration::from_millis(250);
/// The metrics of `leaks` and `span` that say how much there is, and not how much has happened.
const LEVELS: [&str; 4] = ["bytes", "objects", "open", "open-weight"];

/// How many are under way.
#[derive(Default)]
pub struct Scrapes(AtomicUsize);

struct Turn<'a>(&'a AtomicUsize);

/// `None` if the path is another.
pub fn query_of(path: &str) -> Option<&str> {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    (path == "debug/pprof/profile").then_some(query)
}

impl Scrapes {
    pub fn answer(&self, run: &Run, query: &str, client: &TcpStream) -> Result<Response, Refusal> {
        let length = length_in(query)?;
        let _turn = Turn(&self.0);
        if self.0.fetch_add(1, Ordering::SeqCst) >= MOST_SCRAPES {
            return Err(Refusal::Busy);
        }
        let first = run.fresh();
        let (began, has_ended) = (Instant::now(), first.progress.ended);
        let is_file = has_ended && first.progress.update == 1;
        let start = first.profile.ok_or(Refusal::NoWindow)?;
        let profile = match length {
            Some(_) if has_ended && !is_file => return Err(Refusal::NoWindow),
            Some(length) if !is_file => {
                drop(first.progress);
                wait_until(began + length, run, client)?;
                let end = run.fresh().profile.ok_or(Refusal::NoWindow)?;
                Arc::new(window(&start, &end).ok_or(Refusal::NoWindow)?)
            }
            _ => start,
        };
        let body = encode(&profile, first.published.filter(|_| !is_file));
        Ok(Response::data(body.expect("memory takes any write")))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

fn length_in(query: &str) -> Result<Option<Duration>, Refusal> {
    let seconds = query.split('&').find_map(|it| it.strip_prefix("seconds="));
    let length = |text: &str| match text.parse() {
        Ok(seconds @ 1..=MOST_SECONDS) => Ok(Duration::from_secs(seconds)),
        _ => Err(Refusal::Seconds),
    };
    seconds.map(length).transpose()
}

/// Or until the run ends. A client that has given up must not keep its turn.
fn wait_until(end: Instant, run: &Run, client: &TcpStream) -> Result<(), Refusal> {
    while let Some(left) = end.checked_duration_since(Instant::now())
        && !run.ends_within(left.min(LOOK_FOR_CLIENT_EVERY))
    {
        let flags = rustix::net::RecvFlags::DONTWAIT;
        match rustix::net::recv(client, &mut [0; 256], flags).map_err(io::Error::from) {
            Ok((1.., _)) => {}
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => return Err(Refusal::TooSlow),
        }
    }
    Ok(())
}

/// What has happened between two states. A level is as it stands at the end: the stacks that rose
/// would add up to a growth that never took place.
fn window(start: &Profile, end: &Profile) -> Option<Profile> {
    let between = |start: &Profile, end: &Profile| {
        // Nothing can have another id in a profile without values.
        let mut window =
            (start.stack_count() == 0 || has_same_ids(start, end)).then(|| end.since(start))?;
        let metrics = end.metrics().iter().enumerate();
        for (index, _) in metrics.filter(|(_, it)| LEVELS.contains(&&*it.name)) {
            for (node, value) in end.stacks(index) {
                window.set(node, index, value);
            }
        }
        Some(window)
    };
    let mut window = between(start, end)?;
    if !std::ptr::eq(end, end.by_site())
        && let Some(stacks) = between(start.by_site(), end.by_site())
    {
        window.set_by_site(Arc::new(stacks));
    }
    Some(window)
}

/// The fields of pprof's `Profile` that scrapers file a profile under, and that saved files lack.
#[derive(Message)]
struct Stamp {
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<PeriodType>,
    #[prost(uint64, tag = "12")]
    period: u64,
}

#[derive(Message)]
struct PeriodType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

fn encode(profile: &Profile, time: Option<SystemTime>) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    pprof::write(profile, &mut packed)?;
    let Some(time) = time else { return Ok(packed) };
    let mut plain = Vec::new();
    GzDecoder::new(&packed[..]).read_to_end(&mut plain)?;
    // Protobuf messages are merged by putting one after the other.
    let name = Stamp::decode(&plain[..])?.strings.len() as u64;
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    let stamp = Stamp {
        strings: vec!["events".into(), "count".into()],
        time_nanos: since_epoch.unwrap_or_default().as_nanos() as u64,
        period_type: Some(PeriodType {
            name,
            unit: name + 1,
        }),
        period: 1,
    };
    plain.extend(stamp.encode_to_vec());
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(&plain)?;
    out.finish()
}
