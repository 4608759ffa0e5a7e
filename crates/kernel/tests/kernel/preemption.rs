use crate::fake::Fake;

fn built(model: &str) -> Fake {
    Fake::new().with(
        "proc/sys/kernel/version",
        format!("#1 SMP {model} Debian\n"),
    )
}

fn can_and_does(fake: &Fake) -> (bool, bool) {
    (fake.kernel().can_preempt(), fake.kernel().preempts_now())
}

#[test]
fn a_fixed_model_is_read_from_the_version() {
    assert_eq!(can_and_does(&built("")), (false, false));
    assert_eq!(can_and_does(&built("PREEMPT")), (true, true));
    assert_eq!(can_and_does(&built("PREEMPT_RT")), (true, true));
    assert_eq!(can_and_does(&Fake::new()), (true, true));
}

#[test]
fn a_dynamic_mode_comes_from_debugfs_then_the_command_line_then_the_config() {
    let fake = built("PREEMPT_DYNAMIC");
    assert_eq!(can_and_does(&fake), (true, true));
    let fake = fake.with("boot/config-6.1.0-9", "CONFIG_PREEMPT_VOLUNTARY=y\n");
    assert_eq!(can_and_does(&fake), (true, false));
    let fake = fake.with("proc/cmdline", "preempt=none quiet preempt=full\n");
    assert_eq!(can_and_does(&fake), (true, true));
    let fake = fake.with("sys/kernel/debug/sched/preempt", "(none) voluntary full\n");
    assert_eq!(can_and_does(&fake), (true, false));
}
