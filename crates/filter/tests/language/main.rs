//! Expressions as users write them, checked against a made-up kernel and run in an interpreter.

mod against_c;
mod fixture;
#[path = "../machine/mod.rs"]
mod machine;
mod refusals;

use fixture::{Fixture, function, query};
use kflame_filter::{Bound, Compiler, MAX_CHAIN, Probe, Value};
use machine::{KERNEL, Machine, USER, words};

const PACKET: u64 = KERNEL;
const DEVICE: u64 = KERNEL + 0x100;
const DATA: u64 = KERNEL + 0x200;
const PRIVATE: u64 = KERNEL + 0x300;
const TASK: u64 = KERNEL + 0x400;
const STACK: u64 = KERNEL + 0x500;
const GARBAGE: u64 = 0xdead_beef << 32;

/// A call of `receive`, at its return.
fn receiving() -> Machine {
    let mut machine = Machine::default();
    (machine.task, machine.comm) = (TASK, b"ping".to_vec());
    machine.write(PACKET, &words(&[84, DEVICE, DATA, PRIVATE]));
    machine.write(DEVICE, b"lo");
    machine.write(DEVICE + 8, &words(&[USER, 3 << 32 | 5, 0x0100_007f]));
    machine.write(DATA, &[0x80, 1, 0, 0, 0, 12, 0, 0, 1, 0x7b]);
    machine.write(PRIVATE, &words(&[0, 1]));
    machine.write(USER, b"a\x1b\"b");
    machine.write(USER + 16, &[b'x'; 300]);
    machine.set_arguments(&[
        PACKET,
        GARBAGE | 0x1fe,
        GARBAGE | 0x100,
        0,
        GARBAGE | 0xffff_ffea,
    ]);
    machine
}

fn shown(machine: &Machine, bound: &Bound, probe: Probe) -> String {
    let code = bound.values(probe).unwrap().unwrap();
    let (buffer, _) = machine.values(&code, bound.layout().bytes());
    Vec::from_iter(bound.layout().decode(&buffer).iter().map(Value::to_string)).join(" ")
}

#[test]
fn filters_mean_what_they_say() {
    let (fixture, machine) = (Fixture::new(), receiving());
    let verdict = |text: &str| {
        let bound = fixture.bound("receive", text, "");
        let verdict = machine.filter(&bound.filter(Probe::Fexit).unwrap().unwrap());
        (verdict.matched, verdict.failed_reads)
    };
    for text in [
        r#"packet->dev->name == "lo" && "l" != arg0->dev->name"#,
        r#"packet->dev->name ~ "[k-m]?" && $comm !~ "*x*" && starts_with($comm, "pi")"#,
        r#"packet->dev->label == "a\x1b\"b""#,
        "small == -2 && !flag && names == NULL && $retval == -22",
        "be32(*(u32 *)(packet->data + 6)) == 0x17b",
        "packet->dev->state == BUSY && BROKEN < 0 && FAR >> 32 == 1",
        "packet->private->mode == MODULE_ON",
        "((struct private *)(packet->data + 0x100))->mode",
        "&packet->high == (void *)packet + 10",
        &("small".to_owned() + &"+1".repeat(MAX_CHAIN)),
    ] {
        assert_eq!(verdict(text), (true, 0), "{text}");
    }
    assert_eq!(verdict(r#"packet->dev->name ~ "eth*""#), (false, 0));
    for text in ["*names", "!*names", r#"*names == "a""#, r#"*names != "a""#] {
        assert_eq!(verdict(text), (false, 1), "{text}");
    }
    assert_eq!(verdict("!(*names == NULL)"), (true, 1));
}

#[test]
fn values_print_by_type() {
    let (fixture, machine) = (Fixture::new(), receiving());
    let show = |list: &str| shown(&machine, &fixture.bound("receive", "", list), Probe::Fexit);
    assert_eq!(show("*"), "0xffff888000000000 -2 false NULL");
    assert_eq!(
        show("packet->dev->name, packet->dev->label, $comm"),
        r#""lo" "a\x1b\"b" "ping""#
    );
    assert_eq!(
        show("packet->dev->state, (enum state)-1, (enum state)4"),
        "BUSY BROKEN 4"
    );
    assert_eq!(
        show("packet->dev->users, packet->dev->address, *names"),
        "3 [7f 00 00 01] <unreadable>"
    );
    assert_eq!(
        show("packet->dev->label + 16"),
        format!("\"{}\"...", "x".repeat(255))
    );

    let points = |list| {
        fixture
            .bound("receive", "", list)
            .layout()
            .first_pointer()
            .is_some()
    };
    assert!(points("packet->dev") && !points("packet->dev->label"));
    let unknown = fixture.bound("receive.isra.0", "$pid", "*");
    assert_eq!(unknown.values(Probe::Kprobe).unwrap(), None);
}

#[test]
fn arguments_follow_the_calling_convention() {
    let (fixture, mut machine) = (Fixture::new(), Machine::default());
    let bound = fixture.bound("spread", "", "a, pair.second, b, c, arg4, stacked");
    machine.set_arguments(&[1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(shown(&machine, &bound, Probe::Fentry), "1 3 4 5 6 7");
    machine.write(STACK, &words(&[GARBAGE, GARBAGE | 7]));
    machine.set_arguments(&[6, 5, 99, 4, 3, 2, 1, STACK]);
    assert_eq!(shown(&machine, &bound, Probe::Kprobe), "1 3 4 5 6 7");

    let result = fixture.bound("receive", "", "$retval");
    assert!(result.at_return() && !result.reads_arguments());
    assert_eq!(shown(&machine, &result, Probe::Kprobe), "99");
    assert_eq!(shown(&machine, &result, Probe::Saved), "1");
    machine.set_arguments(&[1, 2, 3, 4, 5, 6, 99, 7]);
    assert_eq!(shown(&machine, &bound, Probe::Saved), "1 3 4 5 6 7");
}

#[test]
fn context_follows_the_preemption_count() {
    let (fixture, mut machine) = (Fixture::new(), receiving());
    let bound = fixture.bound(
        "receive#2",
        "",
        r#"$context, $context == softirq, "irq" == $context"#,
    );
    for (count, expected) in [
        (0x8000_0201_u32, "task false false"),
        (0x100, "softirq true false"),
        (0x1_0100, "irq false true"),
    ] {
        machine.write(TASK + 4, &count.to_le_bytes());
        assert_eq!(shown(&machine, &bound, Probe::Kprobe), expected);
    }
}

#[test]
fn a_tracepoint_has_arguments_and_a_record() {
    let (fixture, mut machine) = (Fixture::new(), receiving());
    let bind = |filter, show| fixture.bound("tp:sent", filter, show);
    assert!(!bind("len > 1", "").reads_record());
    assert!(bind("len > 1", "name").reads_record());
    assert_eq!(bind("packet->len", "*").layout().names(), ["packet", "len"]);
    assert_eq!(
        shown(
            &machine,
            &bind("", "packet->len, len"),
            Probe::RawTracepoint
        ),
        "84 510"
    );

    let mut record = words(&[
        0,
        (3 << 16 | 32) << 32 | 84,
        2 << 16 | 15,
        0xfffe << 32 | 5,
        0x0201_006f6c,
    ]);
    record[20..24].copy_from_slice(b"full");
    machine.set_context(&record);
    machine.write(machine::CONTEXT + 40, &[0; 256]);
    assert_eq!(
        shown(&machine, &bind("", "*"), Probe::TraceEvent),
        r#"84 "lo" [01 02] "full" BUSY -2"#
    );
    let filter = bind(
        r#"name == "lo" && tag == "full" && bytes[1] == 2 && tag[len & 3] == 'f'"#,
        "",
    );
    assert!(
        machine
            .filter(&filter.filter(Probe::TraceEvent).unwrap().unwrap())
            .matched
    );
}

#[test]
fn system_calls_have_named_arguments() {
    let (fixture, mut machine) = (Fixture::new(), Machine::default());
    let compiler = Compiler::new(&fixture.kernel);
    let query = query("", "fd, arg0, $retval").unwrap();
    machine.set_arguments(&[0xffff_ffff, 0, 0, 0, 0, 0, -9i64 as u64]);
    let close = Some(("close", "sys_enter_close"));
    let bound = compiler.bind_syscall(&query, close).unwrap();
    assert_eq!(shown(&machine, &bound, Probe::Saved), "-1 4294967295 -9");
    assert!(compiler.bind_syscall(&query, None).is_err());
}

#[test]
fn prototypes_print_as_c() {
    let prototype = Fixture::new()
        .kernel
        .prototype(&function("compute"))
        .unwrap();
    let expected =
        "void compute(struct numbers *p, void (*done)(const char *const *, ...), int (*rows)[3])";
    assert_eq!(prototype.declare("compute"), expected);
}
