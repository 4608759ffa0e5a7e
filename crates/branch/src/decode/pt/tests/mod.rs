//! Traces written by hand. A flow reads `start-end/instructions`, `Branch:target` and `[task]`.

mod losses;
mod rig;
mod tasks;
mod wholes;

use kflame_perfdata::records::kind;

use self::rig::{K, Rig, Trace, U, stamp};
use crate::flow::Event;

fn rig_of(trace: Trace) -> Rig {
    let mut rig = Rig::new(false);
    rig.buffer(None, 0, &trace.0);
    rig
}

fn enabled_at(address: u64) -> Trace {
    Trace::default().psb(100, None).enable(address)
}

#[test]
fn follows_calls_returns_and_system_calls() {
    let trace = enabled_at(U).tnt("TT").tip(U + 6).tnt("N").disable();
    assert_eq!(
        rig_of(trace.enable(U + 0xa).fup(U + 1).disable()).flow(),
        "[1] enter:0 0-6/2 Call:10 10-12/2 Return:6 6-8/1 Jump:0 0-6/2 Call:10 10-12/2 Return:6 \
         6-a/2 leave:SystemCall enter:a a-c/1 Jump:0 0-1/1 leave:Interrupt"
    );
}

#[test]
fn an_address_may_come_after_the_bits_of_later_branches() {
    let in_order = enabled_at(U + 6).tnt("N").tip(U + 6).tnt("T");
    let deferred = enabled_at(U + 6).tnt("NT").tip(U + 6);
    for trace in [in_order, deferred] {
        assert_eq!(
            rig_of(trace).flow(),
            "[1] enter:6 6-a/2 SystemCall:6 6-8/1 Jump:0"
        );
    }
}

#[test]
fn follows_an_interrupt_into_the_kernel_and_back() {
    let trace = enabled_at(U).fup(U + 0x10).tip(K + 0x40).tip(U + 0x10);
    assert_eq!(
        rig_of(trace.tnt("T")).flow(),
        "[1] enter:0 0-6/2 Call:10 Interrupt:k40 k40-k43/2 Resume:10 10-12/2 Return:6"
    );
}

#[test]
fn a_cut_at_a_psb_leaves_no_mark() {
    let trace = enabled_at(U).psb(110, Some(U + 0x11)).tip(U + 6);
    let trace = trace.psb(120, Some(U + 6)).tnt("N").disable();
    assert_eq!(
        rig_of(trace.psb(130, Some(U + 8)).enable(U + 0x10).tip(U)).flow(),
        "[1] enter:0 0-6/2 Call:10 10-12/2 Return:6 6-a/2 leave:SystemCall enter:10 10-12/2 Return:0"
    );
}

#[test]
fn tells_the_time_by_mtc_packets() {
    let crystal_at_0 = b"\x02\x73\0\0\0\0\0";
    let trace = enabled_at(U + 0x23).tsc(1000).bytes(crystal_at_0);
    let trace = trace.bytes(&[0x59, 1]).tip(U + 0x23);
    let events = rig_of(trace.bytes(&[0x59, 3]).tip(U + 0x23)).events();
    let mut times = Vec::from_iter(events.iter().filter_map(|it| match it {
        Event::Time(time) => Some(*time),
        _ => None,
    }));
    times.dedup();
    assert_eq!(times, [100, 1080, 1240]);
}

#[test]
fn reads_the_code_that_was_mapped_at_the_time() {
    let trace = enabled_at(U).tnt("TN").disable().tsc(300).enable(U);
    let mut rig = rig_of(trace.disable());
    rig.map_program(1, 200, 0x40);
    assert!(rig.flow().ends_with("enter:0 0-3/2 leave:Resume"));
}

#[test]
fn reads_kernel_text_as_it_was_patched() {
    let trace = enabled_at(K + 0x70).disable().tsc(300).enable(K + 0x70);
    let mut rig = rig_of(trace.tnt("T").disable());
    let lengths_nop_and_call = b"\x05\0\x05\0\x0f\x1f\x44\0\0\xe8\x9b\xff\xff\xff\0\0";
    let poke = [&(K + 0x70).to_le_bytes()[..], lengths_nop_and_call].concat();
    (rig.writer
        .stamped(stamp(0, 1, 200), kind::TEXT_POKE, 0, &poke))
    .unwrap();
    assert_eq!(
        rig.flow(),
        "[1] enter:k70 k70-k77/2 leave:Jump \
         enter:k70 k70-k75/1 Call:k10 k10-k12/2 Return:k75 k75-k77/1 leave:Jump"
    );
}
