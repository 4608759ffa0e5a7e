//! The live view, through tmux.

use std::fs;

use rustix::process::Signal;

use crate::tmux::Tmux;

/// The number before the first ` hits in `.
fn hits(screen: &str) -> Option<u64> {
    let (before, _) = screen.split_once(" hits in ")?;
    before.rsplit(' ').next()?.replace(',', "").parse().ok()
}

fn wait_for_more_hits(tmux: &Tmux) -> String {
    let so_far = hits(&tmux.screen_where(|screen| hits(screen).is_some()));
    tmux.screen_where(|screen| hits(screen) > so_far && screen.contains("q quit"))
}

pub fn every_ending_restores_the_terminal() {
    let endings: [fn(&Tmux); 3] = [
        |tmux| _ = tmux.press(&["q"]),
        |tmux| _ = tmux.press(&["/", "C-c"]),
        |tmux| tmux.signal(Signal::TERM),
    ];
    for end in endings {
        let tmux = Tmux::start("", "");
        tmux.sees("outer").assert_taken();
        end(&tmux);
        assert_eq!(tmux.status(), 0);
        tmux.assert_restored();
    }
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

pub fn keys_and_clicks_work_while_hits_arrive() {
    let tmux = Tmux::start("", "");
    tmux.sees("outer").sees("hits/s");
    tmux.press(&["Down", "Enter", "/outer", "Enter"])
        .sees("100.0% matched");
    let screen = wait_for_more_hits(&tmux);
    assert!(
        screen.contains("▸inner") && screen.contains("of zoom"),
        "{screen}"
    );

    let row = screen.lines().position(|it| it.contains("▏outer")).unwrap() + 1;
    tmux.press(&["-l", &format!("\x1b[<0;3;{row}M")])
        .sees("▸outer");
    tmux.press(&["Escape"])
        .screen_where(|screen| !screen.contains("of zoom"));
    tmux.press(&["t"]).sees("function");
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
    tmux.press(&["s", "a.doc", "Enter"]).sees("`a.doc`");
}
