//! Random expressions give the same values as they do in C.

use std::{fmt::Write, fs, process::Command};

use kflame_filter::{Probe, Value};
use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};

use crate::{
    fixture::{Fixture, SOURCES, run},
    machine::{KERNEL, Machine},
};

const EXPRESSIONS: usize = 1500;
const STRUCTS: usize = 8;

fn words(text: &'static str) -> impl Strategy<Value = &'static str> + Clone {
    select(Vec::from_iter(text.split(',')))
}

const FIELDS: &str = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,q,r,s,t,u,v,w,x,y,z[0],z[1],z[2],z[3]";

fn boundary() -> impl Strategy<Value = u64> {
    let edge = (
        select(&[0, 7, 8, 15, 16, 31, 32, 63][..]),
        -1..=1i64,
        any::<bool>(),
    );
    let edge = edge.prop_map(|(bit, step, flip)| {
        (1u64 << bit).wrapping_add_signed(step) ^ if flip { !0 } else { 0 }
    });
    prop_oneof![2 => edge, 1 => any::<u64>()]
}

/// Brackets are left out at random, so that precedence is compared too. No divisor is 0 or -1,
/// and no shift is too long.
fn expression() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        6 => words(FIELDS).prop_map(|field| format!("p->{field}")),
        1 => (boundary(), words(",,u,l,ul")).prop_map(|(it, suffix)| format!("{it:#x}{suffix}")),
        1 => (boundary(), words(",,U,LL")).prop_map(|(it, suffix)| format!("{}{suffix}", (it >> 1).max(1))),
        1 => words(r"'a','\n',017,*(s8 *)&p->g,*(p->z + 2),&p->z[3] - p->z,((u16 *)p)[1]").prop_map(|it| format!("({it})")),
    ];
    leaf.prop_recursive(4, 12, 2, |of| {
        let pair = || (of.clone(), of.clone());
        let types = words("u8,s8,u16,s16,u32,s32,u64,s64,bool,char,unsigned,long,unsigned short");
        prop_oneof![
            6 => (pair(), words("+,-,*,+,-,*,&,|,^,==,!=,<,<=,>,>=,&&,||")).prop_map(|((a, b), op)| format!("{a} {op} {b}")),
            2 => (pair(), words("/,%")).prop_map(|((a, b), op)| format!("{a} {op} (({b}) & ~1 | 2)")),
            2 => (pair(), words("<<,>>")).prop_map(|((a, b), op)| format!("({a} {op} (({b}) & 31))")),
            2 => (of.clone(), words("-,~,!,+")).prop_map(|(a, op)| format!("{op} {a}")),
            2 => (of.clone(), types).prop_map(|(a, ty)| format!("({ty}){a}")),
            2 => of.clone().prop_map(|a| format!("({a})")),
            1 => (of.clone(), words("16,32,64")).prop_map(|(a, bits)| format!("be{bits}({a})")),
            1 => of.clone().prop_map(|a| format!("p->z[({a}) & 3]")),
        ]
    })
}

/// A program that writes each struct's bytes, and after them the value of every expression.
fn program(expressions: &[String], runner: &mut TestRunner) -> String {
    let mut c = String::from("#include <stdio.h>\n#include \"numbers.h\"\n");
    for bits in [16, 32, 64] {
        writeln!(c, "#define be{bits} __builtin_bswap{bits}").unwrap();
    }
    c += "void put(u64 value) { fwrite(&value, 8, 1, stdout); }\n";
    c += "void all(struct numbers *p) { fwrite(p, sizeof *p, 1, stdout);\n";
    for expression in expressions {
        writeln!(c, "put({expression});").unwrap();
    }
    c += "}\nint main(void) { static struct numbers n;\n";
    for _ in 0..STRUCTS {
        for field in FIELDS.split(',') {
            let value = boundary().new_tree(runner).unwrap().current();
            writeln!(c, "n.{field} = {value:#x};").unwrap();
        }
        c += "all(&n);\n";
    }
    c + "}\n"
}

#[test]
fn integer_expressions_agree_with_clang() {
    let (mut runner, strategy) = (TestRunner::deterministic(), expression());
    let mut expressions: Vec<_> = FIELDS
        .split(',')
        .map(|field| format!("p->{field}"))
        .collect();
    expressions.resize_with(EXPRESSIONS, || {
        strategy.new_tree(&mut runner).unwrap().current()
    });

    let fixture = Fixture::new();
    let folder = fixture.folder.path();
    fs::write(folder.join("oracle.c"), program(&expressions, &mut runner)).unwrap();
    let options = ["-w", "-fwrapv", "-I", SOURCES, "oracle.c", "-o", "oracle"];
    run(Command::new("clang").args(options).current_dir(folder));
    let output = run(&mut Command::new(folder.join("oracle")));
    let case = |bytes: &[u8]| {
        let (structure, results) = bytes.split_at(bytes.len() - 8 * EXPRESSIONS);
        let mut machine = Machine::default();
        machine.write(KERNEL, structure);
        machine.set_arguments(&[KERNEL]);
        (machine, results.as_chunks::<8>().0.to_vec())
    };
    let cases: Vec<_> = output.chunks(output.len() / STRUCTS).map(case).collect();

    for (index, text) in expressions.iter().enumerate() {
        let bound = fixture.bound("compute", text, text);
        let probe = [Probe::Fentry, Probe::Saved][index % 2];
        let (filter, values) = (
            bound.filter(probe).unwrap().unwrap(),
            bound.values(probe).unwrap().unwrap(),
        );
        for (machine, results) in &cases {
            let (buffer, failed_reads) = machine.values(&values, bound.layout().bytes());
            let bits = match bound.layout().decode(&buffer)[..] {
                [Value::Unsigned(bits)] => bits,
                [Value::Signed(number)] => number as u64,
                [Value::Bool(truth)] => truth.into(),
                ref other => panic!("{text} gave {other:?}"),
            };
            let expected = u64::from_le_bytes(results[index]);
            assert_eq!((bits, failed_reads), (expected, 0), "{text}");
            assert_eq!(machine.filter(&filter).matched, expected != 0, "{text}");
        }
    }
}
