//! Emitted code, run in an interpreter, against a plain evaluator.

mod evaluate;
#[path = "../machine/mod.rs"]
mod machine;
mod random;

use kflame_filter::emit;
use kflame_filter::ir::{
    BinaryOp, Cond, EmitError, GlobPart, Int, MARK_CUT, MARK_UNREADABLE, MAX_GLOB_PARTS, Options,
    Pattern, Source, Test, Text, UNLIMITED, Width,
};
use machine::{KERNEL, Machine, USER, Verdict};
use proptest::prelude::*;
use random::argument;

/// The machine, with a kernel that these options suit.
fn suited(machine: &Machine, options: &Options) -> Machine {
    let mut machine = machine.clone();
    machine.has_no_guard = options.rdonly_cast.is_some_and(|it| it.needs_guard);
    machine
}

fn check_filter(machine: &Machine, condition: &Cond) -> Verdict {
    let verdicts = random::modes().map(|options| {
        let code = emit::filter(condition, &options).unwrap();
        let verdict = suited(machine, &options).filter(&code);
        assert_eq!(
            verdict,
            evaluate::filter(machine, &options, condition),
            "{options:?}"
        );
        verdict
    });
    verdicts[0]
}

fn check_values(machine: &Machine, sources: Vec<Source>) -> (Vec<u8>, u64) {
    let (outputs, bytes) = random::lay_out(sources);
    let [first, ..] = random::modes().map(|options| {
        let code = emit::values(&outputs, bytes, &options).unwrap();
        let written = suited(machine, &options).values(&code, bytes);
        assert_eq!(
            written,
            evaluate::values(machine, &options, &outputs, bytes),
            "{options:?}"
        );
        written
    });
    first
}

proptest! {
    #[test]
    fn filters_agree(machine in random::machine(), conditions in prop::collection::vec(random::expressions(4).1, 4)) {
        for condition in conditions {
            check_filter(&machine, &condition);
        }
    }

    #[test]
    fn values_agree(machine in random::machine(), sources in prop::collection::vec(random::source(), 1..8)) {
        check_values(&machine, sources);
    }

    #[test]
    fn strings_agree_at_their_limits(cases in prop::collection::vec(random::string_case(), 1..8), negated: bool) {
        for (machine, text, pattern, capacity) in cases {
            check_filter(&machine, &Cond::Match { text: text.clone(), pattern, negated });
            check_values(&machine, vec![Source::Text { text, capacity }]);
        }
    }
}

fn member(base: Int, offset: u32) -> Int {
    Int::Member {
        base: Box::new(base),
        offset,
        width: Width::U64,
    }
}

fn refusal(condition: &Cond) -> EmitError {
    emit::filter(condition, &Options::default()).unwrap_err()
}

fn is_one(value: Int) -> Cond {
    Cond::Compare(Test::Eq, value, Int::Const(1))
}

fn string_at(address: Int) -> Text {
    Text::Memory {
        address,
        limit: UNLIMITED,
    }
}

fn matches(text: Text, pattern: Pattern) -> Cond {
    Cond::Match {
        text,
        pattern,
        negated: false,
    }
}

#[test]
fn every_operator_agrees_on_every_pair_of_boundaries() {
    let (mut machine, options) = (Machine::default(), Options::default());
    for right in random::boundaries() {
        let mut values = Vec::new();
        for operand in [argument(1), Int::Const(right)] {
            values
                .extend(random::BINARY_OPS.map(|op| Int::binary(op, argument(0), operand.clone())));
            values
                .extend(random::COMPARE_OPS.map(|op| {
                    Int::Bool(Box::new(Cond::Compare(op, argument(0), operand.clone())))
                }));
        }
        let (outputs, bytes) = random::lay_out(values.into_iter().map(Source::Int).collect());
        let code = emit::values(&outputs, bytes, &options).unwrap();
        for left in random::boundaries() {
            machine.set_arguments(&[left, right]);
            let expected = evaluate::values(&machine, &options, &outputs, bytes);
            assert_eq!(
                machine.values(&code, bytes),
                expected,
                "{left:#x}, {right:#x}"
            );
        }
    }
}

#[test]
fn every_bitfield_agrees() {
    let mut machine = Machine::default();
    machine.set_arguments(&[0x9e37_79b9_7f4a_7c15, !0x9e37_79b9_7f4a_7c15]);
    for bits in 1..=64 {
        let fields = (0..=64 - bits).flat_map(|shift| {
            [(0, false), (0, true), (1, false), (1, true)]
                .map(|(index, signed)| Source::Int(argument(index).extract(shift, bits, signed)))
        });
        check_values(&machine, fields.collect());
    }
}

#[test]
fn a_failed_read_makes_only_its_own_comparison_false() {
    let mut machine = Machine::default();
    machine.set_arguments(&[0]);
    let unreadable = || member(argument(0), 8);
    let verdict = |matched, failed_reads| Verdict {
        matched,
        failed_reads,
    };
    let differs = Cond::Compare(Test::Ne, unreadable(), Int::Const(1));
    let not_equal = Cond::Not(Box::new(is_one(unreadable())));
    assert_eq!(check_filter(&machine, &differs), verdict(false, 1));
    assert_eq!(check_filter(&machine, &not_equal), verdict(true, 1));
    let either = Cond::Or(Box::new(differs), Box::new(not_equal));
    assert_eq!(check_filter(&machine, &either), verdict(true, 2));
}

#[test]
fn strings_are_padded_cut_and_marked() {
    let mut machine = Machine::default();
    machine.write(USER, b"lo\0junk\0");
    let text = |address| Source::Text {
        text: string_at(Int::Const(address)),
        capacity: 3,
    };
    let (buffer, failed_reads) = check_values(
        &machine,
        [USER, USER + 3, USER + 4, KERNEL].map(text).into(),
    );
    assert_eq!(buffer[..4], [0, MARK_CUT, 0, MARK_UNREADABLE]);
    assert_eq!(buffer[4..], *b"lo\0jununk\0\0\0");
    assert_eq!(failed_reads, 1);
}

#[test]
fn a_rejected_hit_calls_no_helper_that_a_direct_load_can_replace() {
    let mut machine = Machine::default();
    machine.set_arguments(&[KERNEL]);
    machine.write(KERNEL + 16, &(KERNEL + 256).to_le_bytes());
    machine.write(KERNEL + 256, b"eth0");
    let name = Text::Memory {
        address: member(argument(0), 16),
        limit: 16,
    };
    let condition = matches(name, Pattern::Equal(b"lo".into()));
    let reads = random::modes()
        .map(|options| machine.helper_reads(&emit::filter(&condition, &options).unwrap()));
    assert_eq!(reads, [2, 1, 0, 0, 0]);
}

#[test]
fn the_longest_glob_fits_and_matches() {
    let mut machine = Machine::default();
    machine.write(KERNEL, &[b'a'; 255]);
    let mut parts = vec![GlobPart::Byte(b'a'); MAX_GLOB_PARTS];
    parts[0] = GlobPart::Star;
    let glob =
        |parts: &[GlobPart]| matches(string_at(Int::Const(KERNEL)), Pattern::Glob(parts.into()));
    assert!(check_filter(&machine, &glob(&parts)).matched);
    let twice = Cond::And(Box::new(glob(&parts)), Box::new(glob(&parts)));
    assert_eq!(refusal(&twice), EmitError::TooLong);
    parts.push(GlobPart::Any);
    assert_eq!(refusal(&glob(&parts)), EmitError::GlobTooLong);
}

#[test]
fn deep_expressions_work_until_they_are_refused() {
    let leaning_right = |depth| {
        is_one((0..depth).fold(Int::Cpu, |sum, _| {
            Int::binary(BinaryOp::Add, Int::Const(0), sum)
        }))
    };
    let mut machine = Machine::default();
    machine.cpu = 1;
    assert!(check_filter(&machine, &leaning_right(25)).matched);
    let leaning_left = is_one((0..1000).fold(Int::Cpu, |sum, _| sum.plus(1)));
    for condition in [leaning_right(26), leaning_left] {
        assert_eq!(refusal(&condition), EmitError::TooDeep);
    }
}

#[test]
fn a_value_outside_its_buffer_is_refused() {
    let (outputs, bytes) = random::lay_out(vec![Source::Int(Int::Cpu)]);
    assert_eq!(
        emit::values(&outputs, bytes - 8, &Options::default()),
        Err(EmitError::OutOfRange)
    );
}
