//! Each feature of the language, against the constant in tests/driver/typed.c.

use std::collections::BTreeSet;

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::ftrace::Ftrace;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::platform::cheapest_backend;
use kflame_guest_tests::{events, guest_only, kernel};
use serde_json::{Value, json};

/// Expressions with known values fail one by one, each under its own name.
#[track_caller]
fn assert_shows(backends: &[&str], expected: Value) {
    let driver = Driver::load();
    let expected = expected.as_object().unwrap();
    let show = Vec::from_iter(expected.keys().cloned()).join(", ");
    let args = |backend| format!("kft_typed --backend {backend} --show '{show}'");
    for stream in events::all_during(backends.iter().map(args), || driver.run("typed 1")) {
        for (expression, value) in expected {
            let found = stream.column(expression);
            assert_eq!(found, json!([value]), "`{expression}` in {stream}");
        }
        assert_eq!(stream.summary.failed_reads, 0, "{stream}");
    }
}

#[test]
fn members_are_read_by_their_types() {
    guest_only!();
    let expected = json!({
        "sample->u_8": 200,
        "sample->s_8": -100,
        "sample->u_16": 60000,
        "sample->s_16": -30000,
        "sample->u_32": 4_000_000_000_u32,
        "sample->s_32": -2_000_000_000,
        "sample->u_64": 0xfedc_ba98_7654_3210_u64,
        "sample->s_64": -5_000_000_000_i64,
        "sample->u_3": 5,
        "sample->s_5": -11,
        "sample->u_17": 100_000,
        "sample->u_40": 0x80_1234_5678_u64,
        "sample->yes": true,
        "sample->colour": "KFT_GREEN",
        "sample->hidden": 4242,
        "sample->word": 0x8433_2211_u32,
        "sample->name": "first",
        "sample->full": "full",
        "sample->text": "a string of some length",
        "sample->next->colour": "KFT_BLUE",
        "sample->next->name": "second",
    });
    assert_shows(&kernel::backends(), expected);
}

#[test]
fn arrays_casts_and_byte_orders() {
    guest_only!();
    let expected = json!({
        "sample->bytes[3]": 0x84,
        "sample->row[1]": -20,
        "sample->row[round + 2]": 30,
        "*sample->row": 10,
        // BTF flattens an array of arrays.
        "((u8 *)sample->grid)[5]": 6,
        "sample->points[1].y": -4,
        "(sample->points + 1)->x": 3,
        "(*sample).next[0].s_32": 77,
        "(s8)sample->u_8": -56,
        "(unsigned short)sample->s_8": 65436,
        "(enum kft_colour)300": "KFT_BLUE",
        "((struct kft_sample *)arg0)->u_16": 60000,
        "*(u16 *)(sample->bytes + 1)": 0x3322,
        "be16(sample->port)": 8080,
        "be32(sample->word)": 0x1122_3384,
        "sample->u_64 >> 56 & 0xf": 14,
        "1 + sample->u_3 * 2": 11,
        "sample->s_8 / 7": -14,
        "sample->s_8 % 7": -2,
    });
    assert_shows(&["auto"], expected);
}

const TRUE: [&str; 14] = [
    "sample->s_8 < 0",
    "sample->u_32 > 0x7fffffff",
    "sample->s_64 <= -5000000000",
    "sample->s_5 == -11",
    "(sample->u_8 & 0x88) == 0x88",
    "sample->colour == KFT_GREEN",
    "sample->yes",
    "!sample->nothing",
    r#"sample->name == "first""#,
    r#"sample->full == "full""#,
    r#"sample->text != "a string""#,
    r#"starts_with(sample->text, "a string")"#,
    r#"sample->text ~ "a*of s?me*h""#,
    r#"sample->name !~ "s*""#,
];

const FALSE: [&str; 11] = [
    "sample->s_16 >= 0",
    "sample->u_64 < 1",
    "sample->u_8 & 1",
    "sample->colour != KFT_GREEN",
    "!sample->next",
    r#"sample->name == "firs""#,
    r#"sample->name == "first!""#,
    r#"sample->text != "a string of some length""#,
    r#"starts_with(sample->text, "string")"#,
    r#"sample->text ~ "*some""#,
    r#"sample->name !~ "f*t""#,
];

#[test]
fn conditions_pick_exactly_their_hits() {
    guest_only!();
    let driver = Driver::load();
    let filters = [
        format!("{} && round < 3", TRUE.join(" && ")),
        format!("{} || arg1 >= 7", FALSE.join(" || ")),
    ];
    // Generated code reads memory in one way under fentry, and in another under both kinds of kprobe.
    let backends = BTreeSet::from([cheapest_backend(), "kprobe"]);
    let watchers = Watcher::start_all(backends.iter().flat_map(|backend| {
        let args = move |filter| format!("kft_typed --backend {backend} --where '{filter}'");
        filters.iter().map(args)
    }));
    driver.run("typed 10");
    for report in Watcher::stop_all(watchers) {
        let summary = &report.summary;
        assert_eq!((summary.hits, summary.failed_reads), (3, 0), "{report}");
    }
}

#[test]
fn a_failed_read_is_false_and_counted() {
    guest_only!(Fentry);
    let driver = Driver::load();
    let either_way = "sample->nothing->s_32 == 0 || sample->nothing->s_32 != 0 || round == 4";
    let watchers = Watcher::start_all([
        format!("kft_typed --backend fentry --where '{either_way}'"),
        format!("kft_typed --backend kprobe --where '{either_way}'"),
        r#"kft_typed --where 'round < 4 && sample->next->text != "x"'"#.to_owned(),
    ]);
    driver.run("typed 10");
    let expected = [(1, 20), (1, 20), (0, 4)];
    for (report, expected) in Watcher::stop_all(watchers).iter().zip(expected) {
        let summary = &report.summary;
        assert_eq!((summary.hits, summary.failed_reads), expected, "{report}");
        report.run.assert_says(&["read"]);
    }
}

#[test]
fn a_modules_tracepoint_is_filtered_by_arguments_or_by_fields() {
    guest_only!();
    let driver = Driver::load();
    let watchers = Watcher::start_all([
        r#"tp:kft_message --where 'sample->s_5 == -11 && words ~ "odd*" && round > 3'"#,
        r#"tp:kft_message --where 'label == "first" && body ~ "odd*" && level < -3'"#,
    ]);
    let ftrace = Ftrace::tracepoint("kflame_test/kft_message");
    driver.run("message 3");
    let truth = ftrace.stop();
    // Rounds 5, 7 and 9 match.
    driver.run("message 10");
    for report in Watcher::stop_all(watchers) {
        report.assert_stacks(&truth);
    }
}
