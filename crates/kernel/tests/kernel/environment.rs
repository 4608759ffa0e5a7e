use crate::{assert_says, fake::Fake};

fn preflight(fake: Fake) -> Result<(), String> {
    fake.kernel().preflight().map_err(|error| error.to_string())
}

fn as_user(uid: u32, capabilities: u64) -> Fake {
    let status = format!("Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nCapEff:\t{capabilities:016x}\n");
    Fake::new().with("proc/self/status", status)
}

#[test]
fn capabilities_decide_and_not_the_user_id() {
    let (admin, perfmon, bpf) = (1 << 21, 1 << 38, 1 << 39);
    assert_eq!(preflight(as_user(1000, admin)), Ok(()));
    assert_eq!(preflight(as_user(1000, bpf | perfmon)), Ok(()));
    assert_says(
        &preflight(as_user(1000, 0)).unwrap_err(),
        &["needs root, or CAP_BPF and CAP_PERFMON", "sudo "],
    );
    for (held, lacking) in [(bpf, "lacks CAP_PERFMON,"), (perfmon, "lacks CAP_BPF,")] {
        let error = preflight(as_user(1000, held)).unwrap_err();
        assert_says(&error, &[lacking, "sudo setcap "]);
    }
    assert_says(
        &preflight(as_user(0, 0)).unwrap_err(),
        &["is root, but lacks"],
    );
    let rootless = Fake::new().with("proc/self/uid_map", "0 1000 1\n");
    assert_says(&preflight(rootless).unwrap_err(), &["user namespace"]);
}

#[test]
fn capabilities_are_advised_only_for_a_group_and_sudo_never_to_root() {
    let fixes = |uid| {
        let mut environment = as_user(uid, 1 << 39).kernel().environment().clone();
        environment.command = vec!["./kflame".into()];
        environment.addresses_hidden = true;
        environment.kptr_restrict = Some(1);
        environment.perf_event_paranoid = Some(3);
        [
            environment.privilege_problem(),
            environment.address_problem(),
            environment.perf_event_problem(),
        ]
        .map(|it| it.unwrap().fix)
    };
    let steps = "`sudo chown root:GROUP ./kflame && sudo chmod 750 ./kflame && sudo setcap ";
    for fix in &fixes(1000)[..2] {
        assert_says(fix, &["read all kernel memory", steps]);
    }
    for fix in fixes(0) {
        assert!(fix.contains("container") && !fix.contains("use sudo"));
    }
}

#[test]
fn the_sudo_command_can_be_pasted() {
    let mut environment = as_user(1000, 0).kernel().environment().clone();
    environment.command = ["./kflame", "callers", "tpm_*", "it's", ""]
        .map(String::from)
        .into();
    let fix = environment.privilege_problem().unwrap().fix;
    assert_eq!(fix, r"run: sudo ./kflame callers 'tpm_*' 'it'\''s' ''");
}

#[test]
fn only_confidentiality_lockdown_stops_tracing() {
    let locked = |modes| preflight(Fake::new().with("sys/kernel/security/lockdown", modes));
    assert_eq!(locked("none [integrity] confidentiality\n"), Ok(()));
    let error = locked("none integrity [confidentiality]\n").unwrap_err();
    assert_says(&error, &["lockdown=confidentiality", "lockdown=integrity"]);
}

#[test]
fn missing_btf_names_the_option() {
    let error = preflight(Fake::new().without("sys/kernel/btf/vmlinux")).unwrap_err();
    assert_says(&error, &["no BTF", "CONFIG_DEBUG_INFO_BTF"]);
}

#[test]
fn lesser_problems_name_their_sysctl_and_stop_nothing() {
    let problems = |fake: &Fake| {
        let kernel = fake.kernel();
        let env = kernel.environment();
        let found = [
            env.address_problem(),
            env.ftrace_problem(),
            env.stack_depth_problem(),
        ];
        found
            .into_iter()
            .flatten()
            .map(|p| p.fix)
            .collect::<String>()
    };
    assert_eq!(problems(&Fake::new()), "");
    let fake = Fake::new()
        .with_hidden_addresses()
        .with("proc/sys/kernel/ftrace_enabled", "0\n")
        .with("proc/sys/kernel/perf_event_max_stack", "16\n");
    assert_says(
        &problems(&fake),
        &["kptr_restrict=1", "ftrace_enabled=1", "max_stack=127"],
    );
    assert_eq!(preflight(fake), Ok(()));
}
