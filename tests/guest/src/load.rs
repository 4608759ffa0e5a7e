//! Workloads that reach the kernel by many different paths.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use crate::process::eventually;

/// TPM2_GetRandom, for 8 bytes.
pub const GET_RANDOM: [u8; 12] = [0x80, 0x01, 0, 0, 0, 12, 0, 0, 0x01, 0x7b, 0, 8];
/// TPM2_ReadClock.
pub const READ_CLOCK: [u8; 10] = [0x80, 0x01, 0, 0, 0, 10, 0, 0, 0x01, 0x81];

/// Files, fork and exec, and loopback traffic, `rounds` times on each of two CPUs.
pub fn mixed(rounds: u64) -> io::Result<()> {
    let workers = [0, 1].map(|cpu| {
        thread::spawn(move || {
            pin_to(cpu)?;
            (0..rounds).try_for_each(|_| mixed_round(Path::new("/bin/true")))
        })
    });
    workers
        .into_iter()
        .try_for_each(|worker| worker.join().expect("a worker panicked"))
}

pub fn mixed_round(program: &Path) -> io::Result<()> {
    files(40)?;
    Command::new(program).status()?;
    udp(20)?;
    tcp()
}

/// Keeps the calling thread on one CPU.
pub fn pin_to(cpu: usize) -> io::Result<()> {
    // SAFETY: all zeros is an empty cpu_set_t, and the size given is that of the set.
    let result = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

fn files(count: u32) -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (draft, published) = (folder.path().join("draft"), folder.path().join("published"));
    for _ in 0..count {
        fs::write(&draft, "text")?;
        fs::rename(&draft, &published)?;
        fs::metadata(&published)?;
        fs::read(&published)?;
        fs::remove_file(&published)?;
    }
    Ok(())
}

/// Sends exactly `packets` packets over loopback.
pub fn udp(packets: u64) -> io::Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    for _ in 0..packets {
        socket.send(b"ping")?;
        socket.recv(&mut [0; 4])?;
    }
    Ok(())
}

/// Asks a terminal for a signal that it cannot send.
pub fn bad_ioctl() -> io::Result<()> {
    let terminal = File::open("/dev/ptmx")?;
    // SAFETY: this request takes a number, and no pointer.
    match unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSIG, libc::SIGKILL) } {
        0 => Err(io::Error::other("the kernel took it")),
        _ => Ok(()),
    }
}

fn tcp() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    client.write_all(b"ping")?;
    server.read_exact(&mut [0; 4])
}

/// Reaches `tpm_transmit` from sysfs, a blocking write, a kworker and /dev/hwrng.
pub fn tpm(rounds: u64) -> io::Result<()> {
    for _ in 0..rounds {
        fs::read("/sys/class/tpm/tpm0/pcr-sha256/0")?;
        tpm_command(&GET_RANDOM, 0)?;
        // The driver hands a non-blocking write to a kworker.
        tpm_command(&GET_RANDOM, libc::O_NONBLOCK)?;
        File::open("/dev/hwrng")?.read_exact(&mut [0; 128])?;
    }
    Ok(())
}

/// Sends one command through /dev/tpm0, opened with `flags`, and waits for the answer.
pub fn tpm_command(command: &[u8], flags: i32) -> io::Result<()> {
    let mut tpm = File::options()
        .read(true)
        .write(true)
        .custom_flags(flags)
        .open("/dev/tpm0")?;
    tpm.write_all(command)?;
    let mut answer = Err(io::ErrorKind::TimedOut.into());
    let _ = eventually(|| match tpm.read(&mut [0; 64]) {
        Ok(0) => false,
        result => {
            answer = result.map(drop);
            true
        }
    });
    answer
}
