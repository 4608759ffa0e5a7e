use kflame_profile::{Normalise, Profile};

use super::*;

const ESC: &str = "\x1b";

#[test]
fn arrows_move_as_the_picture_lies() {
    let mut user = User::new(&profile(STACKS), COLOUR);
    user.press("k")
        .has_selected("app")
        .press("l")
        .has_selected("irq");
    user.press("\x1b[A")
        .has_selected("filter")
        .press("h")
        .has_selected("write");
    user.press("jj").has_selected("all").press("f");
    assert!(user.find("▸all").1 < user.find("▏send").1);
    user.press("j")
        .has_selected("send [tpm]")
        .sees("65 hits · 65.0% of all");
    user.press("f").has_selected("all");
}

#[test]
fn zooms_are_undone_one_by_one() {
    let mut user = User::new(&profile(STACKS), COLOUR);
    user.press("k\r").misses("irq").press("k\r").misses("write");
    user.press("kk")
        .sees("40 hits · 40.0% of all · 80.0% of zoom · self 40");
    user.press(ESC).sees("write").misses("irq");
    user.press("\x7f").sees("irq").has_selected("send [tpm]");
}

#[test]
fn the_mouse_selects_and_zooms() {
    for flip in ["", "f"] {
        let mut user = User::new(&profile(STACKS), COLOUR);
        user.press(flip)
            .click_on("write", 1)
            .has_selected("write")
            .sees("irq");
        user.click_on("irq", 2)
            .misses("write")
            .press("\x1b[<2;1;1M")
            .sees("write");
    }
}

#[test]
fn deep_stacks_scroll() {
    let stack: Vec<_> = (0..100).map(|depth| format!("f{depth}_")).collect();
    let mut user = User::new(&profile(&[(&stack.join(";"), 1)]), COLOUR);
    user.sees("▲ more").misses("▼ more").sees("f1_");
    user.press("\x1b[<64;1;1M").misses("f1_").sees("▼ more");
    user.press("\x1b[5~\x1b[5~").sees("▸f33_");
    user.press("G")
        .sees("▸f99_")
        .misses("▲ more")
        .press("g")
        .sees("▸all");
}

#[test]
fn a_search_counts_each_stack_once() {
    let mut user = User::new(&profile(STACKS), COLOUR);
    user.press("/transmit|send\r")
        .sees("75.0% matched in 2 places");
    user.press("n")
        .sees("1 of 2")
        .sees("50 hits")
        .press("n")
        .sees("25 hits");
    user.press("n").sees("1 of 2").press("N").sees("2 of 2");
    user.press("/[tpm]\r").sees("65.0% matched");
    user.press("/w*e\r").sees("25.0% matched");
    user.press("/[!a-q]e?d\r").sees("75.0% matched");
    user.press("/IRQ")
        .sees("no match")
        .press("\x15(")
        .sees("no match");
    user.press(ESC).misses("match");
}

#[test]
fn what_is_too_narrow_to_draw_is_marked_and_can_be_reached() {
    let names: Vec<_> = (0..500)
        .map(|number| format!("main;tiny{number}_"))
        .collect();
    let stacks: Vec<_> = names
        .iter()
        .map(|it| (&**it, 1))
        .chain([("main", 500)])
        .collect();
    let mut user = User::new(&profile(&stacks), COLOUR);
    assert!(user.lines().contains(&"░".repeat(40)));
    user.press("/tiny77_\rn")
        .sees("▸tiny77_")
        .press("gkk")
        .sees("▸tiny0_");
}

#[test]
fn the_table_sorts_and_finds() {
    let mut user = User::new(&profile(&[STACKS, &[("app;reader", 25)]].concat()), BARE);
    user.press("t").has_selected("send [tpm]");
    user.sees("10    8.0%            75   60.0%    transmit");
    user.press("l").has_selected("app");
    user.click_on("self", 1).has_selected("send [tpm]");
    user.press("hjjj").has_selected("read");
    user.press("\r").sees("40.0% matched, 1 of 1").sees(">read");
}

#[test]
fn a_comparison_shows_what_changed() {
    let before = profile(&[("a;up", 10), ("a;down", 50), ("a;gone", 5)]);
    let after = profile(&[("a;up", 30), ("a;down", 25)]);
    let both = Profile::compare(&before, &after, Normalise::None).unwrap();
    let mut user = User::new(&both, COLOUR);
    let is_red =
        |style: Style| matches!(style.bg, Some(ratatui::style::Color::Rgb(r, _, b)) if r > b);
    assert!(is_red(user.style_of("+200%")) && !is_red(user.style_of("-50%")));
    user.press("kk").sees("+200%: 10 -> 30");
    user.press("t")
        .sees("largest changes")
        .has_selected("down")
        .sees("-5    gone");
}
