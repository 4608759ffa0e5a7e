//! The BPF programs that a recording keeps, with their machine code.

mod btf;
mod program;

use std::collections::HashMap;

pub use btf::Btf;
pub use program::{Function, Line, Program};

use crate::records::{Cursor, Features, Record, feature, kind};

#[derive(Debug, Default)]
pub struct Programs {
    pub programs: Vec<Program>,
    /// Some entries could not be read.
    pub is_damaged: bool,
}

impl Programs {
    pub fn of(features: &Features) -> Self {
        Self::parse(
            features.get(feature::BPF_PROG_INFO),
            features.get(feature::BPF_BTF),
        )
    }

    pub fn parse(programs: Option<Cursor>, btfs: Option<Cursor>) -> Self {
        let (mut all, mut by_id) = (Self::default(), HashMap::new());
        let btfs = btfs.map(|section| read_btfs(section, &mut by_id));
        let programs = programs.map(|section| all.read(section, &by_id));
        all.is_damaged |= [btfs, programs].contains(&Some(None));
        all
    }

    fn read(&mut self, mut section: Cursor, btfs: &HashMap<u32, Btf>) -> Option<()> {
        for _ in 0..section.u32()? {
            let (info_bytes, data_bytes) = (section.u32()?, section.u32()?);
            let arrays = section.u64()?;
            let info = section.part(info_bytes.into())?;
            let data = section.bytes(data_bytes.into())?;
            let program = Program::parse(info, arrays, data, |id| btfs.get(&id));
            self.is_damaged |= program.is_none();
            self.programs.extend(program);
        }
        Some(())
    }
}

fn read_btfs<'a>(mut section: Cursor<'a>, by_id: &mut HashMap<u32, Btf<'a>>) -> Option<()> {
    for _ in 0..section.u32()? {
        let (id, bytes) = (section.u32()?, section.u32()?);
        by_id.insert(id, Btf::parse(section.part(bytes.into())?)?);
    }
    Some(())
}

/// The id of the program whose loading a record announces. The `KSYMBOL` records of its functions
/// come just before.
pub fn loaded_program(record: &Record) -> Option<u32> {
    const LOAD: u16 = 1;
    let mut body = record.body;
    let (event, _flags, id) = (body.u16()?, body.u16()?, body.u32()?);
    (record.kind == kind::BPF_EVENT && event == LOAD).then_some(id)
}
