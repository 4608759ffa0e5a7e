//! The live terminal view of a real capture, through tmux.

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::process::{Process, eventually};
use kflame_guest_tests::stacks::Stacks;
use kflame_guest_tests::{guest_only, kflame};

/// A server, whose folder has its socket and is where its windows start.
pub struct Tmux(pub Process);

impl Tmux {
    pub fn start(columns: u32, script: &str) -> Self {
        let mut server = Process::spawn(&["tmux", "-D", "-f", "/dev/null", "-S", "socket"]);
        server.wait_until("it listens", |it| it.path("socket").exists());
        let folder = server.path("").display().to_string();
        let tmux = Self(server);
        tmux.run(&[
            "new-session",
            "-d",
            &format!("-x{columns}"),
            "-y24",
            "-c",
            &folder,
            "sh",
            "-c",
            script,
        ]);
        tmux
    }

    fn run(&self, args: &[&str]) -> String {
        let socket = self.0.path("socket").display().to_string();
        let run = Process::spawn(&[&["tmux", "-uS", &socket], args].concat()).wait();
        run.assert_exit(0).stdout.clone()
    }

    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    pub fn sees(&self, texts: &[&str]) -> String {
        let mut screen = String::new();
        let has_all = eventually(|| {
            screen = self.run(&["capture-pane", "-p"]);
            texts.iter().all(|text| screen.contains(text))
        });
        assert!(has_all, "no {texts:?} in\n{screen}");
        screen
    }
}

#[test]
fn the_view_follows_a_capture_and_saves_it() {
    guest_only!();
    let driver = Driver::load();
    let binary = kflame::binary();
    let tmux = Tmux::start(
        80,
        &format!("'{binary}' callers kft_leaf -n 5 --interval 200ms; echo \"status $?\"; read key"),
    );
    tmux.sees(&["kft_leaf", "nothing so far"]);
    driver.run("chain 5");
    tmux.sees(&[" 5 hits in", "kft_chain_outer [kflame_test]"]);

    tmux.press(&["Down", "Down", "Enter", "/middle", "Enter"]);
    tmux.sees(&["100.0% matched"]);
    driver.run("chain 7");
    tmux.sees(&[" 12 hits in", "100.0% matched", "of zoom"]);

    tmux.press(&["s", "saved.folded", "Enter"]);
    tmux.sees(&["saved saved.folded"]);
    let saved = Stacks::parse(&tmux.0.read("saved.folded").unwrap());
    assert_eq!(saved, driver::stacks(&[(CHAIN, 12)]));

    tmux.press(&["q"]);
    tmux.sees(&["attached to", "12 hits", "status 0"]);
}

#[test]
fn bpf_top_takes_the_keyboard_only_if_that_is_its_input() {
    guest_only!();
    let top = format!("'{}' bpf top --interval 200ms", kflame::binary());
    let tmux = Tmux::start(
        80,
        &format!("{top}; echo \"status $?\"; stty -a | grep -o ' icanon'; {top} </dev/null"),
    );
    tmux.sees(&["; q gives the totals"]);
    tmux.press(&["q"]);
    tmux.sees(&["status 0", " icanon", "; Ctrl-C gives the totals"]);
}
