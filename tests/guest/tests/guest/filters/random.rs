//! Random expressions pass the real verifier, and give the values that C does.

use kflame_guest_tests::driver::Driver;
use kflame_guest_tests::expressions::{Expression, Generator, ROUNDS};
use kflame_guest_tests::{events, guest_only};
use serde_json::Value;

const BACKENDS: [&str; 4] = ["fentry", "kprobe", "fentry", "kprobe"];
const SHOWN_AT_ONCE: usize = 24;

fn number(value: &Value) -> Option<i128> {
    match value {
        Value::Bool(truth) => Some((*truth).into()),
        Value::Number(number) => number.as_i128(),
        _ => None,
    }
}

/// True in some rounds and false in others, so that neither constant answer passes.
fn selective(generator: &mut Generator) -> Expression {
    loop {
        let filter = generator.expression(4);
        let rejected = filter.values.iter().filter(|value| **value == 0).count();
        if (5..ROUNDS - 5).contains(&rejected) {
            return filter;
        }
    }
}

fn distinct(generator: &mut Generator) -> Vec<Expression> {
    let mut shown: Vec<Expression> = Vec::new();
    while shown.len() < SHOWN_AT_ONCE {
        let next = generator.expression(1 + shown.len() as u32 % 3);
        if shown.iter().all(|earlier| earlier.text != next.text) {
            shown.push(next);
        }
    }
    shown
}

#[test]
fn random_values_equal_cs() {
    guest_only!(Fentry);
    let driver = Driver::load();
    let mut generator = Generator(1);
    let batches = BACKENDS.map(|_| distinct(&mut generator));
    let each = BACKENDS.iter().zip(&batches).map(|(backend, batch)| {
        let show = Vec::from_iter(batch.iter().map(|shown| shown.text.as_str())).join(",");
        format!("kft_typed --backend {backend} --show '{show}'")
    });
    let streams = events::all_during(each, || driver.run(&format!("edges {ROUNDS}")));
    for (stream, batch) in streams.iter().zip(&batches) {
        for Expression { text, values, .. } in batch {
            let found = Vec::from_iter(stream.events().map(|event| number(&event.values[text])));
            assert_eq!(found, values.map(Some), "`{text}`");
        }
    }
}

#[test]
fn random_filters_pick_the_rounds_that_c_does() {
    guest_only!(Fentry);
    let driver = Driver::load();
    let mut generator = Generator(2);
    let filters = BACKENDS.map(|_| selective(&mut generator));
    let each = BACKENDS.iter().zip(&filters).map(|(backend, filter)| {
        format!(
            "kft_typed --backend {backend} --show round --where '{}'",
            filter.text
        )
    });
    let streams = events::all_during(each, || driver.run(&format!("edges {ROUNDS}")));
    for (stream, filter) in streams.iter().zip(&filters) {
        let rounds = (0..ROUNDS).filter(|&round| filter.values[round] != 0);
        assert_eq!(stream.column("round"), Value::from_iter(rounds), "{stream}");
    }
}
