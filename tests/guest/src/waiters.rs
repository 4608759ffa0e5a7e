//! Threads asleep in the test driver's `kft_waiter`.

use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

use crate::driver::{DEVICE, Driver};
use crate::process::eventually;
use crate::{kernel, load};

/// What each call of `kft_waiter` takes.
pub const FAULTS: u64 = 2;
pub const SWITCHES: u64 = 5;

/// Dropping it wakes the threads, and waits until their calls have returned.
pub struct Waiters(Vec<JoinHandle<()>>);

impl Waiters {
    /// Returns once `count` more threads wait. They are all on CPU 0.
    pub fn start(driver: &Driver, count: usize) -> Self {
        let waiting = || driver.parameter("waiting");
        let expected = waiting() + count as u64;
        // A thread that starts or ends locks the address space, and the others' faults would wait.
        let together = Arc::new(Barrier::new(count));
        let spawn = |_| {
            let together = Arc::clone(&together);
            thread::spawn(move || {
                load::pin_to(0).expect("pin a thread");
                together.wait();
                let result = std::fs::write(DEVICE, "wait");
                together.wait();
                result.expect("wait in the driver");
            })
        };
        let waiters = Self((0..count).map(spawn).collect());
        assert!(eventually(|| waiting() == expected), "too few threads wait");
        waiters
    }

    /// Makes them wake up on another CPU.
    pub fn move_to(&self, cpu: usize) {
        use std::os::unix::thread::JoinHandleExt;
        for thread in &self.0 {
            // SAFETY: all zeros is an empty cpu_set_t, and the thread has not been joined.
            let result = unsafe {
                let mut set: libc::cpu_set_t = std::mem::zeroed();
                libc::CPU_SET(cpu, &mut set);
                libc::pthread_setaffinity_np(thread.as_pthread_t(), size_of_val(&set), &set)
            };
            assert_eq!(result, 0, "cannot move a thread to CPU {cpu}");
        }
    }
}

impl Drop for Waiters {
    fn drop(&mut self) {
        kernel::write(DEVICE, "release");
        let failed = self.0.drain(..).filter_map(|thread| thread.join().err());
        assert!(
            failed.count() == 0 || thread::panicking(),
            "a waiter failed"
        );
    }
}
