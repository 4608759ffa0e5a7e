use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use kflame_profile::text::printable;
use kflame_profile::{Frame, FrameId, NO_STACK, Profile};
use prost::encoding::{message, string, uint64};
use rustc_hash::{FxHashMap, FxHashSet};

use super::messages::{Function, Label, Line, Location, Mapping, Sample, ValueType, field};
use super::{CUT_LABEL, frames, notes, units};
use crate::names::UNNAMED;

/// Writes all of the profile, gzipped. The samples come last, so a file that is cut off can still
/// be read up to the cut.
pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut writer = Writer {
        frames: profile.by_site().portable_frames(),
        ..Writer::default()
    };
    writer.string("");
    writer.describe(profile);
    let samples = writer.samples(profile.by_site());

    let mut out = GzEncoder::new(out, Compression::default());
    for part in [writer.head, writer.string_table, writer.tables, samples] {
        out.write_all(&part)?;
    }
    out.finish()?.flush()
}

#[derive(Default)]
struct Writer {
    frames: Vec<Frame>,
    strings: FxHashMap<String, u64>,
    /// This and the next two give ids. A string is known by its index.
    mappings: FxHashMap<[u64; 2], u64>,
    functions: FxHashMap<[u64; 3], u64>,
    locations: FxHashMap<Box<[FrameId]>, u64>,
    head: Vec<u8>,
    string_table: Vec<u8>,
    tables: Vec<u8>,
}

impl Writer {
    fn describe(&mut self, profile: &Profile) {
        let mut taken = FxHashSet::default();
        for (index, metric) in profile.metrics().iter().enumerate() {
            // The default is chosen by name, so each needs one of its own.
            let mut name = printable(&metric.to_string()).into_owned();
            if name.is_empty() {
                name = UNNAMED.into();
            }
            while !taken.insert(name.clone()) {
                name += &format!("#{}", index + 1);
            }
            let sample_type = ValueType {
                name: self.string(&name),
                unit: self.string(units::name(metric.unit)),
            };
            message::encode(field::SAMPLE_TYPE, &sample_type, &mut self.head);
            if index == profile.shown_metric {
                uint64::encode(
                    field::DEFAULT_SAMPLE_TYPE,
                    &sample_type.name,
                    &mut self.head,
                );
            }
        }
        let nanos = profile.duration.as_nanos().min(i64::MAX as u128) as u64;
        uint64::encode(field::DURATION_NANOS, &nanos, &mut self.head);

        let mut comments = vec![notes::comment(profile)];
        if !profile.title.is_empty() {
            comments.push(format!("Title: {}", printable(&profile.title)));
        }
        if let losses @ [_, ..] = &profile.losses()[..] {
            comments.push(format!("Not exact: {}", losses.join(", ")));
        }
        let comments: Vec<u64> = comments.iter().map(|it| self.string(it)).collect();
        uint64::encode_packed(field::COMMENT, &comments, &mut self.head);
    }

    fn samples(&mut self, profile: &Profile) -> Vec<u8> {
        let (mut encoded, mut path, mut sample) = (Vec::new(), Vec::new(), Sample::default());
        for node in profile.nodes().filter(|&node| profile.has_value(node)) {
            sample.labels.clear();
            if profile.path(node, &mut path) {
                sample.labels.push(Label {
                    key: self.string(CUT_LABEL.0),
                    text: self.string(CUT_LABEL.1),
                });
            }
            sample.location_ids.clear();
            let mut rest = &path[..];
            loop {
                let is_inlined = |pair: &[FrameId]| self.is_inlined_in(pair[1], pair[0]);
                let start = rest.windows(2).rposition(|pair| !is_inlined(pair));
                let (outer, together) = rest.split_at(start.map_or(0, |it| it + 1));
                sample.location_ids.push(self.location(together));
                rest = outer;
                if rest.is_empty() {
                    break;
                }
            }
            // pprof's values are signed, so the largest are written as several samples.
            let mut values = profile.values(node).to_vec();
            while values.iter().any(|&value| value > 0) {
                sample.values.clear();
                for value in &mut values {
                    let part = i64::try_from(*value).unwrap_or(i64::MAX);
                    sample.values.push(part);
                    *value -= part as u64;
                }
                message::encode(field::SAMPLE, &sample, &mut encoded);
            }
        }
        encoded
    }

    /// The lines of a location share its mapping.
    fn is_inlined_in(&self, frame: FrameId, caller: FrameId) -> bool {
        let (frame, caller) = (&self.frames[frame.index()], &self.frames[caller.index()]);
        frame.inlined && (frame.kind, &frame.module) == (caller.kind, &caller.module)
    }

    /// For a frame and those inlined in it, outermost first, or for an empty stack.
    fn location(&mut self, ids: &[FrameId]) -> u64 {
        if let Some(&id) = self.locations.get(ids) {
            return id;
        }
        let mut together: Vec<Frame> = ids
            .iter()
            .map(|id| self.frames[id.index()].clone())
            .collect();
        let mapping = together.first().map(frames::mapping_name);
        if together.is_empty() {
            together.push(Frame::kernel(NO_STACK));
        }
        let (mapping, site) = (mapping.as_deref(), together[0].site.as_ref());
        let offset = site.and_then(|it| it.place.offset());
        let location = Location {
            id: self.locations.len() as u64 + 1,
            mapping_id: self.mapping(
                mapping.unwrap_or(frames::NO_STACK_MAPPING),
                site.map_or("", |it| &it.build_id),
            ),
            address: offset.or(together[0].offset).unwrap_or(0),
            lines: together
                .iter()
                .rev()
                .map(|frame| self.line(frame))
                .collect(),
        };
        message::encode(field::LOCATION, &location, &mut self.tables);
        self.locations.insert(ids.into(), location.id);
        location.id
    }

    fn mapping(&mut self, name: &str, build_id: &str) -> u64 {
        let (file, id) = (self.string(name), self.mappings.len() as u64 + 1);
        let build_id = self.string(build_id);
        *self.mappings.entry([file, build_id]).or_insert_with(|| {
            // These tell pprof that there is nothing left to symbolise.
            let mapping = Mapping {
                id,
                file,
                build_id,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
                ..Mapping::default()
            };
            message::encode(field::MAPPING, &mapping, &mut self.tables);
            id
        })
    }

    fn line(&mut self, frame: &Frame) -> Line {
        let source = frame.source.as_ref();
        let function = Function {
            id: self.functions.len() as u64 + 1,
            name: self.string(&frames::function_name(frame)),
            system_name: self.string(&frames::system_name(frame)),
            file: self.string(source.map_or("", |it| &it.file)),
        };
        let key = [function.name, function.system_name, function.file];
        let function_id = *self.functions.entry(key).or_insert_with(|| {
            message::encode(field::FUNCTION, &function, &mut self.tables);
            function.id
        });
        Line {
            function_id,
            line: source.map_or(0, |it| it.line.into()),
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let (text, index) = (text.to_owned(), self.strings.len() as u64);
        string::encode(field::STRING, &text, &mut self.string_table);
        self.strings.insert(text, index);
        index
    }
}
