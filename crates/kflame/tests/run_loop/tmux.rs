//! A command in a real terminal of 80 by 24, started from a shell with job control.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{KFLAME, printed};
use crate::harness::{FAKE_VARIABLE, Folder, Run, wait_until};

pub struct Tmux {
    server: Run,
    pub folder: Folder,
    /// As they were before the command started.
    modes: String,
}

pub fn is_installed() -> bool {
    Command::new("tmux").arg("-V").output().is_ok()
}

impl Tmux {
    /// Runs the fake command.
    pub fn start(variables: &str, args: &str) -> Self {
        let fake = env::current_exe().unwrap();
        let command = format!("'{}' --interval 50ms {args}", fake.display());
        let variables = format!("{FAKE_VARIABLE}=1 {variables}");
        Self::of(Folder::new(), &variables, &command)
    }

    /// Runs kflame itself, in 24-bit colour, beside files with these names and texts.
    pub fn kflame(args: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Self {
        let folder = Folder::new();
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text).unwrap();
        }
        let command = format!("'{KFLAME}' {args}");
        Self::of(folder, "COLORTERM=truecolor", &command)
    }

    /// The command's pid, standard error and status go to files of those names.
    fn of(folder: Folder, variables: &str, command: &str) -> Self {
        let mut server = Command::new("tmux");
        server
            .args(["-D", "-f", "/dev/null", "-S"])
            .arg(folder.path("socket"));
        server
            .env_clear()
            .envs([("LANG", "C.UTF-8"), ("PS1", "prompt> ")]);
        server.env("PATH", env::var_os("PATH").unwrap());
        let server = Run::of(server.stdin(std::process::Stdio::null()));
        wait_until(|| folder.path("socket").exists());

        let script = format!(
            "trap : HUP\n\
             echo | {variables} sh -c 'echo $$ >pid; exec \"$@\"' - {command} 2>stderr\n\
             echo $? >status\n"
        );
        fs::write(folder.path("script"), script).unwrap();
        let modes = String::new();
        let mut tmux = Self {
            server,
            folder,
            modes,
        };
        let here = tmux.folder.path("").display().to_string();
        tmux.run(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "-c",
            &here,
            "sh",
            "-i",
        ]);
        tmux.sees("prompt>");
        tmux.modes = tmux.modes();
        tmux.press(&["sh script", "Enter"]).sees("q quit");
        tmux
    }

    pub fn run(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.arg("-uS").arg(self.folder.path("socket")).args(args);
        printed(tmux.current_dir(self.folder.path("")))
    }

    pub fn press(&self, keys: &[&str]) -> &Self {
        self.run(&[&["send-keys"], keys].concat());
        self
    }

    pub fn ask(&self, format: &str) -> String {
        self.run(&["display-message", "-p", format]).trim().into()
    }

    #[track_caller]
    pub fn screen_where(&self, condition: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.run(&["capture-pane", "-p"]);
            if condition(&screen) {
                return screen;
            }
            let errors = self.folder.read("stderr");
            assert!(
                start.elapsed().as_secs() < 30,
                "gave up on\n{screen}{errors}"
            );
            sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.screen_where(|screen| screen.contains(text));
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        self.screen_where(|screen| !screen.contains(text));
        self
    }

    /// Waits for one line that has all of `texts`.
    #[track_caller]
    pub fn sees_line(&self, texts: &[&str]) -> &Self {
        let has_all = |line: &str| texts.iter().all(|text| line.contains(text));
        self.screen_where(|screen| screen.lines().any(has_all));
        self
    }

    /// Presses mouse buttons on the first `text`: 0 is the left one, and 2 the right.
    #[track_caller]
    pub fn click(&self, text: &str, buttons: &[u8]) -> &Self {
        let screen = self.screen_where(|screen| screen.contains(text));
        let before = screen.split_once(text).unwrap().0;
        let row = before.split('\n').count();
        let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
        let report = |it| format!("\x1b[<{it};{column};{row}M\x1b[<{it};{column};{row}m");
        self.press(&["-l", &buttons.iter().map(report).collect::<String>()])
    }

    /// The 24-bit colour behind the first `text`.
    #[track_caller]
    pub fn colour_behind(&self, text: &str) -> [u8; 3] {
        let screen = self.sees(text).run(&["capture-pane", "-pe"]);
        let before = screen.split_once(text).unwrap().0;
        let mut numbers = before.rsplit_once("48;2;").unwrap().1.split([';', 'm']);
        [(); 3].map(|()| numbers.next().unwrap().parse().unwrap())
    }

    pub fn stty(&self, args: &[&str]) -> String {
        let mut stty = Command::new("stty");
        printed(stty.args(["-F", &self.ask("#{pane_tty}")]).args(args))
    }

    fn modes(&self) -> String {
        let flags = "alternate #{alternate_on}, cursor #{cursor_flag}, wrap #{wrap_flag}, \
                     mouse #{mouse_any_flag} #{mouse_sgr_flag}";
        self.stty(&["-a"]) + &self.ask(flags)
    }

    #[track_caller]
    pub fn assert_taken(&self) {
        let modes = self.modes();
        assert!(modes.contains("-icanon"), "{modes}");
        assert!(
            modes.ends_with("alternate 1, cursor 0, wrap 0, mouse 1 1"),
            "{modes}"
        );
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        self.screen_where(|screen| screen.trim_end().ends_with("prompt>"));
        assert_eq!(self.modes(), self.modes);
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.folder.read("pid").trim().parse().unwrap());
        kill_process(pid.unwrap(), signal).unwrap();
    }

    /// The terminal goes away, as when ssh is cut off.
    pub fn hang_up(&self) {
        self.server.signal(Signal::KILL);
    }

    pub fn status(&self) -> i32 {
        self.folder.wait_for("status", "\n");
        self.folder.read("status").trim().parse().unwrap()
    }
}
