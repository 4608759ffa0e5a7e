//! Causes and lines in small functions, as GCC compiles them.

use std::sync::Arc;

use kflame_capture::{FailedCall, ResultType, Root, Watched};
use kflame_kernel::{Function, Symbols};

use super::cause::Causes;
use super::line;
use crate::machine_code::MachineCode;

const START: u64 = 0x1000;
/// `endbr64; nopl`, so that the code proper starts at 9.
const ENTRY: &str = "f30f1efa 0f1f440000";
const CALLEE: u64 = 0x1100;
const ECHO: u64 = 0x1200;

/// `C` and `E` stand for calls of the callee, and of one that returns its second argument.
fn assemble(body: &str) -> (MachineCode, Vec<u64>) {
    let (mut bytes, mut returns) = (Vec::new(), Vec::new());
    for word in ENTRY.split(' ').chain(body.split(' ')) {
        if let Some(target) = [("C", CALLEE), ("E", ECHO)].iter().find(|it| it.0 == word) {
            returns.push(START + bytes.len() as u64 + 5);
            bytes.push(0xe8);
            bytes.extend(((target.1 - returns[returns.len() - 1]) as u32).to_le_bytes());
        } else {
            bytes.extend(
                (0..word.len())
                    .step_by(2)
                    .map(|it| u8::from_str_radix(&word[it..it + 2], 16).unwrap()),
            );
        }
    }
    for (place, code) in [(CALLEE, [0x8b, 0x07, 0xc3]), (ECHO, [0x89, 0xf0, 0xc3])] {
        bytes.resize((place - START) as usize, 0xcc);
        bytes.extend(code);
    }
    let symbols = Symbols::parse("1000 t caller\n1100 t callee\n1200 t echo\n1300 t _etext\n");
    (
        MachineCode::new(Box::new(move |_, _| bytes.clone()), Arc::new(symbols)),
        returns,
    )
}

/// Which call, by its place, caused the caller's -EINVAL. A result of 1 is a success.
fn cause(body: &str, results: &[i16], result_type: ResultType) -> Option<usize> {
    let (code, returns) = assemble(body);
    let watched = [START, CALLEE, ECHO].map(|address| Watched {
        function: Function {
            address,
            ..Function::default()
        },
        result_type,
        root: Root::No,
    });
    let calls = body
        .split(' ')
        .filter(|it| ["C", "E"].contains(it))
        .zip(&returns)
        .zip(results);
    let callees = calls
        .filter(|it| *it.1 <= 0)
        .map(|((word, &return_address), &result)| FailedCall {
            function: if word == "C" { 1 } else { 2 },
            result,
            return_address,
            ..FailedCall::default()
        });
    let call = FailedCall {
        result: -22,
        last_call: Some(returns[results.len() - 1]),
        callees: callees.collect(),
        ..FailedCall::default()
    };
    let symbols = code.symbols.clone();
    let found = Causes::new(watched.into(), Some(code), symbols).of(&call)?;
    returns.iter().position(|&it| it == found.return_address)
}

#[test]
fn only_a_failure_that_led_to_the_result_is_a_cause() {
    use ResultType::{Int, Pointer};
    for (source, body, results, result_type, expected) in [
        ("return f()", "C c3", &[-22][..], Int, Some(0)),
        ("f(); return -EINVAL", "C b8eaffffff c3", &[-22], Int, None),
        (
            "err = f(); f(); return err",
            "C 89c3 C 89d8 c3",
            &[-22, -22],
            Int,
            Some(0),
        ),
        (
            "return f() ? -EINVAL : 0",
            "C 85c0 7405 b8eaffffff c3",
            &[-2],
            Int,
            Some(0),
        ),
        (
            "return p() ? 0 : -EINVAL",
            "C 4885c0 b8eaffffff 7402 31c0 c3",
            &[0],
            Pointer,
            Some(0),
        ),
        (
            "if (p()) f(); return -EINVAL",
            "C 4885c0 7405 C b8eaffffff c3",
            &[0],
            Pointer,
            None,
        ),
        (
            "if (f() != -ENOENT) ...; own check",
            "C 83f8fe 7404 85c0 750b 31c0 85db 7405 b8eaffffff c3",
            &[-2],
            Int,
            None,
        ),
        (
            "return echo(0, f())",
            "C 89c6 E c3",
            &[-22, -22],
            Int,
            Some(0),
        ),
        (
            "return echo(0, -EINVAL)",
            "beeaffffff E c3",
            &[-22],
            Int,
            None,
        ),
        (
            "err = f(); if (x) return err; f(); return -EINVAL",
            "C 85db 750a C b8eaffffff c3",
            &[-22, 1],
            Int,
            None,
        ),
    ] {
        assert_eq!(cause(body, results, result_type), expected, "{source}");
    }
}

#[test]
fn the_line_is_the_deciding_branch_and_not_the_last() {
    const ZERO: u16 = 1 << 6;
    // err = -EINVAL; if (!a || !b) goto out; err = 0; out: if (c) nop; return err;
    let (code, _) = assemble("b8eaffffff 85ff 7406 85f6 7402 31c0 85d2 7401 90 c3");
    let function = Function {
        address: START,
        ..Function::default()
    };
    let offsets = line::branches(&code, &function)
        .into_iter()
        .map(|it| START + u64::from(it.offset));
    let [first, second, last] = Vec::from_iter(offsets)[..] else {
        panic!("it has three branches");
    };
    assert_eq!(
        line::deciding(&code, START, &[(first, ZERO), (last, 0)]),
        Some(first)
    );
    assert_eq!(
        line::deciding(&code, START, &[(first, 0), (second, ZERO), (last, ZERO)]),
        Some(second)
    );
    let (code, returns) = assemble("C c3");
    assert_eq!(line::deciding(&code, START, &[]), Some(returns[0] - 5));
}
