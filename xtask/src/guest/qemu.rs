//! Starting the emulator and its TPM. Both work in the run's folder.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Guest, initramfs};
use crate::process::{self, Tethered};
use crate::trixie::Tools;

/// Files that the guest writes through virtio ports of the same names.
pub const PORTS: [&str; 3] = ["stdout", "stderr", "status"];
pub const CONSOLE: &str = "console";
pub const LOG: &str = "qemu.log";
const TPM_SOCKET: &str = "tpm.sock";

pub fn start_tpm(run: &Path) -> Result<Tethered> {
    let log = run.join("swtpm.log");
    let mut tpm = Tethered::spawn(
        process::command("swtpm")
            .args(["socket", "--tpm2", "--tpmstate", "dir=.", "--ctrl"])
            .arg(format!("type=unixio,path={TPM_SOCKET}"))
            .current_dir(run)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?),
    )?;
    let started = Instant::now();
    while !run.join(TPM_SOCKET).exists() {
        ensure!(
            tpm.ended()?.is_none() && started.elapsed() < Duration::from_secs(30),
            "swtpm did not start\n{}",
            fs::read_to_string(&log)?
        );
        thread::sleep(Duration::from_millis(5));
    }
    Ok(tpm)
}

pub fn start(
    guest: &Guest,
    emulator: &Tools,
    interactive: bool,
    run: &Path,
    out: &Path,
) -> Result<Tethered> {
    let arch = guest.kernel.arch;
    let (mut model, mut append) = (guest.model.to_owned(), guest.append.clone());
    if guest.quick {
        model += arch.less_slow_features;
        // QEMU translates a program anew at each address where it is loaded.
        append += " norandmaps init_on_alloc=0";
    }
    let mut qemu = Command::new(emulator.program(&format!("qemu-system-{}", arch.name)));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(emulator.root.join(firmware));
    }
    qemu.current_dir(run)
        .args(["-M", arch.machine, "-cpu", &model])
        .args(&guest.qemu_arguments)
        .args(["-nodefaults", "-no-user-config", "-no-reboot"])
        .args(["-nic", "none", "-display", "none", "-m", "2G"]);
    if guest.icount {
        qemu.args(["-accel", "tcg", "-icount", "shift=0,sleep=off"]);
    } else {
        qemu.args(["-accel", "tcg,thread=multi", "-smp"])
            .arg(guest.cpus.to_string());
    }

    // Level 5 lets warnings through to the console, and little else.
    let always = format!("{} loglevel=5 panic=-1 oops=panic", arch.boot_arguments);
    qemu.arg("-kernel")
        .arg(&guest.kernel.image)
        .args(["-initrd", initramfs::FILE])
        .args(["-append", &format!("{always} {append}")]);

    if let Some(device) = arch.tpm_device {
        qemu.args(["-chardev", &format!("socket,id=tpm,path={TPM_SOCKET}")])
            .args(["-tpmdev", "emulator,id=tpm0,chardev=tpm"])
            .args(["-device", &format!("{device},tpmdev=tpm0")]);
    }

    let share = "local,security_model=none,multidevs=remap";
    let out = out.to_string_lossy().replace(',', ",,");
    qemu.args([
        "-virtfs",
        &format!("{share},mount_tag=host,path=/,readonly=on"),
    ])
    .args(["-virtfs", &format!("{share},mount_tag=out,path={out}")]);

    // Files never fill up as pipes do, so a slow reader cannot stall the guest or lose its output.
    File::create(run.join(CONSOLE))?;
    qemu.args(["-serial", &format!("file:{CONSOLE}")])
        .args(["-device", "virtio-serial-pci,max_ports=8"]);
    for port in PORTS {
        File::create(run.join(port))?;
        qemu.args(["-chardev", &format!("file,id={port},path={port}")])
            .args([
                "-device",
                &format!("virtserialport,chardev={port},name={port}"),
            ]);
    }
    if interactive {
        qemu.args(["-chardev", "stdio,id=terminal,signal=off"])
            .args(["-device", "virtconsole,chardev=terminal"]);
    } else {
        qemu.stdin(Stdio::null()).stdout(Stdio::null());
    }
    Tethered::spawn(qemu.stderr(File::create(run.join(LOG))?))
}
