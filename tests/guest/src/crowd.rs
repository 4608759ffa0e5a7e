//! Tasks that compete for every CPU, so that a preemptible kernel switches between them anywhere.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::Duration;

use crate::load;

const BUSY_TASKS_PER_CPU: usize = 3;
const URGENT_PERIOD: Duration = Duration::from_micros(700);

/// On each CPU, three threads each call `work` `rounds` times. Meanwhile a SCHED_FIFO thread
/// keeps waking, and calls it too. Returns the number of calls.
pub fn run(rounds: u64, work: impl Fn() + Sync) -> u64 {
    let cpus = thread::available_parallelism()
        .expect("count the CPUs")
        .get();
    let (busy, urgent_calls) = (
        &AtomicUsize::new(cpus * BUSY_TASKS_PER_CPU),
        &AtomicU64::new(0),
    );
    let work = &work;
    thread::scope(|scope| {
        for cpu in 0..cpus {
            for _ in 0..BUSY_TASKS_PER_CPU {
                scope.spawn(move || {
                    let _leaving = Leaving(busy);
                    load::pin_to(cpu).expect("pin a thread");
                    (0..rounds).for_each(|_| work());
                });
            }
            scope.spawn(move || {
                load::pin_to(cpu).expect("pin a thread");
                become_urgent();
                while busy.load(Relaxed) > 0 {
                    work();
                    urgent_calls.fetch_add(1, Relaxed);
                    thread::sleep(URGENT_PERIOD);
                }
            });
        }
    });
    (cpus * BUSY_TASKS_PER_CPU) as u64 * rounds + urgent_calls.load(Relaxed)
}

/// Ends the urgent threads even if the work panics.
struct Leaving<'a>(&'a AtomicUsize);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn become_urgent() {
    let priority = libc::sched_param { sched_priority: 1 };
    // SAFETY: the parameters outlive the call, which changes only this thread.
    let result = unsafe {
        libc::sched_setscheduler(0, libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, &priority)
    };
    assert_eq!(result, 0, "cannot become a SCHED_FIFO task");
}

/// A system call that nothing else in a guest makes.
pub fn getppid() {
    // SAFETY: it takes no arguments.
    unsafe { libc::syscall(libc::SYS_getppid) };
}

/// Forks a child that calls [`getppid`] once, and waits for it.
pub fn fork_child() {
    // SAFETY: the child only makes system calls.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            getppid();
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(child, std::ptr::null_mut(), 0), child);
    }
}
