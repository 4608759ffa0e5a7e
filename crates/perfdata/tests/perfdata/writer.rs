//! Writes recordings of one `cpu-clock` event, in either byte order.

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;
pub const IN_KERNEL: u64 = -128_i64 as u64;
pub const IN_USER: u64 = -512_i64 as u64;

/// Every record is of this task.
const PID: u32 = 7;

#[derive(Clone, Copy)]
pub enum Field<'a> {
    U16(u16),
    U32(u32),
    U64(u64),
    Bytes(&'a [u8]),
    Text(&'a str),
}
use Field::{Bytes, Text, U16, U32, U64};

#[derive(Default)]
pub struct Writer {
    big_endian: bool,
    pub data: Vec<u8>,
    build_ids: Vec<u8>,
}

impl Writer {
    pub fn big_endian() -> Self {
        Self {
            big_endian: true,
            ..Self::default()
        }
    }

    fn encode(&self, fields: &[Field]) -> Vec<u8> {
        let number = |value: u64, size: usize| match self.big_endian {
            true => value.to_be_bytes()[8 - size..].to_vec(),
            false => value.to_le_bytes()[..size].to_vec(),
        };
        let encode = |field: &Field| match *field {
            U16(value) => number(value.into(), 2),
            U32(value) => number(value.into(), 4),
            U64(value) => number(value, 8),
            Bytes(bytes) => bytes.to_vec(),
            Text(text) => [text.as_bytes(), &[0; 8][text.len() % 8..]].concat(),
        };
        fields.iter().flat_map(encode).collect()
    }

    fn framed(&self, kind: u32, misc: u16, fields: &[Field]) -> Vec<u8> {
        let body = self.encode(fields);
        self.encode(&[
            U32(kind),
            U16(misc),
            U16(8 + body.len() as u16),
            Bytes(&body),
        ])
    }

    pub fn raw(&mut self, kind: u32, misc: u16, fields: &[Field]) -> &mut Self {
        self.data.extend(self.framed(kind, misc, fields));
        self
    }

    pub fn stamped(&mut self, time: u64, kind: u32, misc: u16, fields: &[Field]) -> &mut Self {
        self.raw(
            kind,
            misc,
            &[fields, &[U32(PID), U32(PID), U64(time)]].concat(),
        )
    }

    pub fn comm(&mut self, time: u64, name: &str) -> &mut Self {
        self.stamped(time, 3, USER, &[U32(PID), U32(PID), Text(name)])
    }

    /// `place` is the start, the size and the offset.
    pub fn map(&mut self, time: u64, mode: u16, place: [u64; 3], path: &str) -> &mut Self {
        let fields = [&[U32(PID), U32(PID)], &place.map(U64)[..], &[Text(path)]].concat();
        self.stamped(time, 1, mode, &fields)
    }

    pub fn kernel_at(&mut self, start: u64) -> &mut Self {
        self.map(
            0,
            KERNEL,
            [start, 0x100_0000, start],
            "[kernel.kallsyms]_text",
        )
    }

    pub fn ksymbol(&mut self, time: u64, start: u64, flags: u16, name: &str) -> &mut Self {
        self.stamped(
            time,
            17,
            0,
            &[U64(start), U32(0x100), U16(1), U16(flags), Text(name)],
        )
    }

    /// Its period is 250.
    pub fn sample(&mut self, time: u64, chain: &[u64]) -> &mut Self {
        let mut fields = vec![U64(chain[1]), U32(PID), U32(PID), U64(time), U64(250)];
        fields.push(U64(chain.len() as u64));
        fields.extend(chain.iter().copied().map(U64));
        self.raw(9, USER, &fields)
    }

    pub fn round(&mut self) -> &mut Self {
        self.raw(68, 0, &[])
    }

    pub fn build_id(&mut self, mode: u16, path: &str, id: &[u8]) -> &mut Self {
        let fields = [
            U32(u32::MAX),
            Bytes(id),
            Bytes(&[0; 24][id.len()..]),
            Text(path),
        ];
        self.build_ids.extend(self.framed(0, mode, &fields));
        self
    }

    pub fn file(&self) -> Vec<u8> {
        const IP_TID_TIME_CALLCHAIN_PERIOD: u64 = 0x127;
        const BUILD_ID_AND_HOSTNAME: u64 = 0b1100;
        let sample_id_all = 1 << if self.big_endian { 63 - 18 } else { 18 };
        let host = self.encode(&[U32(16), Text("elsewhere")]);
        let (data, ids) = (self.data.len() as u64, self.build_ids.len() as u64);
        let features = 184 + data + 32;
        let words = |words: &[u64]| self.encode(&Vec::from_iter(words.iter().copied().map(U64)));
        [
            words(&[
                u64::from_le_bytes(*b"PERFILE2"),
                104,
                80,
                104,
                80,
                184,
                data,
                0,
                0,
            ]),
            words(&[BUILD_ID_AND_HOSTNAME, 0, 0, 0]),
            self.encode(&[U32(1), U32(64)]),
            words(&[
                0,
                250,
                IP_TID_TIME_CALLCHAIN_PERIOD,
                0,
                sample_id_all,
                0,
                0,
                0,
                0,
            ]),
            self.data.clone(),
            words(&[features, ids, features + ids, host.len() as u64]),
            self.build_ids.clone(),
            host,
        ]
        .concat()
    }
}
