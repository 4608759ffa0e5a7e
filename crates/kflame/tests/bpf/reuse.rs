//! Programs of one name, tag and size that follow each other at one address.

use std::io::Seek;

use kflame_branch::recording::{Recording, TraceInfo};
use kflame_perfdata::Options;
use kflame_perfdata::records::{feature, kind};
use kflame_perfdata::write::{AuxBuffer, Event, Stamp, Writer};

const ADDRESS: u64 = 0xffff_ffff_c000_1000;
const SYMBOL: &[u8] = b"bpf_prog_0000000000000000";

/// An entry of the feature, for a program whose eight bytes of code are all its id.
fn saved(id: u8) -> Vec<u8> {
    const CODE_ADDRESSES_AND_LENGTHS: u64 = 0b11001;
    let mut info = [0; 232];
    // The id and the code's size; one address, at 8; one length, at 16.
    for (offset, value) in [(4, id), (16, 8), (104, 1), (112, 8), (108, 1), (120, 16)] {
        info[offset] = value;
    }
    let head = [232 | 24 << 32, CODE_ADDRESSES_AND_LENGTHS].map(u64::to_le_bytes);
    let data = [[id; 8], ADDRESS.to_le_bytes(), 8u64.to_le_bytes()];
    [head.as_flattened(), &info, data.as_flattened()].concat()
}

#[test]
fn a_trace_reads_the_program_that_lay_there_at_the_time() {
    let events = vec![Event::new("intel_bts", 7, 0)];
    let mut writer = Writer::new(tempfile::tempfile().unwrap(), events).unwrap();
    writer
        .auxtrace_info(TraceInfo::INTEL_BTS, &[7, 0, 0, 0, 0, 0])
        .unwrap();
    writer.auxtrace(AuxBuffer::default(), &[0; 24]).unwrap();
    let at = |time| Stamp {
        time,
        ..Stamp::default()
    };
    for id in 1..=3u64 {
        writer
            .ksymbol(at(100 * id), ADDRESS, 8, SYMBOL, false)
            .unwrap();
        let load = [1 | id << 32, 0].map(u64::to_le_bytes);
        writer
            .stamped(at(100 * id + 1), kind::BPF_EVENT, 0, load.as_flattened())
            .unwrap();
        writer
            .ksymbol(at(100 * id + 50), ADDRESS, 8, SYMBOL, true)
            .unwrap();
    }
    // The second was gone before perf could read it.
    let programs = [vec![2, 0, 0, 0], saved(3), saved(1)].concat();
    writer.set_feature(feature::BPF_PROG_INFO, programs);
    let mut file = writer.finish().unwrap();
    file.rewind().unwrap();

    let (recording, _) = Recording::read(file, None, &Options::default()).unwrap();
    let code_at = |time| {
        let (space, _) = recording.history.space(0, time);
        recording
            .read_code(space, ADDRESS + 6, &mut [0; 4])
            .to_vec()
    };
    let found = [50, 120, 170, 220, 320, 370].map(code_at);
    assert_eq!(found, [&[][..], &[1, 1], &[], &[], &[3, 3], &[]]);
}
