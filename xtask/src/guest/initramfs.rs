//! The files that a guest starts with: init, its settings, the command and the first modules.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt::Write};

use anyhow::{Context, Result};

use super::Guest;
use crate::kernel::{Kernel, decompress};
use crate::process::{self, Run, quote};
use crate::{packages, paths};

pub const FILE: &str = "initramfs.cpio";

/// What init needs before it can reach the host's files, and what it mounts.
const BOOT_MODULES: [&str; 5] = [
    "virtio_pci",
    "virtio_console",
    "9pnet_virtio",
    "9p",
    "overlay",
];
/// Host folders that init covers with empty ones.
const COVERED: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
const PASSED_ON: [&str; 3] = ["CI", "NO_COLOR", "TERM"];

pub fn write(guest: &Guest, userland: Option<&Path>, command: &[&str], run: &Path) -> Result<()> {
    let root = paths::folder(&run.join("initramfs"))?;
    let busybox = process::find("busybox").context("cannot find busybox")?;
    let guests_busybox = userland.map_or(busybox.clone(), |root| root.join("bin/busybox"));
    paths::copy_into(&guests_busybox, &paths::folder(&root.join("bin"))?)?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
    add_boot_modules(guest.kernel, &paths::folder(&root.join("modules"))?)?;

    // Copies, so that a build on the host cannot change a program under the guest.
    let own = paths::folder(&root.join("guest"))?;
    for (name, files) in [("bin", guest.programs), ("modules", &guest.test_modules)] {
        let folder = paths::folder(&own.join(name))?;
        for file in files {
            paths::copy_into(file, &folder)?;
        }
    }
    fs::write(own.join("settings"), settings(guest, userland, command)?)?;
    fs::write(own.join("visible"), visible_folders(userland.is_some())?)?;
    fs::write(own.join("command"), script(guest, command)?)?;

    // Tests also run these programs as other users, whatever the umask here.
    Command::new("chmod")
        .args(["-R", "a+rX"])
        .arg(&root)
        .run()?;
    Command::new(&busybox)
        .args(["sh", "-c", r#""$0" find . | "$0" cpio -o -H newc -R 0:0"#])
        .arg(&busybox)
        .current_dir(&root)
        .stdout(File::create(run.join(FILE))?)
        .read()?;
    Ok(fs::remove_dir_all(root)?)
}

fn add_boot_modules(kernel: &Kernel, folder: &Path) -> Result<()> {
    let Some(root) = &kernel.module_root else {
        return Ok(());
    };
    let plan = process::command("modprobe")
        .args(["--show-depends", "--all", "--config", "/dev/null"])
        .args(["--set-version", &kernel.release, "--dirname"])
        .arg(root)
        .args(BOOT_MODULES)
        .read()
        .with_context(|| format!("{} lacks a driver that guests need", kernel.release))?;
    let mut added = Vec::new();
    for module in plan.lines().filter_map(|line| line.strip_prefix("insmod ")) {
        let module = Path::new(module.trim_end());
        if !added.contains(&module) {
            decompress(module, &folder.join(format!("{:02}.ko", added.len())))?;
            added.push(module);
        }
    }
    Ok(())
}

fn settings(guest: &Guest, userland: Option<&Path>, command: &[&str]) -> Result<String> {
    let modules = guest.kernel.modules().map(fs::canonicalize).transpose()?;
    let lib = userland.map_or_else(|| fs::canonicalize("/lib"), |_| Ok("/usr/lib".into()))?;
    Ok(format!(
        "userland={}\nlib={}\nmodules={}\ninteractive={}\n",
        quote(&userland.unwrap_or(Path::new("")).to_string_lossy()),
        quote(&lib.to_string_lossy()),
        quote(&modules.unwrap_or_default().to_string_lossy()),
        if command.is_empty() { "yes" } else { "" },
    ))
}

/// The host's folders that keep their paths, though the guest's own would hide them.
fn visible_folders(own_root: bool) -> Result<String> {
    let checkout = paths::checkout();
    let wanted = [checkout.into(), checkout.join("../shared"), paths::target()];
    Ok(wanted
        .iter()
        .filter_map(|folder: &PathBuf| folder.canonicalize().ok())
        .filter(|folder| own_root || COVERED.iter().any(|covered| folder.starts_with(covered)))
        .map(|folder| format!("{}\n", folder.display()))
        .collect())
}

fn script(guest: &Guest, command: &[&str]) -> Result<String> {
    let mut script = String::from(
        "export PATH=/run/guest/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n\
         export HOME=/run/home USER=root LANG=C.UTF-8\n\
         export KFLAME=/run/guest/bin/kflame KFLAME_OUT=/run/out\n",
    );
    if let Some(tools) = packages::ubuntu_kernel_tools() {
        writeln!(script, "PATH={}:$PATH", quote(&tools.to_string_lossy()))?;
    }
    if !guest.test_modules.is_empty() {
        script += "export KFLAME_TEST_MODULES=/run/guest/modules\n";
    }
    for name in PASSED_ON {
        if let Ok(value) = env::var(name) {
            writeln!(script, "export {name}={}", quote(&value))?;
        }
    }
    let checkout = paths::checkout().canonicalize()?;
    writeln!(script, "cd {} || exit", quote(&checkout.to_string_lossy()))?;
    if command.is_empty() {
        let mut stty = Command::new("stty");
        let size = stty
            .arg("size")
            .stdin(std::process::Stdio::inherit())
            .read()?;
        if let Some((rows, columns)) = size.trim().split_once(' ') {
            writeln!(script, "stty rows {rows} cols {columns}")?;
        }
        script += "exec bash\n";
    } else {
        let words: Vec<_> = command.iter().map(|word| quote(word)).collect();
        writeln!(script, "exec {}", words.join(" "))?;
    }
    Ok(script)
}
