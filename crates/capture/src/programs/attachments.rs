//! Where programs are attached. A program does not know, so each kind of place is asked.

use std::collections::{BTreeSet, HashMap};
use std::ffi::c_char;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libbpf_rs::libbpf_sys as sys;

use super::links::{attach_type_name, links, owned};

const MOST_PER_CGROUP_HOOK: usize = 64;

/// By program id, such as `fentry:vfs_read`. What vanishes meanwhile is left out.
pub fn attachments() -> HashMap<u32, BTreeSet<String>> {
    let mut found = Found::default();
    let cgroups = found.ask_cgroups();
    found.ask_interfaces();
    found.ask_perf_events();
    for link in links(&cgroups) {
        match link.place {
            Some(place) => found.add(link.program, &link.kind, &place),
            None if link.kind == "perf" && found.0.contains_key(&link.program) => {}
            None => drop(found.0.entry(link.program).or_default().insert(link.kind)),
        }
    }
    found.0
}

#[derive(Default)]
struct Found(HashMap<u32, BTreeSet<String>>);

impl Found {
    fn add(&mut self, program: u32, kind: &str, place: &str) {
        (self.0.entry(program).or_default()).insert(format!("{kind}:{place}"));
    }

    /// Gives their paths by id.
    fn ask_cgroups(&mut self) -> HashMap<u64, String> {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let root = |line: &str| Some(line.split_once(" cgroup2 ")?.0.split_once(' ')?.1.into());
        let mut folders: Vec<PathBuf> = Vec::from_iter(mounts.lines().find_map(root));
        let named =
            (0..sys::__MAX_BPF_ATTACH_TYPE).filter_map(|it| Some((it, attach_type_name(it)?)));
        let hooks = Vec::from_iter(named.filter(|it| it.1.contains("cgroup")));
        let mut paths = HashMap::new();
        while let Some(folder) = folders.pop() {
            let Ok(cgroup) = File::open(&folder) else {
                continue;
            };
            let path = folder.display().to_string();
            for (hook, kind) in &hooks {
                let (mut ids, mut flags) = ([0; MOST_PER_CGROUP_HOOK], 0);
                let (mut count, cgroup) = (ids.len() as u32, cgroup.as_raw_fd());
                // SAFETY: there is room for as many ids as the count says.
                unsafe {
                    sys::bpf_prog_query(cgroup, *hook, 0, &mut flags, ids.as_mut_ptr(), &mut count)
                };
                (ids.iter().filter(|&&id| id != 0)).for_each(|&id| self.add(id, kind, &path));
            }
            paths.extend(cgroup.metadata().ok().map(|it| (it.ino(), path)));
            let is_folder = |it: &fs::DirEntry| it.file_type().is_ok_and(|it| it.is_dir());
            folders.extend(entries(&folder).filter(is_folder).map(|it| it.path()));
        }
        paths
    }

    fn ask_interfaces(&mut self) {
        for interface in entries(Path::new("/sys/class/net")) {
            let index = fs::read_to_string(interface.path().join("ifindex"));
            let Some(index) = index.ok().and_then(|it| it.trim().parse().ok()) else {
                continue;
            };
            let mut answer = sys::bpf_xdp_query_opts {
                sz: size_of::<sys::bpf_xdp_query_opts>() as _,
                ..Default::default()
            };
            // SAFETY: the structure is as large as it says.
            unsafe { sys::bpf_xdp_query(index, 0, &mut answer) };
            let ids = [answer.drv_prog_id, answer.hw_prog_id, answer.skb_prog_id];
            for id in ids.into_iter().filter(|&id| id != 0) {
                self.add(id, "xdp", &interface.file_name().to_string_lossy());
            }
        }
    }

    fn ask_perf_events(&mut self) {
        let numbered = |it: fs::DirEntry| Some((it.file_name().to_str()?.parse().ok()?, it.path()));
        for (pid, process) in entries(Path::new("/proc")).filter_map(numbered) {
            for (descriptor, _) in entries(&process.join("fd")).filter_map(numbered) {
                if let Some((program, kind, place)) = probe_of(pid, descriptor) {
                    self.add(program, kind, &place);
                }
            }
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn probe_of(pid: i32, descriptor: i32) -> Option<(u32, &'static str, String)> {
    const KINDS: [&str; 6] = [
        "raw_tracepoint",
        "tracepoint",
        "kprobe",
        "kretprobe",
        "uprobe",
        "uretprobe",
    ];
    let mut name = [0 as c_char; libc::PATH_MAX as usize];
    let (mut room, mut program, mut kind) = (name.len() as u32, 0, 0);
    let (mut offset, mut address) = (0, 0);
    // SAFETY: the name has the room that is stated, and the kernel ends it with a NUL.
    let name = unsafe {
        let text = name.as_mut_ptr();
        let result = sys::bpf_task_fd_query(
            pid,
            descriptor,
            0,
            text,
            &mut room,
            &mut program,
            &mut kind,
            &mut offset,
            &mut address,
        );
        (result == 0).then(|| owned(text))??
    };
    let place = match (name.is_empty(), offset) {
        (true, _) => format!("{address:#x}"),
        (false, 0) => name,
        (false, _) => format!("{name}+{offset:#x}"),
    };
    Some((program, KINDS.get(kind as usize)?, place))
}
