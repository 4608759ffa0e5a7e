//! The situations in which a counted hit is measured.

use super::Place;
use super::workload::Plan;

/// The most frames that any of the tools keeps.
pub const ALL_FRAMES: u8 = 127;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Case {
    /// Every hit has the same stack
    OneStack,
    /// The same on two busy CPUs, natively
    TwoCpus,
    /// kmem_cache_free under mixed load, in guests
    ManyStacks,
    /// No stack repeats, in guests
    NewStacks,
}

impl Case {
    pub fn runs_in(self, place: Place) -> bool {
        match self {
            Self::OneStack => true,
            Self::TwoCpus => place == Place::Native,
            Self::ManyStacks | Self::NewStacks => place == Place::Guest,
        }
    }

    /// What a guest hooks. This machine has only its tracepoint hooked.
    pub fn function(self) -> &'static str {
        match self {
            Self::OneStack | Self::TwoCpus => "loopback_xmit",
            Self::ManyStacks => "kmem_cache_free",
            Self::NewStacks => "kft_leaf",
        }
    }

    pub fn title(self, place: Place) -> String {
        let what = match place {
            Place::Guest => format!(
                "Guest instructions added to each hit of {}",
                self.function()
            ),
            Place::Native => "Nanoseconds added to each hit of tp:net_dev_queue".into(),
        };
        let when = match self {
            Self::OneStack => "one stack and one busy CPU",
            Self::TwoCpus => "one stack and two busy CPUs",
            Self::ManyStacks => "the many stacks of a mixed load",
            Self::NewStacks => "stacks that never repeat",
        };
        format!("{what}, with {when}")
    }

    pub fn depths(self) -> [u8; 2] {
        match self {
            // The test driver's stacks differ in their ninth frame, and a probe may add its own.
            Self::NewStacks => [12, ALL_FRAMES],
            _ => [8, ALL_FRAMES],
        }
    }

    pub fn plan(self, place: Place) -> Plan {
        let (load, batches, rounds) = match (self, place) {
            (Self::OneStack, Place::Guest) => ("udp", 20, 1000),
            (Self::OneStack, Place::Native) => ("udp", 200, 250),
            (Self::TwoCpus, _) => ("udp-pair", 200, 250),
            (Self::ManyStacks, _) => ("mixed", 1, 60),
            // Few enough for bpftrace's map.
            (Self::NewStacks, _) => ("spread", 1, 3000),
        };
        Plan {
            load,
            batches,
            rounds,
        }
    }

    /// Otherwise only the tracers know how many hits a round of the workload has.
    pub fn round_is_one_hit(self) -> bool {
        self != Self::ManyStacks
    }

    /// bpftrace drops a stack whose hash collides with another's, which only makes it look cheaper.
    pub fn share_a_peer_must_count(self) -> f64 {
        match self {
            Self::NewStacks => 0.9,
            _ => 1.0,
        }
    }
}
