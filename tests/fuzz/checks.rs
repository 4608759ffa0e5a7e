//! What must hold for any input. The workspace's tests include this file, so it keeps compiling.

use kflame_formats::{folded, pprof, read};
use kflame_profile::Profile;

/// Text that was written once reads back as itself.
pub fn folded(bytes: &[u8]) {
    let Ok(opened) = read(bytes) else { return };
    check_saving(&opened.profile);
    if !opened.names_its_metrics && opened.warnings.is_empty() {
        let text = folded_text(&opened.profile);
        let again = read(text.as_bytes()).expect("our own text is read");
        assert_eq!(folded_text(&again.profile), text);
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
