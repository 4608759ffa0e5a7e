//! Whose flow a CPU's trace is.

use super::rig::{K, Rig, Trace, U, stamp};

fn returns_once(trace: Trace, time: u64, at: u64) -> Trace {
    trace.tsc(time).enable(at).disable()
}

#[test]
fn a_task_that_moves_stays_in_order() {
    let mut rig = Rig::new(false);
    for (cpu, time, from, to) in [
        (1, 200, 1, 2),
        (0, 210, 0, 1),
        (0, 400, 1, 0),
        (1, 410, 2, 1),
    ] {
        rig.switch(cpu, time, from, to);
    }
    let start = Trace::default().psb(50, None);
    rig.buffer(Some(0), 0, &returns_once(start.clone(), 300, U + 0x11).0);
    let runs = [(100, U + 0x10), (250, U + 0x61), (500, U + 0x60)];
    let trace = (runs.iter()).fold(start, |it, run| returns_once(it, run.0, run.1));
    rig.buffer(Some(1), 0, &trace.0);
    assert_eq!(
        rig.flow(),
        "[1 on 1] enter:10 10-12/2 leave:Return [2 on 1] enter:61 61-62/1 leave:Return \
         [1 on 0] enter:11 11-12/1 leave:Return [1 on 1] enter:60 60-62/2 leave:Return"
    );
}

#[test]
fn tracing_can_start_before_the_record_of_its_task() {
    let mut rig = Rig::new(false);
    rig.writer.switch(stamp(0, 1, 200), true, None).unwrap();
    rig.writer.switch(stamp(0, 2, 310), false, None).unwrap();
    let trace = returns_once(Trace::default().psb(50, None), 300, K + 0x11);
    rig.buffer(Some(0), 0, &trace.0);
    assert_eq!(rig.flow(), "[2 on 0] enter:k11 k11-k12/1 leave:Return");
}

#[test]
fn the_kernel_changes_task_where_it_switches_stacks() {
    let mut rig = Rig::new(false);
    rig.switch(0, 200, 1, 0);
    rig.switch(0, 300, 0, 1);
    // The first switch has a PSB on each side, both between its records. At the second, the
    // trace's clock is still before them.
    let trace = Trace::default().psb(100, Some(K + 0x50));
    let trace = trace.psb(203, Some(K + 0x50)).tnt("N");
    let trace = trace.psb(206, Some(K + 0x61)).tip(K + 0x50);
    rig.buffer(Some(0), 0, &trace.tnt("N").tip(K + 0x22).0);
    assert_eq!(
        rig.flow(),
        "[1 on 0] enter:k50 k50-k54/2 Jump:k60 \
         [0 on 0] enter:k60 k60-k62/2 Return:k50 k50-k54/2 Jump:k60 \
         [1 on 0] k60-k62/2 Return:k22"
    );
}

#[test]
fn every_task_that_ran_in_a_gap_is_told() {
    let mut rig = Rig::new(false);
    for (time, from, to) in [(200, 2, 1), (300, 1, 2), (400, 2, 1)] {
        rig.switch(0, time, from, to);
    }
    let trace = returns_once(Trace::default().psb(50, None), 100, U + 0x11);
    let trace = returns_once(trace, 250, U + 0x11).overflow();
    rig.buffer(Some(0), 0, &returns_once(trace, 500, U + 0x11).0);
    let once = "enter:11 11-12/1 leave:Return";
    assert_eq!(
        rig.flow(),
        format!("[2 on 0] {once} [1 on 0] {once} Overflow [2 on 0] Overflow [1 on 0] {once}")
    );
}

#[test]
fn one_tasks_missing_code_is_no_gap_for_the_next() {
    let mut rig = Rig::new(false);
    rig.switch(0, 200, 2, 1);
    rig.switch(0, 300, 1, 2);
    let trace = returns_once(Trace::default().psb(50, None), 100, U + 0x11);
    let trace = returns_once(trace, 250, U + 0x5000);
    rig.buffer(Some(0), 0, &returns_once(trace, 350, U + 0x11).0);
    let once = "enter:11 11-12/1 leave:Return";
    assert_eq!(
        rig.flow(),
        format!("[2 on 0] {once} [1 on 0] enter:5000 missing:5000 [2 on 0] {once}")
    );
}
