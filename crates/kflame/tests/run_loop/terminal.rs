//! The live view, through tmux.

use std::fs;

use rustix::process::Signal;

use crate::harness::wait_until;
use crate::tmux::Tmux;

/// The number before the first ` hits in `.
fn hits(screen: &str) -> Option<u64> {
    let (before, _) = (screen.split_once(" hits in ")).or_else(|| screen.split_once(" hit in "))?;
    before.rsplit(' ').next()?.replace(',', "").parse().ok()
}

fn wait_for_more_hits(tmux: &Tmux) -> String {
    let so_far = hits(&tmux.screen_where(|screen| hits(screen).is_some()));
    tmux.screen_where(|screen| hits(screen) > so_far && screen.contains("q quit"))
}

pub fn every_ending_restores_the_terminal() {
    let endings: [fn(&Tmux); 5] = [
        |tmux| _ = tmux.press(&["q"]),
        |tmux| _ = tmux.press(&["/", "C-c"]),
        |tmux| tmux.signal(Signal::INT),
        |tmux| tmux.signal(Signal::TERM),
        |tmux| tmux.signal(Signal::HUP),
    ];
    for end in endings {
        let tmux = Tmux::start("", "");
        tmux.sees("outer").assert_taken();
        end(&tmux);
        assert_eq!(tmux.status(), 0);
        tmux.assert_restored();
    }
}

pub fn a_view_that_is_taken_away_leaves_its_profile() {
    let tmux = Tmux::start("", "");
    tmux.sees("outer").signal(Signal::TERM);
    assert_eq!(tmux.status(), 0);
    let messages = tmux.folder.read("stderr");
    let (_, rest) = messages.split_once("`kflame view ").unwrap();
    assert!(tmux.folder.path(rest.split('`').next().unwrap()).exists());
}

pub fn an_error_restores_the_terminal() {
    let tmux = Tmux::start("", "--summary s.json");
    let summary = tmux.sees("outer").folder.path("s.json");
    wait_until(|| {
        let _ = fs::remove_file(&summary);
        fs::create_dir(&summary).is_ok()
    });
    tmux.press(&["q"]);
    assert_eq!(tmux.status(), 1);
    tmux.assert_restored();
    assert!(tmux.folder.read("stderr").contains("s.json"));
}

pub fn a_panic_restores_the_terminal() {
    let tmux = Tmux::start("", "--panic-on trigger");
    fs::write(tmux.folder.path("trigger"), "").unwrap();
    assert_ne!(tmux.status(), 0);
    tmux.assert_restored();
}

pub fn a_hang_up_ends_the_run_even_without_its_signal() {
    let tmux = Tmux::start("env --ignore-signal=HUP", "--summary s.json");
    tmux.sees("outer").hang_up();
    assert_eq!(tmux.status(), 0);
    assert!(tmux.folder.read("s.json").contains("hits"));
}

pub fn ctrl_z_lends_the_terminal_to_the_shell() {
    let tmux = Tmux::start("", "");
    tmux.sees("outer").press(&["C-z"]).assert_restored();
    tmux.press(&["fg", "Enter"]);
    wait_for_more_hits(&tmux);
    tmux.assert_taken();

    tmux.press(&["C-z"]).assert_restored();
    tmux.press(&["bg; echo $((6 * 7))nd", "Enter"])
        .sees("42nd")
        .assert_restored();
    tmux.press(&["fg", "Enter"]).sees("q quit").press(&["q"]);
    assert_eq!(tmux.status(), 0);
    tmux.assert_restored();
}

pub fn zoom_selection_and_search_survive_updates() {
    let tmux = Tmux::start("", "--branches");
    tmux.sees("writer")
        .sees("hits/s")
        .press(&["/writer", "Enter"]);
    tmux.sees("25.0% matched")
        .press(&["Down", "Down", "Right", "Enter"]);
    tmux.lacks("reader");
    wait_for_more_hits(&tmux);
    tmux.sees("▸writer").sees("25.0% matched").lacks("reader");
    tmux.sees_line(&["25.0% of all", "100.0% of zoom"]);
    tmux.press(&["Escape"]).sees("reader");
    tmux.press(&["Escape"]).lacks("matched");
}

pub fn the_mouse_selects_and_zooms() {
    let tmux = Tmux::start("", "--branches");
    tmux.click("reader", &[0]).sees("▸reader").sees("writer");
    tmux.click("writer", &[0, 0])
        .sees("▸writer")
        .lacks("reader");
    tmux.click("writer", &[2]).sees("reader");
}

pub fn flip_metric_table_and_help() {
    let tmux = Tmux::start("", "--branches");
    let is_above = |upper: &str, lower: &str| {
        tmux.screen_where(|it| it.find(upper).is_some_and(|at| Some(at) < it.find(lower)));
    };
    is_above("callers:", "▏inner");
    is_above("▏inner", "▏outer");
    tmux.sees_line(&["▏inner", "100.0%"])
        .press(&["f"])
        .sees("callees:");
    tmux.sees_line(&["▏outer", "100.0%"]);
    tmux.sees_line(&["▏inner", "75.0%", "25.0%"]);

    tmux.press(&["t"]).sees("top functions");
    tmux.sees_line(&["75.0%", "reader"]).press(&["m"]);
    tmux.sees("width is bytes").sees_line(&["10.0%", "reader"]);
    is_above("writer", "reader");
    tmux.press(&["?"])
        .sees("Keys")
        .sees_line(&["q, Ctrl-C", "quit"]);
    tmux.press(&["q"]).lacks("Keys").sees("q quit");
}

pub fn pause_and_reset_leave_the_capture_running() {
    let tmux = Tmux::start("", "--hits-from hits");
    let feed = |total: &str| {
        fs::write(tmux.folder.path("hits"), total).unwrap();
        tmux.folder.wait_for("hits.seen", total);
    };
    feed("3");
    tmux.sees(" 3 hits in").press(&["p"]).sees("PAUSED");
    feed("8");
    // A key makes it draw again.
    tmux.press(&["t"]).sees("function").sees(" 3 hits in");
    tmux.press(&["p"]).sees(" 8 hits in");
    tmux.press(&["r"]).sees_line(&["since the reset"]);
    feed("10");
    tmux.sees_line(&["since the reset", " 2 hits in"]);
    tmux.press(&["R"]).sees(" 10 hits in");
}

pub fn losses_and_the_owners_of_code_stand_out() {
    let tmux = Tmux::start("COLORTERM=truecolor", "--branches");
    tmux.sees("7 lost");
    let [red, _, blue] = tmux.colour_behind("▏inner [tpm]");
    assert!(blue > red, "a module is blue");
    let [red, _, blue] = tmux.colour_behind("▏outer");
    assert!(red > blue, "the kernel is orange");
}

pub fn a_comparison_is_red_and_blue() {
    let files = [
        ("a", "m;more 10\nm;less 30\n"),
        ("b", "m;more 30\nm;less 10\n"),
    ];
    let tmux = Tmux::kflame("diff a b", &files);
    let [red, _, blue] = tmux.colour_behind("▏more");
    assert!(red > blue.saturating_add(50), "{red} {blue}");
    let [red, _, blue] = tmux.colour_behind("▏less");
    assert!(blue > red.saturating_add(50), "{red} {blue}");
    tmux.press(&["t"]).sees("largest changes");
    tmux.sees_line(&["+20", "more"])
        .sees_line(&["-20", "less"])
        .press(&["q"]);
    assert_eq!(tmux.status(), 0);
    tmux.assert_restored();
}

pub fn warnings_from_before_the_view_opened_are_in_it() {
    let tmux = Tmux::kflame("view a", &[("a", "m;f 1\nno count\n")]);
    tmux.sees("3 warnings").press(&["w"]);
    tmux.sees("Warnings").sees("line 2").press(&["C-c"]);
    assert_eq!(tmux.status(), 0);
    assert_eq!(tmux.folder.read("stderr").matches("left out").count(), 1);
}

pub fn the_picture_follows_the_size_and_takes_none_for_80_by_24() {
    let tmux = Tmux::start("", "");
    let has_size = |width: usize, height: usize| {
        tmux.screen_where(|screen| {
            let last = screen.lines().nth(height - 1).unwrap_or_default();
            last.ends_with("q quit") && last.chars().count() == width - 1
        })
    };
    tmux.press(&["p"]).sees("PAUSED");
    tmux.run(&["resize-window", "-x", "100", "-y", "30"]);
    has_size(100, 30);
    tmux.stty(&["rows", "0", "cols", "0"]);
    has_size(80, 24);
}

pub fn no_color_and_an_ascii_locale_are_heeded() {
    let has_colour = |tmux: &Tmux| {
        let screen = tmux.sees("outer").run(&["capture-pane", "-pe"]);
        // tmux writes each colour as a sequence of its own. 39 and 49 are the defaults.
        let codes = screen
            .split("\x1b[")
            .skip(1)
            .map(|it| it.split([';', 'm']).next());
        let mut codes = codes.filter_map(|it| it?.parse::<u8>().ok());
        codes.any(|code| matches!(code, 30..=38 | 40..=48 | 90..=107))
    };
    assert!(has_colour(&Tmux::start("", "")));
    let tmux = Tmux::start("NO_COLOR=1 LC_ALL=C", "");
    assert!(!has_colour(&tmux));
    assert!(
        tmux.screen_where(|screen| screen.contains("[outer"))
            .is_ascii()
    );
}

pub fn hostile_names_stay_text() {
    let name = r#"--inner "$(printf '\033]2;owned\007\033[?1049l<&>\n\346\227\245')""#;
    let tmux = Tmux::start("", name);
    let shown = r"\x1b]2;owned\x07\x1b[?1049l<&>\x0a日";
    tmux.sees(shown)
        .press(&["t"])
        .sees("function")
        .sees(shown)
        .assert_taken();
    assert_ne!(tmux.ask("#{pane_title}"), "owned");
}

pub fn saving_writes_what_is_shown() {
    let tmux = Tmux::start("", "");
    tmux.sees("outer").press(&["p"]);
    let screen = tmux.screen_where(|screen| screen.contains("p resume"));
    tmux.press(&["s", "a.folded", "Enter"])
        .sees("saved a.folded");
    let expected = format!("outer;inner {}\n", hits(&screen).unwrap());
    assert_eq!(tmux.folder.read("a.folded"), expected);
    tmux.press(&["s", "a.folded", "Enter"])
        .sees("Replace it?")
        .press(&["n"]);
    tmux.press(&["s", "Enter"]).sees("saved kflame.pb.gz");
    assert!(
        fs::read(tmux.folder.path("kflame.pb.gz"))
            .unwrap()
            .starts_with(b"\x1f\x8b")
    );
    tmux.press(&["s", "a.doc", "Enter"]).sees("end the name in");
}
