//! The readers, and the writers.

mod folded_text;
mod foreign;
mod function_graph;
mod google_pprof;
mod other_readers;
mod perf_script;
mod properties;
mod refusals;
mod saved;
mod stack_maps;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use kflame_formats::{Opened, folded, pprof, read};
use kflame_profile::{Frame, Profile};

fn open(bytes: impl AsRef<[u8]>) -> Opened {
    read(bytes.as_ref()).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let text = read(bytes.as_ref()).expect_err("a refusal").to_string();
    assert!(text.contains("\n  "), "no next step in: {text}");
    text
}

fn folded_of(profile: &Profile) -> String {
    let mut text = Vec::new();
    folded::write(profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The folded text of the metric with this name.
fn metric_of(profile: &Profile, name: &str) -> String {
    let index = profile
        .metrics()
        .iter()
        .position(|it| it.to_string() == name);
    let mut profile = profile.clone();
    profile.shown_metric = index.expect(name);
    folded_of(&profile)
}

fn pprof_of(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    pprof::write(profile, &mut bytes).unwrap();
    bytes
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let mut decoder = flate2::read::GzDecoder::new(bytes);
    decoder.read_to_end(&mut plain).unwrap();
    plain
}

fn add(profile: &mut Profile, frames: &[Frame], cut: bool, values: &[u64]) {
    let ids: Vec<_> = frames.iter().map(|it| profile.intern(it.clone())).collect();
    let node = profile.stack(&ids, cut);
    for (metric, &value) in values.iter().enumerate() {
        profile.add(node, metric, value);
    }
}

/// All of a profile but the numbering of its frames and nodes.
fn contents(profile: &Profile) -> String {
    let (frames, mut path) = (profile.portable_frames(), Vec::new());
    let mut stacks = BTreeMap::new();
    for node in profile.nodes().filter(|&node| profile.has_value(node)) {
        let cut = profile.path(node, &mut path);
        let stack: Vec<_> = path.iter().map(|id| &frames[id.index()]).collect();
        stacks.insert(format!("{cut} {stack:?}"), profile.values(node));
    }
    let run = (&profile.title, profile.duration, &profile.accounting);
    let view = (profile.shown_metric, profile.orientation, &profile.driver);
    let costs = (&profile.call_costs, &profile.comparison);
    format!("{:?}", (profile.metrics(), run, view, costs, stacks))
}
