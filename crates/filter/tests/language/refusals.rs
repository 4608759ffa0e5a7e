//! What does not fit is refused, with the way out.

use kflame_filter::Compiler;
use kflame_kernel::Site;

use crate::fixture::{Fixture, function, query};

#[test]
fn an_error_marks_the_field_and_offers_the_nearest() {
    let error = Fixture::new()
        .bind("receive", "packet->dve->name", "")
        .unwrap_err();
    assert_eq!(error.summary(), "`struct packet` has no field `dve`");
    let expected = "at `receive`: `struct packet` has no field `dve`
    packet->dve->name
            ^^^
  closest: dev";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn under_a_glob_a_missing_parameter_is_not_taken_for_a_constant() {
    let fixture = Fixture::new();
    let bind = |by_glob| {
        let mut function = function("receive");
        function.by_glob = by_glob;
        let query = query("length > 1", "").unwrap();
        Compiler::new(&fixture.kernel).bind(&query, &Site::Function(function))
    };
    assert!(bind(false).is_ok() && bind(true).is_err());
}

#[test]
fn each_refusal_says_why() {
    let fixture = Fixture::new();
    for (target, filter, expected) in [
        ("receive", "packet.len", "write `packet->len`"),
        (
            "receive",
            "packet->dev->users->counter",
            "write `packet->dev->users.counter`",
        ),
        ("receive", "packet->dev->counter", "closest: users.counter"),
        ("receive", "pakcet", "closest: packet"),
        ("receive", "arg4", "it has: packet, small, flag, names"),
        ("receive", "pid == 1", "closest: $pid"),
        ("receive", "$com", "closest: $comm"),
        ("receive", "$comm == ping", r#"`"ping"`"#),
        (
            "receive",
            r#"$comm == "sixteen_letters_""#,
            "at most 15 bytes",
        ),
        (
            "receive",
            "$comm == packet->dev->name",
            "only be compared with a literal",
        ),
        ("receive", r#"small == "a""#, "is not a string"),
        ("receive", r#"$comm ~ "[a""#, "no `]`"),
        (
            "receive",
            "$context == hardirq",
            "`task`, `softirq` or `irq`",
        ),
        ("receive", "packet->dev->state == BUZY", "closest: BUSY"),
        ("receive", "(struct devise *)packet", "closest: device"),
        ("receive", "(device *)packet", "write `struct device`"),
        ("receive", "packet->dev->address[4]", "only 4 elements"),
        (
            "receive",
            "be32(packet->data + 6)",
            "be32(*(u32 *)(packet->data + 6))",
        ),
        ("receive", "small / 0", "division by zero"),
        ("receive", "1 << 32", "cannot be shifted by 32"),
        ("receive", "&small", "has no address"),
        ("receive.isra.0", "arg0", "compiler's copy"),
        ("receive#2", "$retval", "several functions have that name"),
        ("assembly", "arg0", "does not describe it"),
        ("spread", "$retval", "returns nothing"),
        ("by_memory", "after", "place in doubt"),
        ("by_wide", "after", "place in doubt"),
        ("by_padded", "after", "place in doubt"),
        ("by_wide_bits", "after", "place in doubt"),
        ("by_memory", "before && $retval < 0", "finds error pointers"),
        ("tp:sent", "$retval", "a tracepoint returns nothing"),
        (
            "tp:sent",
            r#"packet && name == "lo""#,
            "cannot be used together",
        ),
        (
            "tp:sent",
            r#"name == "lo" && state == BUZY"#,
            "closest: BUSY",
        ),
        ("tp:sent", "common_pid", "closest: $tid"),
    ] {
        let message = fixture
            .bind(target, filter, "")
            .expect_err(filter)
            .to_string();
        assert!(message.contains(expected), "no {expected:?} in:\n{message}");
    }
}
