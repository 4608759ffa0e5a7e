use kflame_profile::SourceLine;
use ratatui::style::{Color, Modifier};

use super::*;

#[test]
fn without_colour_or_unicode_all_can_be_told_apart() {
    let mut user = User::new(&profile(STACKS), BARE);
    user.resize(60, 11).press("/write\rk");
    let expected = [
        " kflame  demo                                          live",
        " 100 hits",
        "  write  25.0% matched in 1 place",
        "{send [tpm]      40.0% }      {send [tpm]   }",
        "[transmit              50.0% ][transmit     ]",
        "[read                  50.0% ][write* 25.0% ]<filter 25.0% >",
        ">app                                  75.0% )[irq    25.0% ]",
        "|all                                                100.0% |",
        " app",
        " 75 hits; 75.0% of all; self 0 (0.0%)",
        " Enter zoom  n next  / search  t table       ? help  q quit",
    ];
    assert_eq!(user.lines(), expected);
    assert!(
        user.style_of(">app")
            .add_modifier
            .contains(Modifier::REVERSED)
    );
    assert!(
        user.style_of("[write")
            .add_modifier
            .contains(Modifier::UNDERLINED)
    );
    let mut cells = user.buffer().content.iter();
    assert!(cells.all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
}

#[test]
fn every_palette_tells_the_owners_apart() {
    for palette in [Palette::True, Palette::Indexed, Palette::Sixteen] {
        let user = User::new(&profile(STACKS), Theme { palette, ..COLOUR });
        let colours = ["app", "read", "send", "filter"].map(|it| user.style_of(it).bg);
        assert_eq!(std::collections::HashSet::from(colours).len(), 4);
    }
}

#[test]
fn no_loss_is_cut_off() {
    let mut profile = profile(STACKS);
    profile.title = "long ".repeat(50);
    let accounting = &mut profile.accounting;
    (accounting.lost, accounting.suspect, accounting.throttled) = (u64::MAX, u64::MAX - 1, 3);
    accounting.missed = Some(u64::MAX);
    let mut user = User::new(&profile, COLOUR);
    for keys in ["", "t", "?"] {
        user.press(keys);
        profile.losses().iter().for_each(|loss| _ = user.sees(loss));
    }
    user.sees("100 hits");
}

#[test]
fn the_help_fits_the_classic_size() {
    User::new(&profile(STACKS), BARE)
        .press("?")
        .sees("arrows")
        .sees("Ctrl-C  quit");
}

#[test]
fn names_stay_text() {
    let profile = profile(&[("\x1b]0\x07<b>&\n;日本語の関数", 1)]);
    for (theme, wide) in [(COLOUR, "日本語の関数"), (BARE, r"\u65e5\u672c")] {
        let mut user = User::new(&profile, theme);
        user.sees(r"\x1b]0\x07<b>&\x0a").sees(wide);
        user.press("t").sees(r"\x1b]0\x07<b>&\x0a").sees(wide);
    }
    User::new(&profile, COLOUR).resize(9, 24).sees("▏日本語…");
}

#[test]
fn a_long_path_keeps_its_file_and_line() {
    let mut profile = profile(&[]);
    let file = format!("{}drivers/tpm.c", "build/".repeat(30));
    let source = Some(SourceLine { file, line: 42 });
    let frame = profile.intern(Frame {
        source,
        ..Frame::kernel("send")
    });
    let node = profile.stack(&[frame], false);
    profile.add(node, 0, 1);
    User::new(&profile, COLOUR)
        .press("k")
        .sees("drivers/tpm.c:42");
}

#[test]
fn the_environment_picks_the_theme() {
    let theme = |settings: &str| {
        Theme::from_environment(|name| {
            let mut pairs = settings.split(' ').filter_map(|it| it.split_once('='));
            pairs.find(|it| it.0 == name).map(|it| it.1.into())
        })
    };
    assert_eq!(
        theme("COLORTERM=truecolor NO_COLOR= LANG=de_DE.utf8"),
        COLOUR
    );
    assert_eq!(
        theme("COLORTERM=truecolor NO_COLOR=1 LC_ALL=C LANG=C.UTF-8"),
        BARE
    );
    assert_eq!(theme("TERM=vt220"), BARE);
    assert_eq!(theme("TERM=tmux-256color").palette, Palette::Indexed);
    assert_eq!(theme("TERM=linux").palette, Palette::Sixteen);
}
