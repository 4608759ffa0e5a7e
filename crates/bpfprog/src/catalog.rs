//! The programs of this kernel, or of a recording.

use std::collections::HashSet;
use std::fs::File;

use anyhow::{Context, ensure};
use kflame_capture::HeldProgram;
use kflame_perfdata::bpf::{Btf, Program, Programs};
use kflame_perfdata::records::{ByteOrder, Cursor, Features, Mode, Reader, in_time_order, kind};
use kflame_perfdata::sideband::Machine;

pub const HIDDEN: &str = "the kernel hides its code and addresses\n  \
                          run as root, with the sysctl kernel.kptr_restrict at 0 or 1";

pub fn loaded() -> anyhow::Result<Vec<Program>> {
    let mut programs = Vec::new();
    for id in HeldProgram::ids_after(0)? {
        programs.extend(HeldProgram::open(id)?.as_ref().map(read).transpose()?);
    }
    Ok(programs)
}

pub fn read(held: &HeldProgram) -> anyhow::Result<Program> {
    let it = held.describe()?;
    let order = match cfg!(target_endian = "little") {
        true => ByteOrder::Little,
        false => ByteOrder::Big,
    };
    let btf = Btf::parse(Cursor::new(&it.btf, order));
    Program::parse(Cursor::new(&it.info, order), it.arrays, &it.data, |_| {
        btf.as_ref()
    })
    .with_context(|| {
        format!(
            "cannot make sense of the kernel's account of program {}",
            held.id
        )
    })
}

pub struct Recorded {
    pub programs: Vec<Program>,
    pub machine: Machine,
    pub features: Features,
}

impl Recorded {
    pub fn open(file: File) -> anyhow::Result<Self> {
        let recorded = Self::read(file)?;
        ensure!(
            !recorded.programs.is_empty(),
            "it holds no BPF programs\n  \
             `perf record` saves them when it runs as root and writes to a file, not a pipe"
        );
        Ok(recorded)
    }

    fn read(file: File) -> Result<Self, kflame_perfdata::Error> {
        let mut reader = match file.metadata()?.is_file() {
            true => Reader::open(file)?,
            false => Reader::open_pipe(file)?,
        };
        let mut machine = Machine::new(&reader.header().features);
        let mut symbols = HashSet::new();
        in_time_order(&mut reader, |_, mut record| {
            if machine.apply(&record)? && record.kind == kind::KSYMBOL {
                let start = record.body.u64();
                let mapping = start.and_then(|it| machine.mapping_at(Mode::Kernel, 0, it));
                symbols.extend(mapping.map(|it| (it.start, machine.image(it.image).name())));
            }
            Ok(())
        })?;
        if let Some(damage) = reader.damage() {
            log::warn!("{damage}");
        }
        let features = reader.into_header().features;
        let Programs {
            mut programs,
            is_damaged,
        } = Programs::of(&features);
        if is_damaged {
            log::warn!("the recording's BPF programs are damaged, so some may be missing");
        }
        // perf and older kernels name a main function by its own tag. The profile will too.
        for main in programs
            .iter_mut()
            .filter_map(|it| it.functions.first_mut())
        {
            let symbol = main.symbol().replacen(&main.tag, &main.own_tag, 1);
            if symbols.contains(&(main.address, symbol)) {
                main.tag.clone_from(&main.own_tag);
            }
        }
        programs.sort_by_key(|it| it.id);
        Ok(Self {
            programs,
            machine,
            features,
        })
    }
}
