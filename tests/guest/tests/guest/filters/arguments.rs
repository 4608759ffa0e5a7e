//! Arguments are found where the calling convention puts them.

use kflame_guest_tests::driver::{Driver, script};
use kflame_guest_tests::events::{self, Stream, events};
use kflame_guest_tests::{guest_only, kernel, kflame, note};
use serde_json::{Value, json};

#[test]
fn narrow_arguments_ignore_the_rest_of_their_registers() {
    guest_only!();
    let driver = Driver::load();
    let filter =
        "tiny == -3 && byte == 250 && small < 0 && number == -70000 && large == 4000000000";
    let args = |backend| format!("kft_args_narrow --backend {backend} --where '{filter}'");
    let each = kernel::backends().into_iter().map(args);
    let expected = json!([{
        "tiny": -3, "byte": 250, "small": -300, "number": -70000,
        "large": 4_000_000_000_u32, "flag": true,
    }]);
    for stream in events::all_during(each, || driver.run("narrow 1")) {
        assert_eq!(stream.values(), expected, "{stream}");
    }
}

/// A refusal that names the parameter will do. A wrong value will not.
#[track_caller]
fn assert_right_or_refused(command: &str, backend: &str, parameter: &str, expected: Value) {
    let args = format!("kft_args_{command} --backend {backend} --show {parameter}");
    let run = kflame::run_script(&events(&args), &script(command));
    if run.status.success() {
        let stream = Stream::read(run);
        assert_eq!(stream.column(parameter), json!([expected]), "{stream}");
    } else {
        run.assert_exit(125).assert_says(&[parameter, "^"]);
        note(&format!(
            "refused: `{parameter}` of kft_args_{command}, by {backend}"
        ));
    }
}

#[test]
fn a_function_with_eight_arguments_is_never_misread() {
    guest_only!();
    let driver = Driver::load();
    let stream = events::during("kft_args_many --show one,six", || driver.run("many 1"));
    assert_eq!(stream.values(), json!([{"one": 1, "six": 6}]), "{stream}");
    for backend in kernel::backends() {
        assert_right_or_refused("many", backend, "seven", json!(-7));
    }
    let args = ["", "--where '$retval == 9'"];
    let args = args.map(|it| format!("kft_args_many --show one,seven,eight {it}"));
    for stream in events::all_during(args, || driver.run("many 1")) {
        let expected = json!([{"one": 1, "seven": -7, "eight": 8}]);
        assert_eq!(stream.values(), expected, "{stream}");
    }
}

#[test]
fn an_argument_after_a_structure_is_never_misread() {
    guest_only!();
    Driver::load();
    for backend in ["auto", "kprobe"] {
        assert_right_or_refused("pair", backend, "number", json!(33));
    }
}
