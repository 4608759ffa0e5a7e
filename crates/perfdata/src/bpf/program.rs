//! One program, from the kernel's `struct bpf_prog_info` and the arrays that it points to.

use std::ops::Range;

use super::Btf;
use crate::records::Cursor;

/// By `enum bpf_prog_type`, as libbpf and bpftool spell them.
const TYPES: &str = "unspec socket_filter kprobe sched_cls sched_act tracepoint xdp perf_event \
    cgroup_skb cgroup_sock lwt_in lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg \
    raw_tracepoint cgroup_sock_addr lwt_seg6local lirc_mode2 sk_reuseport flow_dissector \
    cgroup_sysctl raw_tracepoint_writable cgroup_sockopt tracing struct_ops ext lsm sk_lookup \
    syscall netfilter";

/// Where `struct bpf_prog_info` has its fields.
mod field {
    pub const TYPE: usize = 0;
    pub const ID: usize = 4;
    pub const TAG: usize = 8;
    pub const CODE_BYTES: usize = 16;
    pub const NAME: usize = 64;
    pub const BTF_ID: usize = 128;
    pub const FUNCTION_INFO_BYTES: usize = 132;
    pub const LINE_INFO_BYTES: usize = 172;
}

/// perf's bit for an array, and where the structure has its place and its count.
struct Array(u32, usize, usize);

const CODE: Array = Array(0, 24, field::CODE_BYTES);
const ADDRESSES: Array = Array(3, 112, 104);
const LENGTHS: Array = Array(4, 120, 108);
const FUNCTION_INFO: Array = Array(5, 136, 144);
const LINE_INFO: Array = Array(6, 152, 148);
const LINE_ADDRESSES: Array = Array(7, 160, 168);
const TAGS: Array = Array(8, 184, 180);

#[derive(Clone, Debug)]
pub struct Program {
    pub id: u32,
    /// In full where there is BTF: the kernel keeps 15 bytes. It may be empty.
    pub name: String,
    /// A hash of the instructions, in hex. Different programs can share one.
    pub tag: String,
    pub kind: String,
    /// The size of the machine code, even if that is hidden.
    pub code_bytes: u32,
    /// The main function, then the sub-programs. An interpreted program has none.
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// As in its symbol, where the main function has the whole program's.
    pub tag: String,
    /// That of its own instructions alone.
    pub own_tag: String,
    /// 0 if the kernel hid it.
    pub address: u64,
    pub length: u32,
    /// Empty if the kernel hid it.
    pub code: Vec<u8>,
    /// By offset.
    pub lines: Vec<Line>,
}

/// The source of the code from an offset on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub offset: u32,
    pub file: String,
    pub number: u32,
    pub text: String,
}

impl Function {
    /// As frames are named.
    pub fn symbol(&self) -> String {
        match self.name.as_str() {
            "" => format!("bpf_prog_{}", self.tag),
            name => format!("bpf_prog_{}_{name}", self.tag),
        }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.length.into())
    }
}

struct Fields<'a> {
    info: Cursor<'a>,
    arrays: u64,
    data: &'a [u8],
}

impl<'a> Fields<'a> {
    fn at(&self, offset: usize) -> Cursor<'a> {
        let rest = self.info.rest.get(offset..);
        Cursor::new(rest.unwrap_or_default(), self.info.order)
    }

    /// An older kernel's structure is shorter.
    fn number(&self, offset: usize) -> u32 {
        self.at(offset).u32().unwrap_or(0)
    }

    /// Empty if it was not kept, and `None` if it is damaged.
    fn array(&self, Array(bit, place, count): Array, item_bytes: u32) -> Option<Cursor<'a>> {
        let mut data = Cursor::new(self.data, self.info.order);
        let bytes = u64::from(self.number(count)) * u64::from(item_bytes);
        if self.arrays >> bit & 1 == 0 || bytes == 0 {
            return data.part(0);
        }
        data.bytes(self.at(place).u64()?)?;
        data.part(bytes)
    }
}

impl Program {
    /// In `info`, the place of each array that `arrays` has a bit for is an offset into `data`.
    pub fn parse<'a>(
        info: Cursor,
        arrays: u64,
        data: &[u8],
        btf_by_id: impl FnOnce(u32) -> Option<&'a Btf<'a>>,
    ) -> Option<Self> {
        let fields = Fields { info, arrays, data };
        let kind = fields.number(field::TYPE);
        let known_kind = TYPES.split(' ').nth(kind as usize);
        let mut program = Self {
            id: fields.number(field::ID),
            name: fields.at(field::NAME).part(16)?.text(),
            tag: next_tag(&mut fields.at(field::TAG))?,
            kind: known_kind.map_or_else(|| format!("type_{kind}"), Into::into),
            code_bytes: fields.number(field::CODE_BYTES),
            functions: Vec::new(),
        };
        let btf = btf_by_id(fields.number(field::BTF_ID));
        program.read_functions(&fields, btf)?;
        if let Some(btf) = btf {
            program.read_lines(&fields, btf)?;
        }
        Some(program)
    }

    fn read_functions(&mut self, fields: &Fields, btf: Option<&Btf>) -> Option<()> {
        let info_bytes = fields.number(field::FUNCTION_INFO_BYTES);
        let mut infos = fields.array(FUNCTION_INFO, info_bytes)?;
        let (mut code, mut tags) = (fields.array(CODE, 1)?, fields.array(TAGS, 8)?);
        let (mut addresses, mut lengths) = (fields.array(ADDRESSES, 8)?, fields.array(LENGTHS, 4)?);
        let has_code = !code.rest.is_empty();
        while let Some(length) = lengths.u32().filter(|&it| it > 0) {
            let is_main = self.functions.is_empty();
            let name = infos.part(info_bytes.into()).and_then(|mut info| {
                let (_first_instruction, id) = (info.u32()?, info.u32()?);
                btf?.type_name(id)
            });
            if let Some(name) = name
                .as_ref()
                .filter(|it| it.starts_with(&self.name) && is_main)
            {
                self.name.clone_from(name);
            }
            let code = code.bytes(if has_code { length.into() } else { 0 })?;
            let own_tag = next_tag(&mut tags).unwrap_or_else(|| self.tag.clone());
            self.functions.push(Function {
                // The kernel's name for a sub-program without BTF.
                name: name.unwrap_or_else(|| if is_main { &self.name } else { "F" }.into()),
                tag: if is_main { &self.tag } else { &own_tag }.clone(),
                own_tag,
                address: addresses.u64().unwrap_or(0),
                length,
                code: code.into(),
                lines: Vec::new(),
            });
        }
        Some(())
    }

    /// The lines come function by function, each in the order of its code.
    fn read_lines(&mut self, fields: &Fields, btf: &Btf) -> Option<()> {
        const COLUMN_BITS: u32 = 10;
        let info_bytes = fields.number(field::LINE_INFO_BYTES);
        let mut infos = fields.array(LINE_INFO, info_bytes)?;
        let mut addresses = fields.array(LINE_ADDRESSES, 8)?.words().peekable();
        for function in self.functions.iter_mut().filter(|it| it.address != 0) {
            let within = function.addresses();
            while let Some(address) = addresses.next_if(|it| within.contains(it)) {
                let mut info = infos.part(info_bytes.into())?;
                let (_instruction, file, text) = (info.u32()?, info.u32()?, info.u32()?);
                function.lines.push(Line {
                    offset: (address - within.start) as u32,
                    file: btf.text(file)?,
                    number: info.u32()? >> COLUMN_BITS,
                    text: btf.text(text)?.trim().into(),
                });
            }
            function.lines.sort_by_key(|it| it.offset);
        }
        Some(())
    }
}

fn next_tag(from: &mut Cursor) -> Option<String> {
    let tag = u64::from_be_bytes(*from.bytes(8)?.first_chunk()?);
    Some(format!("{tag:016x}"))
}
