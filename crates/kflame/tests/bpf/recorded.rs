//! Other people's programs, against their listed counts and LLVM's disassembler.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output};

use kflame_branch::disassembly::Isa;
use kflame_branch::recording::Recording;
use kflame_perfdata::Options;
use kflame_perfdata::bpf::Programs;
use kflame_perfdata::records::{Reader, kind};
use serde_json::Value;

use crate::common::kflame;
use crate::{ARM64, X86, shared, skip};

fn bpf(args: &str, file: &Path) -> Output {
    let mut command = kflame(&format!("bpf {args} --from"));
    command.arg(file).output().unwrap()
}

#[track_caller]
fn rows(args: &str, file: &Path) -> Vec<Value> {
    let output = bpf(&format!("{args} --json"), file);
    assert!(output.status.success(), "{output:?}");
    let rows = serde_json::Deserializer::from_slice(&output.stdout);
    rows.into_iter().map(Result::unwrap).collect()
}

fn programs(file: &Path) -> Programs {
    let reader = Reader::open(File::open(file).unwrap()).unwrap();
    Programs::of(&reader.header().features)
}

#[test]
fn both_sets_have_their_listed_programs_and_bytes() {
    for (name, count, bytes) in [(X86, 35, 109_479), (ARM64, 14, 4_496)] {
        let Some(file) = shared(name) else { return };
        let rows = rows("list", &file);
        assert_eq!(
            rows.iter().filter(|it| it["subprogram"] == 0).count(),
            count
        );
        let sizes = rows.iter().map(|it| it["size"].as_u64().unwrap());
        assert_eq!(sizes.sum::<u64>(), bytes);
    }
}

#[test]
fn each_function_is_named_as_perf_named_it_and_a_trace_finds_its_code() {
    let Some(file) = shared(X86) else { return };
    let mut reader = Reader::open(File::open(&file).unwrap()).unwrap();
    let mut symbols = Vec::new();
    while let Some((_, mut record)) = reader.next_record().unwrap() {
        if record.kind == kind::KSYMBOL {
            record.body.bytes(16);
            symbols.push(record.body.text());
        }
    }
    assert_eq!(symbols.len(), 47);
    let symbols = symbols.iter().map(String::as_str);
    let rows = rows("list", &file);
    assert_eq!(
        BTreeSet::from_iter(rows.iter().map(|it| it["function"].as_str().unwrap())),
        BTreeSet::from_iter(symbols.filter(|it| it.starts_with("bpf_prog_")))
    );

    let (recording, _) = Recording::open(&file, &Options::default()).unwrap();
    let (space, _) = recording.history.space(0, 1);
    for function in programs(&file).programs.iter().flat_map(|it| &it.functions) {
        let mut room = vec![0; function.code.len() + 1];
        assert_eq!(
            recording.read_code(space, function.address, &mut room),
            function.code
        );
    }
}

#[test]
fn a_program_is_found_by_id_name_or_tag() {
    let Some(file) = shared(X86) else { return };
    let by_id = rows("dump 8", &file);
    for name in ["fentry_blk_account_io_done", "ca43e57420113f48"] {
        assert_eq!(rows(&format!("dump {name}"), &file), by_id);
    }
    let part = rows("dump __hm_m_rq_histo_charge_func", &file);
    assert!(by_id.windows(part.len()).any(|it| it == part) && part.len() < by_id.len());
    let hex_digits = part.iter().map(|it| it["bytes"].as_str().unwrap().len());
    assert_eq!(hex_digits.sum::<usize>(), 2 * 249);

    for (name, words) in [
        (
            "530f69190e63cfa0",
            "7: bpf_prog_530f69190e63cfa0_fentry_blk_start_request",
        ),
        ("netcg_bind5", "closest: netcg_bind"),
    ] {
        let refused = bpf(&format!("dump {name}"), &file);
        assert_eq!(refused.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains(words),
            "{refused:?}"
        );
    }
}

/// Each instruction's offset and text.
fn by_llvm(code: &[u8], isa: Isa) -> Vec<(usize, String)> {
    let folder = tempfile::tempdir().unwrap();
    let word = |it: &[u8; 4]| format!(".inst {}\n", u32::from_le_bytes(*it));
    let (target, source): (_, String) = match isa {
        Isa::X86_64 => (
            "x86_64",
            code.iter().map(|it| format!(".byte {it}\n")).collect(),
        ),
        Isa::Arm64 => ("aarch64", code.as_chunks().0.iter().map(word).collect()),
    };
    fs::write(folder.path().join("code.s"), source).unwrap();
    let features = if isa == Isa::Arm64 {
        "--mattr=+v8.3a"
    } else {
        ""
    };
    let script = format!(
        "llvm-mc -triple={target} -filetype=obj code.s -o code.o && \
         llvm-objdump {features} -dz --no-show-raw-insn code.o"
    );
    let output = Command::new("sh")
        .args(["-c", &script])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut all: Vec<(usize, String)> = Vec::new();
    for line in String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter(|it| it.starts_with(' '))
    {
        let Some((offset, text)) = line.split_once(':') else {
            continue;
        };
        let text = text
            .split(['<', '/'])
            .next()
            .unwrap()
            .split(" # ")
            .next()
            .unwrap()
            .trim();
        match all.last_mut().filter(|it| it.1 == "lock") {
            Some((_, prefix)) => *prefix += &format!(" {text}"),
            None => all.push((
                usize::from_str_radix(offset.trim(), 16).unwrap(),
                text.into(),
            )),
        }
    }
    all
}

fn number(word: &str) -> Option<u64> {
    if let Some(rest) = word.strip_prefix('-') {
        return number(rest).map(u64::wrapping_neg);
    }
    word.strip_prefix("0x")
        .map_or(word.parse(), |it| u64::from_str_radix(it, 16))
        .ok()
}

/// They may differ in size suffixes, in how numbers are spelt, and in a 0 or a 1 that is implied.
fn agree(ours: &str, theirs: &str) -> bool {
    let words = |text: &str| {
        let words = text.split([' ', '\t', ',', '(', ')', '[', ']', '#', '$']);
        let kept = words.filter(|it| !it.is_empty() && !matches!(number(it), Some(0 | 1)));
        let mut words = Vec::from_iter(kept.map(String::from));
        // It may name a register once that is both source and destination.
        words.dedup_by(|next, word| next == word && text.starts_with("imul"));
        words
    };
    let same = |(ours, theirs): (&String, &String)| match (number(ours), number(theirs)) {
        (Some(ours), Some(theirs)) => [8, 16, 32, 64].iter().any(|bits| {
            let mask = u64::MAX >> (64 - bits);
            ours == theirs & mask && (theirs | mask == u64::MAX || ours == theirs)
        }),
        _ => ours == theirs || theirs.strip_suffix(['b', 'w', 'l', 'q']) == Some(ours),
    };
    let ours = ours.replace("xchg %ax,%ax", "nop");
    let (ours, theirs) = (words(&ours), words(theirs));
    ours.len() == theirs.len() && ours.iter().zip(&theirs).all(same)
}

#[test]
fn all_their_code_reads_as_llvm_reads_it() {
    if Command::new("llvm-objdump")
        .arg("--version")
        .output()
        .is_err()
    {
        return skip("llvm-objdump is not installed");
    }
    for (name, isa, bytes) in [(X86, Isa::X86_64, 109_479), (ARM64, Isa::Arm64, 4_496)] {
        let Some(file) = shared(name) else { return };
        let functions = programs(&file)
            .programs
            .into_iter()
            .flat_map(|it| it.functions);
        let code = Vec::from_iter(functions.flat_map(|it| it.code));
        assert_eq!(code.len(), bytes);
        let mut ours = Vec::new();
        for function in programs(&file).programs.iter().flat_map(|it| &it.functions) {
            let start = ours.last().map_or(0, |(_, end, _)| *end);
            let listed = isa.list(&function.code, start as u64).into_iter();
            ours.extend(listed.map(|it| {
                (
                    start + it.offset,
                    start + it.offset + it.bytes.len(),
                    it.text,
                )
            }));
        }
        let theirs = by_llvm(&code, isa);
        assert_eq!(ours.len(), theirs.len());
        let pairs = ours.iter().zip(&theirs);
        let unlike = Vec::from_iter(pairs.filter(|(a, b)| a.0 != b.0 || !agree(&a.2, &b.1)));
        assert!(
            unlike.is_empty(),
            "{} differ: {:#?}",
            unlike.len(),
            &unlike[..unlike.len().min(9)]
        );
    }
}

#[test]
fn an_arm64_call_through_a_register_has_its_target() {
    // mov x10, #-0x1235; movk x10, #0x8012, lsl #16; movk x10, #0x8000, lsl #32; blr x10; blr x10
    let words = [
        0x9282_468a_u32,
        0xf2b0_024a,
        0xf2d0_000a,
        0xd63f_0140,
        0xd63f_0140,
    ];
    let code = words.map(u32::to_le_bytes);
    let listed = Isa::Arm64.list(code.as_flattened(), 0);
    assert_eq!(listed[3].target, Some(0xffff_8000_8012_edcb));
    assert_eq!(listed[4].target, None);
}
