//! Fits the settings and maps of `user_stack.h` to a run that takes user stacks.

use crate::bpf::types::{limit, stack_settings, user_limit};
use crate::bpf::{Unloaded, page_size};
use crate::error::Error;

/// Call it before any key is sized by `value_bytes`.
pub(crate) fn take_user_stacks(
    object: &mut Unloaded,
    settings: &mut stack_settings,
    depth: usize,
) -> Result<(), Error> {
    let word = size_of::<u64>();
    settings.user_depth = (depth as u32).clamp(1, limit::MAX_FRAMES.0);
    settings.has_origins = 1;
    settings.page_shift = page_size().trailing_zeros().into();
    // Only a stack that has a value has a key with room for an origin.
    settings.value_bytes = settings.value_bytes.max(word as u32);
    object.set_entries("user_walks", limit::WALKS_PER_CPU.0 as usize)?;
    object.set_entries("user_objects", user_limit::MAX_OBJECTS.0 as usize)?;
    object.set_entries("user_stacks", user_limit::MAX_USER_STACKS.0 as usize)?;
    object.set_key_size("user_stacks", (1 + settings.user_depth as usize) * word)
}
