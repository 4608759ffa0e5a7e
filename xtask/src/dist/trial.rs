//! Running the main job with everything that was built, in one guest.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::guest::Guest;
use crate::kernel::Kernel;
use crate::paths;

const SCRIPTS: [(&str, &str); 3] = [
    ("bare", include_str!("bare.sh")),
    ("installed", include_str!("installed.sh")),
    ("job", include_str!("job.sh")),
];
/// How many calls job.sh makes.
const CALLS: u64 = 100;

/// `binary` runs in the bare initramfs, `package` is installed, and `others` run as they are.
/// Their flame graphs are left in `out`.
pub fn run(
    kernel: &Kernel,
    binary: &Path,
    package: &Path,
    others: &[PathBuf],
    out: &Path,
) -> Result<()> {
    let scripts = tempfile::tempdir()?;
    let mut programs = vec![binary.to_owned(), package.to_owned()];
    programs.extend_from_slice(others);
    for (name, text) in SCRIPTS {
        let script = scripts.path().join(name);
        fs::write(&script, text)?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
        programs.push(script);
    }
    let mut guest = Guest::new(kernel, &programs);
    guest.append = "rdinit=/guest/bin/bare".into();
    guest.timeout = Some(Duration::from_secs(600));
    guest.out = paths::empty_folder(out)?;

    let others: Vec<_> = others.iter().map(|path| file_name(path)).collect();
    let status = guest.run(&[&["installed", file_name(package)], &others[..]].concat())?;
    ensure!(status == 0, "the trial failed (exit status {status})");
    for name in ["static", "deb"].into_iter().chain(others) {
        let read = |ending| {
            fs::read_to_string(out.join(name).with_extension(ending))
                .with_context(|| format!("`{name}` wrote no .{ending} file"))
        };
        check(&read("folded")?, &read("svg")?)
            .with_context(|| format!("the profile of `{name}` in {} is wrong", out.display()))?;
    }
    Ok(())
}

fn file_name(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}

fn check(folded: &str, svg: &str) -> Result<()> {
    let calls: u64 = folded
        .lines()
        .filter_map(|line| line.split_once(";ksys_read;vfs_read "))
        .filter_map(|(_, count)| count.parse::<u64>().ok())
        .sum();
    ensure!(
        calls == CALLS,
        "it has {calls} calls of vfs_read from ksys_read, not {CALLS}"
    );
    ensure!(
        svg.contains("<title>ksys_read (") && svg.trim_end().ends_with("</svg>"),
        "its flame graph is not whole"
    );
    Ok(())
}
