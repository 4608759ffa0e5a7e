//! Buffers, and all that can be missing from them.

use kflame_perfdata::records::kind;

use super::rig::{Rig, Trace, U, stamp};
use super::{enabled_at, rig_of};

/// Three PSBs, each followed by eight returns to the `ret` itself.
fn returns() -> Trace {
    (1..4).fold(Trace::default(), |trace, period| {
        let trace = trace.psb(100 * period, Some(U + 0x11));
        (0..8).fold(trace, |it, _| it.tip(U + 0x11))
    })
}

fn times(count: usize) -> String {
    " 11-12/1 Return:11".repeat(count)
}

#[test]
fn goes_on_after_an_overflow() {
    let trace = enabled_at(U).tnt("T").overflow().fup(U + 0x10).tip(U + 6);
    assert_eq!(
        rig_of(trace).flow(),
        "[1] enter:0 0-6/2 Call:10 10-12/2 Overflow enter:10 10-12/2 Return:6"
    );
}

#[test]
fn goes_on_where_missing_code_returns() {
    let trace = enabled_at(U + 0x20).tip(U + 0x5000).tnt("TNT");
    assert_eq!(
        rig_of(trace.tip(U + 0x5100).tip(U + 0x22).disable()).flow(),
        "[1] enter:20 20-22/1 Call:5000 missing:5000 enter:22 22-25/2 leave:Jump"
    );
}

#[test]
fn a_loop_that_the_trace_never_leaves_is_a_gap() {
    let flow = rig_of(enabled_at(U + 0x30).tip(U + 0x11).disable()).flow();
    assert_eq!(
        flow,
        "[1] enter:30 Undecodable enter:11 11-12/1 leave:Return"
    );
}

#[test]
fn buffers_join_at_any_byte() {
    let trace = returns().0;
    for cut in (1..trace.len()).step_by(5) {
        let mut rig = Rig::new(false);
        rig.buffer(None, 0, &trace[..cut]);
        rig.buffer(None, cut, &trace[cut..]);
        assert_eq!(rig.flow(), format!("[1] enter:11{}", times(24)), "{cut}");
    }
}

#[test]
fn a_truncated_ring_is_a_gap() {
    let trace = returns().0;
    let mut rig = rig_of(returns());
    let aux = [0, trace.len() as u64 / 3, 1].map(u64::to_le_bytes);
    (rig.writer
        .stamped(stamp(0, 1, 150), kind::AUX, 0, aux.as_flattened()))
    .unwrap();
    let (before, after) = (times(8), times(16));
    let expected = format!("[1] enter:11{before} LostData enter:11{after}");
    assert_eq!(rig.flow(), expected);
}

#[test]
fn snapshots_that_overlap_count_once() {
    let trace = returns().0;
    let period = trace.len() / 3;
    let flow = |first_end, second_start| {
        let mut rig = Rig::new(true);
        rig.buffer(Some(0), 0, &trace[..first_end]);
        rig.buffer(Some(0), 0, &trace[second_start..]);
        rig.flow()
    };
    let whole = format!("[1 on 0] enter:11{}", times(24));
    assert_eq!(flow(2 * period + 3, 50), whole);
    let apart = format!("[1 on 0] enter:11{0} NotRecorded enter:11{0}", times(8));
    assert_eq!(flow(period, period + 50), apart);
}
