//! Finding and reading the source files that a profile names. A profile may come from anyone and
//! kflame may be root, so nothing but source code is ever opened.

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use kflame_profile::text::{cause, printable};

/// In bytes. The kernel's largest file of code has under 2 MiB.
pub const LARGEST_FILE: u64 = 4 << 20;
const ENDINGS: [&str; 12] = [
    "c", "h", "S", "s", "rs", "cc", "cpp", "cxx", "hh", "hpp", "inl", "go",
];
/// `PATH_MAX`.
const LONGEST_NAME: usize = 4096;
const TAB_STOP: usize = 8;

/// Where source files are looked for.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    trees: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// Where it was found.
    pub path: PathBuf,
    /// With tabs as spaces, and control characters spelled out. Markup is not escaped.
    pub lines: Vec<String>,
}

/// Why there is no text. It prints as a sentence with the next step, which is not escaped.
#[derive(Debug)]
pub enum Unread {
    NotFound,
    NotSource,
    TooLarge,
    Failed(PathBuf, io::Error),
}

impl Sources {
    /// With no `trees`, a file is looked for where the profile says, and then in the current
    /// folder. Otherwise it is looked for only in them.
    pub fn new(trees: Vec<PathBuf>) -> Self {
        Self { trees }
    }

    /// `name` is a file as a profile has it.
    pub fn read(&self, name: &str) -> Result<Text, Unread> {
        if name.len() > LONGEST_NAME || !has_source_ending(Path::new(name)) {
            return Err(Unread::NotSource);
        }
        let mut places = self.places(Path::new(name)).into_iter();
        let path = places.find(|it| it.exists()).ok_or(Unread::NotFound)?;
        let bytes = read_source(&path)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().map(plain).collect();
        Ok(Text { path, lines })
    }

    /// A relative name starts at the top of a tree. An absolute one starts with the folder of the
    /// machine that built it, whose length is not known, so the longest ending comes first.
    fn places(&self, name: &Path) -> Vec<PathBuf> {
        let is_plain = |it: &Component| matches!(it, Component::Normal(_) | Component::CurDir);
        let mut parts: Vec<_> = name.components().rev().take_while(is_plain).collect();
        parts.reverse();
        let starts = match name.components().all(|it| is_plain(&it)) {
            true => 1,
            // Any folder may have some `main.c`.
            false if self.trees.is_empty() => parts.len().saturating_sub(1),
            false => parts.len(),
        };
        let endings = (0..starts).map(|start| PathBuf::from_iter(&parts[start..]));
        match &self.trees[..] {
            [] => [name.into()].into_iter().chain(endings).collect(),
            trees => {
                (endings.flat_map(|it| trees.iter().map(move |tree| tree.join(&it)))).collect()
            }
        }
    }
}

impl Text {
    /// What to say if the profile has a line that this file lacks.
    pub fn doubt(&self, last_line: u32) -> Option<&'static str> {
        (last_line as usize > self.lines.len()).then_some(
            "This file is too short to be the one that was compiled: --source-tree DIR names the tree.",
        )
    }
}

fn has_source_ending(path: &Path) -> bool {
    (path.extension()).is_some_and(|ending| ENDINGS.iter().any(|it| ending == *it))
}

fn read_source(path: &Path) -> Result<Vec<u8>, Unread> {
    let failed = |error| Unread::Failed(path.into(), error);
    // A link may lead anywhere, and merely opening a device can have an effect.
    let real = fs::canonicalize(path).map_err(failed)?;
    if !has_source_ending(&real) || !real.is_file() {
        return Err(Unread::NotSource);
    }
    // It may have been replaced meanwhile.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(real);
    let file = file.map_err(failed)?;
    let size = match file.metadata().map_err(failed)? {
        facts if !facts.is_file() => return Err(Unread::NotSource),
        facts if facts.len() > LARGEST_FILE => return Err(Unread::TooLarge),
        facts => facts.len(),
    };
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

fn plain(line: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for (index, part) in line.split('\t').map(printable).enumerate() {
        let gap = if index == 0 {
            0
        } else {
            TAB_STOP - column % TAB_STOP
        };
        text.extend(std::iter::repeat_n(' ', gap));
        text += &part;
        column += gap + part.chars().count();
    }
    text
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str(
                "The file was not found: --source-tree DIR names the top of the source tree.",
            ),
            Self::NotSource => write!(
                f,
                "The text is not shown: only regular files that end in .{} are read.",
                ENDINGS.join(" .")
            ),
            Self::TooLarge => write!(
                f,
                "The text is not shown: the file is larger than {} MiB.",
                LARGEST_FILE >> 20
            ),
            Self::Failed(path, error) => {
                write!(f, "Cannot read {}: {}.", path.display(), cause(error))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, Sources) {
        let top = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let sources = Sources::new(vec![top.path().join("linux")]);
        (top, sources)
    }

    #[test]
    fn a_path_of_the_build_machine_is_found_by_its_longest_ending() {
        let (top, sources) = tree(&[
            ("linux/kernel/signal.c", "core"),
            ("linux/arch/x86/kernel/signal.c", "\tx86\tand\x1b[2J\r\n"),
        ]);
        let text = sources.read("/build/7.0/arch/x86/kernel/signal.c").unwrap();
        assert_eq!(text.lines, [r"        x86     and\x1b[2J"]);
        assert!(text.doubt(1).is_none() && text.doubt(2).is_some());
        assert_eq!(sources.read("./kernel/signal.c").unwrap().lines, ["core"]);
        let other = sources.read("arch/arm64/kernel/signal.c");
        assert!(matches!(other, Err(Unread::NotFound)));
        let recorded = top.path().join("linux/kernel/signal.c");
        assert!(Sources::default().read(recorded.to_str().unwrap()).is_ok());
    }

    #[test]
    fn nothing_but_source_code_in_the_named_tree_is_read() {
        let (top, sources) = tree(&[("linux/key", "x"), ("linux/dir.c/a", ""), ("out.c", "x")]);
        let linux = top.path().join("linux");
        symlink("key", linux.join("link.c")).unwrap();
        std::os::unix::net::UnixListener::bind(linux.join("socket.c")).unwrap();
        for name in ["key", "link.c", "dir.c", "socket.c", ""] {
            assert!(
                matches!(sources.read(name), Err(Unread::NotSource)),
                "{name}"
            );
        }
        for name in ["../out.c", top.path().join("out.c").to_str().unwrap()] {
            assert!(
                matches!(sources.read(name), Err(Unread::NotFound)),
                "{name}"
            );
        }
        let large = fs::File::create(linux.join("large.h")).unwrap();
        large.set_len(LARGEST_FILE + 1).unwrap();
        assert!(matches!(sources.read("large.h"), Err(Unread::TooLarge)));
    }
}
