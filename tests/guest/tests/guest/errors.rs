//! `kflame errors` finds the function, and the line, in which an error was born.

use kflame_guest_tests::driver::{self, Driver};
use kflame_guest_tests::stacks::{Stacks, symbol};
use kflame_guest_tests::{guest_only, kernel, kflame};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
struct Failure {
    errno: String,
    origin: String,
    path: Vec<String>,
    returns: Vec<String>,
    count: u64,
    cut: bool,
    offset: Option<u64>,
    line: Option<String>,
}

impl Failure {
    /// Each function from this one on, without a clone's ending, and its result.
    fn from(&self, first: &str) -> String {
        let names = self
            .path
            .iter()
            .map(|it| symbol(it).split('.').next().unwrap());
        let calls = names.zip(&self.returns).skip_while(|it| it.0 != first);
        Vec::from_iter(calls.map(|(name, result)| format!("{name} {result}"))).join(", ")
    }
}

fn refusals(ways: &str) -> String {
    format!(
        "for way in {ways}; do {}; done 2>/dev/null; true",
        driver::script("refuse 1 $way")
    )
}

#[test]
fn planted_and_real_errors_are_traced_to_their_origins() {
    guest_only!();
    let _driver = Driver::load();
    if !kernel::backends().contains(&"kprobe-multi") {
        let run = kflame::run("errors -- true");
        run.assert_exit(125)
            .assert_says(&["CONFIG_FPROBE", "--line"]);
        return;
    }
    let real = "mount -t tmpfs -o size=banana none /mnt; ip address del 10.9.9.9/32 dev lo; kflame-load ioctl 1";
    let script = format!("{}; {real}", refusals("1 1 1 4 5 6 7 8 9 10"));
    let run = kflame::run_script("errors --json -o errors.folded", &script);
    let failures: Vec<Failure> = run.rows();

    let planted = failures
        .iter()
        .filter(|it| it.origin.contains(driver::MODULE));
    let found: Vec<_> = planted
        .clone()
        .map(|it| (it.from("kft_set_up"), it.count))
        .collect();
    let expected = [
        ("-EINVAL, kft_validate -EINVAL", 3),
        ("-EINVAL, kft_handles -EINVAL", 1),
        ("-ENODEV, kft_open -ENODEV, kft_lookup NULL", 1),
        ("-EBUSY, kft_open -EBUSY, kft_claim -EBUSY", 1),
        ("-EIO, kft_read_register -ETIMEDOUT", 1),
        ("-E2BIG, kft_in_clone -E2BIG", 1),
        ("-ENOSPC, kft_start -ENOSPC", 2),
    ];
    assert_eq!(
        found,
        expected.map(|it| (format!("kft_set_up {}", it.0), it.1)),
        "{run}"
    );
    assert!(
        planted
            .into_iter()
            .all(|it| it.path[0].ends_with("_sys_write")),
        "{run}"
    );

    // mm/shmem.c rejects the size, net/ipv4/devinet.c finds no such address, and
    // drivers/tty/pty.c sends no such signal, in a function that may be inlined.
    for (errno, origin) in [
        ("EINVAL", "shmem_parse_one"),
        ("EADDRNOTAVAIL", "inet_rtm_deladdr"),
        ("EINVAL", "pty_"),
    ] {
        let is_it = |it: &Failure| it.errno == errno && it.origin.starts_with(origin);
        assert!(
            failures.iter().any(is_it),
            "no {errno} from {origin} in {failures:#?}"
        );
    }
    let drawn = Stacks::parse(&run.file("errors.folded"));
    assert_eq!(
        drawn.through("kft_start").outermost_names(),
        Stacks::parse("ENOSPC 2\n"),
        "{run}"
    );
    assert!(run.says("--line") && !run.says("warning"), "{run}");
    assert!(failures.iter().all(|it| !it.cut), "{run}");
}

#[test]
fn an_origin_is_in_doubt_once_a_module_has_come() {
    guest_only!();
    let _driver = Driver::load();
    if !kernel::backends().contains(&"kprobe-multi") {
        return;
    }
    let plug = "insmod $KFLAME_TEST_MODULES/kflame_plug_a.ko; rmmod kflame_plug_a";
    let script = format!("{}; {plug}; {}", refusals("1"), refusals("4"));
    let run = kflame::run_script("errors kft_set_up --json", &script);
    let cut = run.rows::<Failure>().into_iter().map(|it| it.cut);
    assert_eq!(Vec::from_iter(cut), [false, true], "{run}");
    run.assert_says(&["a module was loaded", "load it first"]);
}

#[test]
fn the_line_tells_equal_returns_apart() {
    guest_only!(X86);
    let _driver = Driver::load();
    let run = kflame::run_with_lines(
        "errors kft_validate kft_open --line --json --errno EINVAL,ENODEV",
        &refusals("1 2 2 3 5 6"),
    );
    let failures: Vec<Failure> = run.rows();
    let line = |it: &Failure| {
        (
            it.line
                .as_deref()
                .unwrap_or("")
                .rsplit('/')
                .next()
                .unwrap()
                .to_owned(),
            it.count,
        )
    };
    let expected = [
        ("first check", 1),
        ("second check", 2),
        ("third check", 1),
        ("!kft_lookup", 1),
    ];
    let expected = expected.map(|(text, count)| (driver::line_with("origins.c", text), count));
    assert_eq!(Vec::from_iter(failures.iter().map(line)), expected, "{run}");
    assert!(failures.iter().all(|it| it.offset > Some(0)), "{run}");
}

#[test]
fn what_has_no_errors_is_refused() {
    guest_only!();
    let _driver = Driver::load();
    kflame::run("errors kft_leaf -d 1")
        .assert_exit(1)
        .assert_says(&["returns no int"]);
    kflame::run("errors tp:kmalloc -d 1")
        .assert_exit(1)
        .assert_says(&["only a whole function"]);
}
