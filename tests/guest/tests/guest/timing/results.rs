//! With `$retval`, failures are timed apart from successes.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::timing::Timers;
use kflame_guest_tests::{guest_only, kernel};

#[test]
fn an_outermost_calls_result_sorts_all_that_lies_beneath_it() {
    guest_only!();
    let driver = Driver::load();
    let each = kernel::backends().into_iter().flat_map(|backend| {
        let cost = format!("cost kft_fallible --json --metric calls -n 1 --backend {backend}");
        [
            format!("{cost} --by result=$retval"),
            format!("{cost} --where '$retval == -EIO - 2 && depth == 2'"),
        ]
    });
    let timers = Timers::start(each);
    // The deepest fills several records.
    driver.run_all(&["fail 3 2", "succeed 2 1", "fail 1 30", "fail 4"]);
    for [split, filtered] in timers.stop().as_chunks().0 {
        let mut rows: Vec<_> = split
            .rows("kft_fallible", "wall")
            .into_iter()
            .map(|it| (it.by.unwrap(), it.calls, it.p50 > Some(0.9e6)))
            .collect();
        rows.sort();
        let expected = [(-35, 31), (-5, 4), (-7, 9), (1, 4)]
            .map(|(result, calls)| (format!("result={result}"), calls, true));
        assert_eq!(rows, expected, "{split}");
        let nested = [
            "kft_fallible",
            "kft_fallible;kft_fallible",
            "kft_fallible;kft_fallible;kft_fallible",
        ];
        filtered.assert_same(&filtered.stacks, &driver::stacks(&nested.map(|it| (it, 3))));
        assert_eq!(filtered.stat("hits"), 9, "{filtered}");
    }
}
