//! Tells the programs whose hits count.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kflame_profile::text;
use libbpf_rs::{MapCore, MapFlags};

use crate::attach::Helper;
use crate::bpf::{Loaded, Unloaded, types};
use crate::error::{During, Error};
use crate::options::Scope;

/// The inode that the kernel reserves for its first PID namespace.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

impl Scope {
    /// Gives the helper that follows COMMAND, if one is needed.
    pub(crate) fn configure(&self, object: &mut Unloaded) -> Result<Option<Helper>, Error> {
        let mut settings = types::scope_settings {
            own_pid: std::process::id(),
            only_command: self.only_command.into(),
            execs_before_command: self.execs_before_command,
            cgroup: self.cgroup.is_some().into(),
            ..Default::default()
        };
        let mut state = types::scope_state::default();
        // A kernel built without PID namespaces has no such file, and only the first one.
        let namespace = Path::new("/proc/self/ns/pid").metadata();
        let namespace = namespace.map_or(FIRST_PID_NAMESPACE, |file| file.ino());
        settings.pid_namespace = namespace as u32;
        settings.in_first_namespace = (namespace == FIRST_PID_NAMESPACE).into();
        if let Some(pid) = self.pid {
            if !process_exists(pid) {
                return Err(Error::NoSuchProcess(pid));
            }
            settings.pid = pid;
            if namespace == FIRST_PID_NAMESPACE {
                state.tgid = pid;
            }
        }
        if !self.only_command {
            object.set_entries("family", 1)?;
        }
        settings.narrows = (settings.pid | settings.only_command | settings.cgroup != 0).into();
        object.set(".rodata.scope", &settings)?;
        object.set(".data.scope", &state)?;
        let harm = "some of COMMAND's children may be left out";
        Ok(self
            .only_command
            .then(|| Helper::new("sched_wakeup_new", "kflame_fork", harm)))
    }

    /// The part that needs the maps to exist.
    pub(crate) fn activate(&self, object: &Loaded) -> Result<(), Error> {
        let Some(path) = &self.cgroup else {
            return Ok(());
        };
        let folder = open_cgroup(path).map_err(|cause| Error::Cgroup {
            path: path.clone(),
            cause,
        })?;
        let (index, fd) = (0u32.to_ne_bytes(), folder.as_raw_fd().to_ne_bytes());
        let result = object.map("cgroup").update(&index, &fd, MapFlags::ANY);
        result.during("select the cgroup")
    }
}

fn process_exists(pid: u32) -> bool {
    let Ok(pid @ 1..) = i32::try_from(pid) else {
        return false;
    };
    // SAFETY: signal 0 is never sent; the call only looks the process up.
    let found = unsafe { libc::kill(pid, 0) } == 0;
    found || std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

/// Also takes a path as /proc/PID/cgroup gives it, from the root of the hierarchy.
fn open_cgroup(path: &Path) -> Result<File, String> {
    let below_root = Path::new("/sys/fs/cgroup").join(path.strip_prefix("/").unwrap_or(path));
    open_cgroup_folder(path).or_else(|cause| open_cgroup_folder(&below_root).or(Err(cause)))
}

fn open_cgroup_folder(path: &Path) -> Result<File, String> {
    path.metadata().map_err(|error| text::cause(&error))?;
    if !path.join("cgroup.controllers").exists() {
        return Err("it is not a version 2 cgroup".into());
    }
    File::open(path).map_err(|error| text::cause(&error))
}
