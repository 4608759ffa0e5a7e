//! Saved programs that are cut off or corrupt.

use std::fs::File;

use kflame_branch::disassembly::Isa;
use kflame_perfdata::bpf::Programs;
use kflame_perfdata::records::{Cursor, Header, Reader, feature};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::{ARM64, shared};

fn header() -> Option<Header> {
    let file = File::open(shared(ARM64)?).unwrap();
    Some(Reader::open(file).unwrap().into_header())
}

#[test]
fn a_cut_section_is_reported_and_gives_its_whole_programs() {
    let Some(header) = header() else { return };
    let whole = header.features.get(feature::BPF_PROG_INFO).unwrap();
    let mut counts = Vec::new();
    for length in (0..whole.rest.len()).step_by(29) {
        let cut = Programs::parse(Some(Cursor::new(&whole.rest[..length], whole.order)), None);
        assert!(cut.is_damaged, "{length}");
        counts.push(cut.programs.len());
    }
    counts.dedup();
    assert_eq!(counts, Vec::from_iter(0..14));
    assert!(!Programs::of(&header.features).is_damaged);
}

#[test]
fn whatever_is_overwritten_each_byte_of_code_is_listed_once() {
    let Some(header) = header() else { return };
    let sections =
        [feature::BPF_PROG_INFO, feature::BPF_BTF].map(|it| header.features.get(it).unwrap().rest);
    let value = prop_oneof![Just(0), Just(u32::MAX), 0..300u32, any::<u32>()];
    let changes = prop::collection::vec((0..2usize, any::<Index>(), any::<bool>(), value), 1..12);
    let mut runner = TestRunner::new(ProptestConfig::with_cases(500));
    let outcome = runner.run(&changes, |changes| {
        let mut sections = sections.map(Vec::from);
        for (section, place, near_start, value) in changes {
            let bytes = &mut sections[section];
            let at = place.index(if near_start { 260 } else { bytes.len() - 4 }) & !3;
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
        }
        let [programs, btfs] = sections
            .each_ref()
            .map(|it| Some(Cursor::new(it, header.order)));
        let read = Programs::parse(programs, btfs);
        for function in read.programs.iter().flat_map(|it| &it.functions).take(2) {
            prop_assert!(function.lines.iter().all(|it| it.offset < function.length));
            for isa in [Isa::Arm64, Isa::X86_64] {
                let listed = isa.list(&function.code, function.address);
                prop_assert!(listed.iter().flat_map(|it| it.bytes).eq(&function.code));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
