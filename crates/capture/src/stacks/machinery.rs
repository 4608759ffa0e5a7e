//! Tells the programs which names are those of tracing machinery.

use kflame_kernel::machinery::{self, Role};

use crate::bpf::types::{frame_class, name_rule, name_rules};

pub(super) fn rules() -> name_rules {
    let mut rules = name_rules::default();
    for (index, (start, role)) in machinery::roles().enumerate() {
        let class = match role {
            Role::Interrupt | Role::Exception => frame_class::FRAME_INTERRUPT,
            Role::Preemption => frame_class::FRAME_PREEMPTION,
            Role::Guard => frame_class::FRAME_GUARD,
            Role::Glue => frame_class::FRAME_GLUE,
        };
        rules.rule[index] = name_rule {
            start: words(start.bytes()),
            mask: words(start.bytes().map(|_| u8::MAX)),
            class: class.0.into(),
        };
    }
    rules
}

/// Sixteen bytes tell all of the names from those of other code.
fn words(mut bytes: impl Iterator<Item = u8>) -> [u64; 2] {
    std::array::from_fn(|_| u64::from_ne_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))))
}
