//! Everything in a pprof file, before its parts are joined. They may come in any order.

use std::io::BufRead;

use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
use rustc_hash::FxHashMap;

use super::damaged;
use super::messages::{Function, Location, Mapping, Sample, ValueType, field};
use super::records::{Record, Records};
use crate::{ReadError, limits};

#[derive(Default)]
pub struct Tables {
    pub sample_types: Vec<ValueType>,
    pub mappings: FxHashMap<u64, Mapping>,
    pub locations: FxHashMap<u64, Location>,
    pub functions: FxHashMap<u64, Function>,
    pub comments: Vec<u64>,
    pub duration_nanos: i64,
    pub default_sample_type: u64,
    pub is_cut: bool,
    strings: Vec<Box<str>>,
    /// Still encoded, each after its length, which takes far less room.
    samples: Vec<u8>,
    entries: usize,
}

impl Tables {
    pub fn read(input: &mut dyn BufRead) -> Result<Self, ReadError> {
        let mut tables = Self::default();
        let mut records = Records::new(input);
        loop {
            match records.next()? {
                Record::Bytes(field::SAMPLE, bytes) => {
                    encode_varint(bytes.len() as u64, &mut tables.samples);
                    tables.samples.extend_from_slice(bytes);
                    continue;
                }
                Record::Bytes(tag, bytes) => tables.add_bytes(tag, bytes)?,
                Record::Number(field::COMMENT, index) => tables.comments.push(index),
                Record::Number(field::DURATION_NANOS, nanos) => {
                    tables.duration_nanos = nanos as i64
                }
                Record::Number(field::DEFAULT_SAMPLE_TYPE, index) => {
                    tables.default_sample_type = index;
                }
                Record::Number(..) => {}
                end @ (Record::End | Record::Cut) => {
                    tables.is_cut = matches!(end, Record::Cut);
                    return Ok(tables);
                }
            }
            tables.entries += 1;
            limits::PPROF_ENTRIES.check(tables.entries)?;
        }
    }

    fn add_bytes(&mut self, tag: u32, mut bytes: &[u8]) -> Result<(), ReadError> {
        match tag {
            field::SAMPLE_TYPE => {
                self.sample_types.push(decode(bytes)?);
                limits::METRICS.check(self.sample_types.len())?;
            }
            field::MAPPING => {
                let mapping: Mapping = decode(bytes)?;
                insert(&mut self.mappings, "mapping", mapping.id, mapping)?;
            }
            field::LOCATION => {
                let location: Location = decode(bytes)?;
                limits::DEPTH.check(location.lines.len())?;
                self.entries += location.lines.len().saturating_sub(1);
                insert(&mut self.locations, "location", location.id, location)?;
            }
            field::FUNCTION => {
                let function: Function = decode(bytes)?;
                insert(&mut self.functions, "function", function.id, function)?;
            }
            field::STRING => self.strings.push(String::from_utf8_lossy(bytes).into()),
            field::COMMENT => {
                while !bytes.is_empty() {
                    self.comments
                        .push(decode_varint(&mut bytes).map_err(damaged)?);
                    self.entries += 1;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn string(&self, index: u64) -> Result<&str, ReadError> {
        let found = usize::try_from(index)
            .ok()
            .and_then(|it| self.strings.get(it));
        found
            .map(|it| &**it)
            .ok_or_else(|| missing("string", index))
    }

    pub fn samples(&self) -> impl Iterator<Item = Result<Sample, ReadError>> {
        let mut rest = &self.samples[..];
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| Sample::decode_length_delimited(&mut rest).map_err(damaged))
        })
    }
}

pub fn missing(what: &str, id: u64) -> ReadError {
    damaged(format!("it refers to {what} {id}, which it does not hold"))
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, ReadError> {
    M::decode(bytes).map_err(damaged)
}

fn insert<T>(table: &mut FxHashMap<u64, T>, what: &str, id: u64, item: T) -> Result<(), ReadError> {
    match table.insert(id, item) {
        _ if id == 0 => Err(damaged(format!("a {what} has no id"))),
        Some(_) => Err(damaged(format!("it holds {what} {id} twice"))),
        None => Ok(()),
    }
}
