use std::fs;
use std::time::Duration;

use super::*;

fn grow(profile: &mut Profile, stacks: &[(&str, u64)]) {
    add(profile, stacks);
    profile.duration += Duration::from_secs(2);
}

#[test]
fn zoom_selection_and_search_survive_updates() {
    let mut profile = profile(STACKS);
    let mut user = User::new(&profile, COLOUR);
    user.press("/write\rk\rkl").has_selected("write");
    grow(
        &mut profile,
        &[("aaa;new", 50), ("app;aaa", 25), ("app;write", 25)],
    );
    user.publish(&profile)
        .sees("50 hits/s")
        .has_selected("write")
        .misses("new");
    user.sees("50 hits · 25.0% of all · 40.0% of zoom")
        .sees("25.0% matched");
}

#[test]
fn a_row_of_the_table_stays_selected() {
    let mut profile = profile(STACKS);
    let mut user = User::new(&profile, COLOUR);
    user.press("tj").has_selected("filter").sees("2 of 7");
    grow(&mut profile, &[("irq", 500)]);
    user.publish(&profile).has_selected("filter").sees("3 of 7");
}

#[test]
fn pausing_and_resetting_lose_nothing() {
    let mut profile = profile(STACKS);
    let mut user = User::new(&profile, COLOUR);
    grow(&mut profile, &[("late", 100)]);
    user.press("p")
        .publish(&profile)
        .sees("PAUSED")
        .misses("late");
    user.press("p")
        .sees("late")
        .press("r")
        .sees("nothing so far");
    grow(&mut profile, &[("later", 7)]);
    user.publish(&profile)
        .sees("since the reset · 7 hits in 2.0 s")
        .misses("app");
    user.press("R").sees("207 hits in 4.0 s").sees("app");
}

#[test]
fn saving_writes_what_is_shown_and_asks_before_replacing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.svg");
    let save = format!("s{}\r", path.display());
    let mut profile = profile(STACKS);
    let mut user = User::new(&profile, COLOUR);
    user.press("s").sees("save as: kflame.pb.gz").press("\x1b");
    user.press(&save).sees("saved");
    grow(&mut profile, &[("late", 5)]);
    user.press("rf")
        .publish(&profile)
        .press(&save)
        .sees("Replace it?")
        .press("\r");
    assert_eq!(fs::read_to_string(&path).unwrap(), "0 100 Callees");
    user.press(&save).press("y");
    assert_eq!(fs::read_to_string(&path).unwrap(), "0 5 Callers");
    user.press(&save.replace("a.svg", "no/a.svg"))
        .sees("cannot write")
        .sees("no/a.svg█");
}

#[test]
fn the_metric_can_be_switched() {
    let mut profile = profile(STACKS);
    let time = profile.add_metric(Metric::new("wall", kflame_profile::Unit::Nanoseconds));
    let frame = profile.intern(Frame::kernel("sleeper"));
    let node = profile.stack(&[frame], false);
    profile.add(node, time, 1_500_000);
    let mut user = User::new(&profile, COLOUR);
    user.misses("sleeper")
        .press("m")
        .sees("sleeper")
        .sees("1.50 ms wall");
    user.press("m").sees("100 hits · 100.0%");
}

#[test]
fn warnings_are_shown_and_kept() {
    let mut user = User::new(&profile(STACKS), COLOUR);
    user.view.warn("the disk is full\n  free \x1b[2J some");
    user.draw()
        .sees("the disk is full")
        .sees(r"  free \x1b[2J some");
    user.press("k")
        .misses("disk")
        .sees("w 1 warning")
        .press("w")
        .sees("disk");
}
