//! The fake command in a real terminal of 80 by 24, started from a shell with job control.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};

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
    /// The command's pid, standard error and status go to files of those names.
    pub fn start(variables: &str, args: &str) -> Self {
        let folder = Folder::new();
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

        let fake = env::current_exe().unwrap();
        let script = format!(
            "trap : HUP\n\
             echo | {FAKE_VARIABLE}=1 {variables} sh -c 'echo $$ >pid; exec \"$@\"' - \
             '{}' --interval 50ms {args} 2>stderr\n\
             echo $? >status\n",
            fake.display()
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
        let output = tmux.current_dir(self.folder.path("")).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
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

    pub fn stty(&self, args: &[&str]) -> String {
        let mut stty = Command::new("stty");
        let output = stty
            .args(["-F", &self.ask("#{pane_tty}")])
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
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
