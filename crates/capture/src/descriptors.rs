//! Keeps the soft limit on open files just high enough, since COMMAND inherits it.

use std::os::fd::{AsRawFd, OwnedFd};

const SPARE: usize = 256;

/// Makes room for this many more than are open now.
pub(crate) fn allow_more(count: usize) {
    let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    raise_limit(open + count);
}

/// For those that come one by one: the kernel gives out the lowest free number.
pub(crate) fn allow_next_after(newest: &OwnedFd) {
    raise_limit(newest.as_raw_fd() as usize);
}

fn raise_limit(in_use: usize) {
    let wanted = (in_use + SPARE) as u64;
    if let Some(mut limit) = limit().filter(|it| it.rlim_cur < wanted) {
        limit.rlim_cur = wanted.min(limit.rlim_max);
        set_limit(&limit);
    }
}

fn limit() -> Option<libc::rlimit> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: it is given a valid struct.
    (unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0).then_some(limit)
}

fn set_limit(limit: &libc::rlimit) {
    // SAFETY: it is given a valid struct.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) };
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_second_request_adds_to_the_first() {
        let original = limit().unwrap();
        set_limit(&libc::rlimit {
            rlim_cur: SPARE as u64,
            ..original
        });
        let open_many = || {
            allow_more(2 * SPARE);
            let files = (0..2 * SPARE).map(|_| File::open("/dev/null"));
            files.collect::<Result<Vec<_>, _>>()
        };
        let batches = [open_many(), open_many()];
        set_limit(&original);
        assert_eq!(batches.map(|it| it.unwrap().len()), [2 * SPARE; 2]);
    }
}
