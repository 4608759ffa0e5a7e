//! What a page is told: all that it does not know yet. `page/message.js` reads it.
//!
//! A message is the length of a JSON header as four bytes, that header, the new nodes, and the
//! columns of each slice that is marked as sent. A node is two varints: how far back its parent
//! is, and its frame.

use kflame_formats::{folded, pprof};
use kflame_profile::text::printable;
use kflame_profile::{CUT_MARK, Frame, NO_STACK, Orientation, Owner, Profile, Rgb};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::progress::Progress;
use super::slice::{Slice, push_varint};
use crate::source::NO_LINES;

/// What a page has from earlier messages.
#[derive(Clone, Copy, Default)]
pub struct Known {
    pub update: u64,
    pub nodes: usize,
    pub frames: usize,
}

#[derive(Serialize)]
struct Header {
    run: Value,
    slices: Vec<Value>,
    frames: Vec<Row>,
    #[serde(rename = "nodeBytes")]
    node_bytes: usize,
}

/// A frame: its index, those of the first frames of its box and of its function, its label, its
/// function's if that differs, its owner, its colour, its file, its line, its names in folded text
/// and in pprof if they are not the label, its mapping in pprof, its offset, and if it is inlined.
#[derive(Serialize)]
struct Row(
    usize,
    usize,
    usize,
    String,
    String,
    usize,
    u32,
    String,
    u32,
    String,
    String,
    String,
    Option<u64>,
    bool,
);

const OWNERS: [(Owner, &str); 5] = [
    (Owner::Nobody, ""),
    (Owner::Driver, "driver"),
    (Owner::Kernel, "kernel"),
    (Owner::Bpf, "BPF"),
    (Owner::User, "user"),
];

pub fn encode(profile: &Profile, progress: &Progress, mut known: Known) -> Vec<u8> {
    if known.update < progress.began {
        known = Known::default();
    }
    if known.update < progress.recoloured {
        known.frames = 0;
    }
    let mut nodes = Vec::new();
    for node in profile.nodes().skip(known.nodes) {
        if let Some((parent, frame)) = profile.parent_and_frame(node) {
            push_varint(&mut nodes, (node.index() - parent.index()) as u64);
            push_varint(&mut nodes, frame.index() as u64);
        }
    }
    let slices = progress.history.slices();
    let is_sent = |slice: &Slice| slice.made > known.update;
    let header = Header {
        run: describe_run(profile, progress),
        slices: (slices.iter().map(|it| describe_slice(it, is_sent(it)))).collect(),
        frames: rows(profile, known.frames),
        node_bytes: nodes.len(),
    };
    let header = serde_json::to_vec(&header).expect("a header has only text for keys");
    let length = (header.len() as u32).to_le_bytes();
    let mut parts = vec![&length[..], &header, &nodes];
    for slice in slices.iter().filter(|slice| is_sent(slice)) {
        parts.extend(slice.columns.iter().map(|column| &column.bytes[..]));
    }
    parts.concat()
}

fn describe_run(profile: &Profile, progress: &Progress) -> Value {
    let metrics = profile.metrics().iter().enumerate().map(|(index, metric)| {
        let pair = profile.pair(index);
        json!({
            "name": printable(&metric.to_string()),
            "unit": format!("{:?}", metric.unit),
            "pprofUnit": pprof::unit_name(metric.unit),
            "caption": profile.caption(index),
            "pair": pair.map(|it| json!({"before": it.before, "after": it.after, "scale": it.scale})),
        })
    });
    let owners =
        OWNERS.map(|(owner, name)| json!({"name": name, "colour": packed(owner.colour(name))}));
    json!({
        "update": progress.update,
        "began": progress.began,
        "ended": progress.ended,
        "wasLive": progress.was_live,
        "title": printable(&profile.title),
        "every": profile.accounting.every,
        "notes": pprof::notes_comment(profile),
        "noLines": NO_LINES,
        "losses": profile.losses(),
        "metrics": metrics.collect::<Vec<_>>(),
        "shownMetric": profile.shown_metric,
        "callers": profile.orientation == Orientation::Callers,
        "owners": owners,
        "marks": ["all", CUT_MARK, NO_STACK],
    })
}

fn describe_slice(slice: &Slice, is_sent: bool) -> Value {
    let columns = || slice.columns.iter();
    json!({
        "after": slice.after,
        "last": slice.last,
        "end": slice.end.as_secs_f64(),
        "hits": slice.hits,
        "totals": columns().map(|it| it.total).collect::<Vec<_>>(),
        "sent": is_sent.then(|| columns().map(|it| it.bytes.len()).collect::<Vec<_>>()),
    })
}

/// The frames from `first_new` on, and those with namesakes, whose numbers may have changed.
fn rows(profile: &Profile, first_new: usize) -> Vec<Row> {
    let (mut boxes, mut functions) = (FxHashMap::default(), FxHashMap::default());
    let mut rows = Vec::new();
    let frames = profile.frames().iter().zip(profile.portable_frames());
    for (index, (frame, portable)) in frames.enumerate() {
        let identity = (&frame.name, &frame.module, frame.namesake, frame.inlined);
        let look = *boxes.entry((identity, frame.offset)).or_insert(index);
        let function = *functions.entry(identity).or_insert(index);
        if index < first_new && portable.name == frame.name {
            continue;
        }
        let owner = profile.owner(frame);
        let label = printable(&portable.label()).into_owned();
        let folded_name = Some(folded::escape(&label)).filter(|it| *it != label);
        let pprof_name = printable(&pprof::function_name(&portable)).into_owned();
        let pprof_name = Some(pprof_name).filter(|it| *it != label);
        let offset = None;
        let function_label = match frame.offset {
            Some(_) => printable(&Frame { offset, ..portable }.label()).into_owned(),
            None => String::new(),
        };
        let source = frame.source.as_ref();
        rows.push(Row(
            index,
            look,
            function,
            label,
            function_label,
            OWNERS.iter().position(|it| it.0 == owner).unwrap_or(0),
            packed(owner.colour(&frame.name)),
            source.map_or(String::new(), |it| printable(&it.file).into_owned()),
            source.map_or(0, |it| it.line),
            folded_name.unwrap_or_default(),
            pprof_name.unwrap_or_default(),
            printable(&pprof::mapping_name(frame)).into_owned(),
            frame.offset,
            frame.inlined,
        ));
    }
    rows
}

fn packed([red, green, blue]: Rgb) -> u32 {
    u32::from_be_bytes([0, red, green, blue])
}
