//! Random machines and expressions, biased to where mistakes hide.

use kflame_filter::ir::{
    BinaryOp, Cond, GlobPart, Int, Options, Output, Pattern, PidNamespace, RdonlyCast, Source,
    Test, Text, UNLIMITED, Width,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::machine::{KERNEL, Machine, PAGE, USER, little_endian};

pub const CONTEXT_BYTES: u16 = 48;
const VARIABLE: u32 = 7;

pub const BINARY_OPS: [BinaryOp; 13] = {
    use BinaryOp::*;
    [
        Add, Sub, Mul, Div, Rem, SignedDiv, SignedRem, And, Or, Xor, Shl, Shr, SignedShr,
    ]
};
pub const COMPARE_OPS: [Test; 10] = {
    use Test::*;
    [
        Eq, Ne, Lt, Le, Gt, Ge, SignedLt, SignedLe, SignedGt, SignedGe,
    ]
};

/// Both sides of every width's limits, signed and unsigned, and of the longest shift.
pub fn boundaries() -> Vec<u64> {
    let powers = [0, 6, 7, 8, 15, 16, 31, 32, 63].map(|bit| 1_u64 << bit);
    let near = |value: u64| [value - 1, value, value + 1];
    let mut values: Vec<u64> = powers
        .into_iter()
        .flat_map(|power| [near(power), near(power).map(u64::wrapping_neg)])
        .flatten()
        .collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// Loads by helper, by typed pointer and by cast: with and without typed slots, and behind a guard.
pub fn modes() -> [Options; 5] {
    let cast = |needs_guard| {
        Some(RdonlyCast {
            function: 1,
            structure: 2,
            needs_guard,
        })
    };
    let namespace = Some(PidNamespace {
        device: 4,
        inode: 0xefff_fffc,
    });
    [
        (false, None, None),
        (true, None, namespace),
        (false, cast(false), namespace),
        (true, cast(false), None),
        (true, cast(true), None),
    ]
    .map(|(typed_context, rdonly_cast, pid_namespace)| Options {
        typed_context,
        rdonly_cast,
        pid_namespace,
    })
}

/// Mostly in or near the last 64 bytes of a page that has nothing after it.
fn pointer() -> impl Strategy<Value = u64> {
    let page = select(vec![KERNEL, KERNEL, USER]);
    let back = prop_oneof![6 => (1..=8_u64).prop_map(|words| words * 8), 1 => 0..64_u64];
    (page, back).prop_map(|(page, back)| page + PAGE - back)
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![2 => 0..3_u64, 4 => select(boundaries()), 1 => any::<u64>()]
}

fn letter() -> impl Strategy<Value = u8> {
    prop_oneof![8 => select(&b"ab"[..]), 1 => select(&[1, 0x7f, 0x80, 0x81, 0xe1, 0xff][..]), 1 => 1..=255_u8]
}

fn words(count: usize) -> impl Strategy<Value = Vec<u8>> {
    let text = vec(letter(), 0..=8).prop_map(|text| little_endian(&text));
    vec(prop_oneof![3 => pointer(), 2 => number(), 1 => text], count)
        .prop_map(|words| words.into_iter().flat_map(u64::to_le_bytes).collect())
}

pub fn machine() -> impl Strategy<Value = Machine> {
    let ids = any::<(u32, u32, u32, Option<(u32, u32)>)>();
    let memory = (
        words(usize::from(CONTEXT_BYTES) / 8),
        words(8),
        words(8),
        words(1),
    );
    (ids, pointer(), vec(letter(), 0..16), memory).prop_map(|(ids, task, comm, memory)| {
        let mut machine = Machine::default();
        (machine.pid, machine.tid, machine.cpu, machine.namespace_ids) = ids;
        (machine.task, machine.comm) = (task, comm);
        machine.set_context(&memory.0);
        machine.write(KERNEL + PAGE - 64, &memory.1);
        machine.write(USER + PAGE - 64, &memory.2);
        machine.write(Machine::per_cpu_address(VARIABLE), &memory.3);
        machine
    })
}

fn width() -> impl Strategy<Value = Width> {
    select(&Width::ALL[..])
}

pub fn argument(index: u16) -> Int {
    Int::Context {
        offset: index * 8,
        width: Width::U64,
    }
}

fn any_argument() -> impl Strategy<Value = Int> {
    (0..CONTEXT_BYTES / 8).prop_map(argument)
}

fn member(
    base: impl Strategy<Value = Int>,
    width: impl Strategy<Value = Width>,
) -> impl Strategy<Value = Int> {
    (base, 0..3_u32, width).prop_map(|(base, slot, width)| Int::Member {
        base: Box::new(base),
        offset: slot * 8,
        width,
    })
}

fn leaf() -> BoxedStrategy<Int> {
    let per_cpu = Int::PerCpu {
        variable: VARIABLE,
        offset: 4,
        width: Width::U32,
    };
    prop_oneof![
        4 => number().prop_map(Int::Const),
        2 => any_argument(),
        2 => (0..=CONTEXT_BYTES - 8, width()).prop_map(|(offset, width)| Int::Context { offset, width }),
        1 => member(any_argument(), width()),
        1 => member(member(any_argument(), Just(Width::U64)), width()),
        1 => select(vec![Int::Pid, Int::Tid, Int::Cpu, Int::Task, per_cpu]),
    ]
    .boxed()
}

fn address(int: &BoxedStrategy<Int>) -> BoxedStrategy<Int> {
    prop_oneof![
        3 => pointer().prop_map(Int::Const),
        3 => any_argument(),
        2 => member(any_argument(), Just(Width::U64)),
        1 => (0..u64::from(CONTEXT_BYTES)).prop_map(|offset| Int::ContextAddress.plus(offset)),
        1 => int.clone(),
    ]
    .boxed()
}

fn text(int: &BoxedStrategy<Int>) -> BoxedStrategy<Text> {
    let limit = prop_oneof![0..20_u32, Just(UNLIMITED)];
    prop_oneof![
        3 => (address(int), limit).prop_map(|(address, limit)| Text::Memory { address, limit }),
        1 => (0..=CONTEXT_BYTES - 20, 0..=20_u16).prop_map(|(offset, limit)| Text::Context { offset, limit }),
        1 => Just(Text::Comm),
    ]
    .boxed()
}

fn glob_part() -> impl Strategy<Value = GlobPart> {
    let bound = || prop_oneof![4 => letter(), 1 => Just(0)];
    prop_oneof![
        3 => letter().prop_map(GlobPart::Byte),
        3 => Just(GlobPart::Star),
        1 => Just(GlobPart::Any),
        2 => (vec((bound(), bound()), 0..3), any::<bool>()).prop_map(|(ranges, negated)| GlobPart::Class { ranges, negated }),
    ]
}

fn pattern() -> impl Strategy<Value = Pattern> {
    prop_oneof![
        vec(letter(), 0..3).prop_map(Pattern::Equal),
        vec(prop_oneof![9 => letter(), 1 => Just(0)], 0..3).prop_map(Pattern::Prefix),
        vec(glob_part(), 0..4).prop_map(Pattern::Glob),
    ]
}

fn comparison(int: &BoxedStrategy<Int>) -> BoxedStrategy<Cond> {
    prop_oneof![
        1 => any::<bool>().prop_map(Cond::Const),
        8 => (select(&COMPARE_OPS[..]), int.clone(), int.clone()).prop_map(|(op, left, right)| Cond::Compare(op, left, right)),
        3 => (text(int), pattern(), any::<bool>()).prop_map(|(text, pattern, negated)| Cond::Match { text, pattern, negated }),
    ]
    .boxed()
}

pub fn expressions(depth: usize) -> (BoxedStrategy<Int>, BoxedStrategy<Cond>) {
    if depth == 0 {
        return (leaf(), comparison(&leaf()));
    }
    let (int, cond) = expressions(depth - 1);
    let (boxed, inner) = (
        || int.clone().prop_map(Box::new),
        || cond.clone().prop_map(Box::new),
    );
    let bits = prop_oneof![select(&[1, 8, 16, 31, 32, 33, 63, 64][..]), 1..=64_u8];
    let deeper_int = prop_oneof![
        2 => leaf(),
        6 => (select(&BINARY_OPS[..]), boxed(), boxed()).prop_map(|(op, left, right)| Int::Binary(op, left, right)),
        2 => (address(&int), width()).prop_map(|(address, width)| Int::load(address, width)),
        2 => (int.clone(), 0..64_u8, bits, any::<bool>()).prop_map(|(value, shift, bits, signed)| value.extract(shift % (65 - bits), bits, signed)),
        1 => (boxed(), width()).prop_map(|(value, width)| Int::Swap { value, width }),
        1 => prop_oneof![boxed().prop_map(Int::Negate), boxed().prop_map(Int::Complement)],
        1 => inner().prop_map(Int::Bool),
        1 => (inner(), boxed(), boxed()).prop_map(|(condition, then, otherwise)| Int::Select { condition, then, otherwise }),
    ];
    let deeper_cond = prop_oneof![
        3 => comparison(&int),
        1 => inner().prop_map(Cond::Not),
        2 => (inner(), inner()).prop_map(|(left, right)| Cond::And(left, right)),
        2 => (inner(), inner()).prop_map(|(left, right)| Cond::Or(left, right)),
    ];
    (deeper_int.boxed(), deeper_cond.boxed())
}

pub fn source() -> impl Strategy<Value = Source> {
    let (int, _) = expressions(3);
    prop_oneof![
        3 => int.clone().prop_map(Source::Int),
        2 => (text(&int), 0..20_usize).prop_map(|(text, capacity)| Source::Text { text, capacity }),
        1 => (address(&int), 0..20_usize).prop_map(|(address, length)| Source::Bytes { address, length }),
    ]
}

/// The marks, and then each value with no more padding than it needs. Gives the buffer's size.
pub fn lay_out(sources: Vec<Source>) -> (Vec<Output>, usize) {
    let mut end = sources.len();
    let place = |(mark, source)| {
        let (offset, size) = match source {
            Source::Int(_) => (end.next_multiple_of(8), 8),
            Source::Text { capacity: size, .. } | Source::Bytes { length: size, .. } => (end, size),
        };
        end = offset + size;
        Output {
            source,
            offset,
            mark,
        }
    };
    (
        sources.into_iter().enumerate().map(place).collect(),
        end.next_multiple_of(8),
    )
}

fn length() -> impl Strategy<Value = usize> {
    let near =
        |ends: &'static [usize]| (select(ends), 0..3_usize).prop_map(|(end, step)| end + step - 1);
    prop_oneof![3 => 0..20_usize, 2 => near(&[8, 16, 32]), 2 => near(&[64, 128, 256])]
}

/// A string that lies against the end of its memory or runs over it, or over into a mapped page,
/// a limit close to its length, and a pattern made from it that matches or nearly does.
pub fn string_case() -> impl Strategy<Value = (Machine, Text, Pattern, usize)> {
    let string = length().prop_flat_map(|length| vec(letter(), length));
    let place = (
        select(&[KERNEL, USER][..]),
        -3..12_i64,
        prop::bool::weighted(0.3),
    );
    let limit = prop_oneof![Just(None), (-2..10_isize).prop_map(Some)];
    let edits = vec((any::<usize>(), 0..40_usize, glob_part()), 0..4);
    (string, place, limit, edits, 0..6, 0..5_usize).prop_map(
        |(string, place, limit, edits, kind, slack)| {
            let (page, gap, has_next_page) = place;
            let address = (page + PAGE - string.len() as u64).wrapping_add_signed(-gap);
            let mut memory = [&string[..], b"\0abababababababab"].concat();
            if !has_next_page {
                memory.truncate((page + PAGE).saturating_sub(address) as usize);
            }
            let mut machine = Machine::default();
            machine.write(address, &memory);
            machine.set_arguments(&[address]);
            let limit = limit.map_or(UNLIMITED, |extra| {
                string.len().saturating_add_signed(extra) as u32
            });
            let text = Text::Memory {
                address: argument(0),
                limit,
            };
            let capacity = (string.len() + slack).saturating_sub(2);
            (machine, text, pattern_near(string, kind, edits), capacity)
        },
    )
}

fn pattern_near(mut string: Vec<u8>, kind: i32, edits: Vec<(usize, usize, GlobPart)>) -> Pattern {
    if kind < 3 {
        match edits[..] {
            [(at, 0..20, _)] => string.truncate(at % (string.len() + 1)),
            [(at, ..)] => string.insert(at % (string.len() + 1), b'a'),
            [_, _] => string.push(b'b'),
            _ => {}
        }
        return if kind < 2 {
            Pattern::Equal(string)
        } else {
            Pattern::Prefix(string)
        };
    }
    let mut parts: Vec<GlobPart> = string.into_iter().map(GlobPart::Byte).collect();
    if parts.len() > 20 {
        parts.splice(9..parts.len() - 9, [GlobPart::Star]);
    }
    for (at, span, part) in edits {
        let start = at % (parts.len() + 1);
        let span = if part == GlobPart::Star { span } else { 1 };
        parts.splice(start..parts.len().min(start + span), [part]);
    }
    Pattern::Glob(parts)
}
