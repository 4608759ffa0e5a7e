//! What must hold for any input. The workspace's tests include this file, so it keeps compiling.

use kflame_formats::{folded, pprof, read};
use kflame_profile::Profile;

/// Stacks that were written once as text read back as themselves.
pub fn folded(bytes: &[u8]) {
    let Ok(opened) = read(bytes) else { return };
    check_saving(&opened.profile);
    if opened.profile.accounting.backend.is_empty()
        && !opened.names_its_metrics
        && opened.warnings.is_empty()
    {
        // A lone frame can read as a line of a log, and be refused as one.
        let under_main = |line: &str| format!("main;{line}\n");
        let text: String = folded_text(&opened.profile)
            .lines()
            .map(under_main)
            .collect();
        if !text.is_empty() {
            let again = folded_text(&read(text.as_bytes()).expect("our own text is read").profile);
            assert_eq!(again, text);
        }
    }
}

/// Seed it with crates/formats/tests/fixtures/*.txt, and with `perf script`'s and BCC's output.
pub fn tracers(bytes: &[u8]) {
    let Ok(opened) = read(bytes) else { return };
    assert!(!opened.warnings.concat().contains(char::is_control));
    let profile = &opened.profile;
    check_saving(profile);
    if profile.accounting.backend == "function_graph" && !profile.call_costs.is_empty() {
        let own = profile.call_costs.iter().map(|it| it.own);
        assert_eq!(own.fold(0, u64::saturating_add), profile.total(0));
        let calls = profile.call_costs.iter().map(|it| it.calls);
        assert_eq!(calls.sum::<u64>(), profile.total(1));
    }
}

/// Seed it with uncompressed files, since a changed gzip stream fails its checksum.
pub fn pprof(bytes: &[u8]) {
    if let Ok(opened) = read(bytes) {
        check_saving(&opened.profile);
    }
}

pub fn perf_data(bytes: &[u8]) {
    if let Ok(opened) = kflame_perfdata::read_bytes(bytes, &Default::default()) {
        check_saving(&opened.profile);
    }
}

fn check_saving(profile: &Profile) {
    let mut saved = Vec::new();
    pprof::write(profile, &mut saved).unwrap();
    let again = read(&saved[..]).expect("our own file is read").profile;
    assert_eq!(again.metrics(), profile.metrics());
    assert_eq!(folded_text(&again), folded_text(profile));
}

fn folded_text(profile: &Profile) -> String {
    let mut text = Vec::new();
    folded::write(profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}
