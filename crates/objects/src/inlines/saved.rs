//! Gives lines and inlined functions to a profile that was saved without them.

use std::collections::BTreeSet;

use kflame_profile::{Frame, Profile};

use super::debug_files::DebugFiles;
use super::expander::DriverNames;

/// `kernels` has the files of each kernel that it was recorded on. Frames that have a line keep it.
/// Gives the modules, with `None` for a kernel itself, of which some build has no debug file.
pub fn add_lines(profile: &mut Profile, kernels: &mut [DebugFiles]) -> BTreeSet<Option<String>> {
    let mut owners = Profile::new(Vec::new());
    owners.driver.clone_from(&profile.driver);
    let (mut driver, mut missing) = (DriverNames::default(), BTreeSet::new());
    profile.replace_frames(|frame: &Frame| {
        let mut frames = vec![frame.clone()];
        if let (Some(site), None) = (&frame.site, &frame.source) {
            let has_file = |it: &mut DebugFiles| it.has_file(&frame.module, &site.build_id);
            match kernels.iter_mut().position(has_file) {
                Some(index) => frames = kernels[index].expand(frame.clone()),
                None => _ = missing.insert(frame.module.clone()),
            }
        }
        if !frame.inlined {
            driver.note(&owners, &frames);
        }
        frames
    });
    profile.driver.extend(driver.own());
    missing
}
